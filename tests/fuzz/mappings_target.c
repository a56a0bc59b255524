/* The input is a process's maps file, and also its memory from address 0. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "record/target.h"
#include "recorder_targets.h"

bool fuzz_mappings(const uint8_t *data, size_t size)
{
	int memory = memfd_create("memory", MFD_CLOEXEC);
	promise(pwrite(memory, data, size, 0) == (ssize_t)size);
	const uint8_t *end = memchr(data, '\0', size);
	FILE *maps = fmemopen((void *)data, end ? (size_t)(end - data) : size, "r");
	promise(maps);

	struct target_mappings mappings = {.wants_all = size % 2};
	struct trail_error *err = target_parse_mappings(maps, memory, &mappings);
	bool accepted = !err;
	for (size_t i = 0; i < mappings.count; i++) {
		const struct attached_mapping *mapping = &mappings.items[i];
		promise(mapping->start < mapping->end);
		promise(memchr(mapping->module.path, '\0', PATH_BYTES));
		promise(mapping->module.build_id_size <= TRAIL_BUILD_ID_MAX);
	}
	trail_error_destroy(err);
	free(mappings.items);
	fclose(maps);
	close(memory);
	return accepted;
}
