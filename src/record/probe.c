/* Whether this machine can record at all. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/installation.h"
#include "record/record.h"
#include "record/segment.h"

struct trail_error *record_probe(void)
{
	struct settings settings;
	struct segment segment;
	struct trail_error *err = installation_find(&settings);
	if (!err)
		err = segment_create(0, geteuid(), &segment);
	if (err)
		return err;
	segment_destroy(&segment);

	void *code = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (code == MAP_FAILED)
		return error_system(errno, "a security policy forbids writable, executable memory");
	munmap(code, PAGE_BYTES);
	return NULL;
}
