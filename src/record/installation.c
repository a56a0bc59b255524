#include "record/installation.h"

#include <Zydis/Decoder.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "record/record.h"
#include "record/segment.h"

static struct trail_error *find_runtime(char path[PATH_BYTES])
{
	static const char *const places[] = {"backtrail-runtime", BACKTRAIL_RUNTIME_FROM_BINDIR};
	AUTO_FREE char *folder = realpath("/proc/self/exe", NULL);
	if (!folder)
		return error_system(errno, "can't find the runtime, since /proc is not mounted");
	*strrchr(folder, '/') = '\0';

	for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
		char candidate[2 * PATH_BYTES];
		snprintf(candidate, sizeof(candidate), "%s/%s", folder, places[i]);
		if (realpath(candidate, path) && access(path, X_OK) == 0)
			return NULL;
	}
	return error_new(TRAIL_ERROR_SYSTEM,
			 "%s/%s is missing or not executable; reinstall Backtrail", folder,
			 BACKTRAIL_RUNTIME_FROM_BINDIR);
}

struct trail_error *installation_find(struct settings *settings)
{
	Dl_info library;
	if (!dladdr((void *)ZydisDecoderInit, &library) ||
	    !realpath(library.dli_fname, settings->decoder_path))
		return error_new(TRAIL_ERROR_SYSTEM, "can't find libZydis's file; reinstall it");
	return find_runtime(settings->runtime_path);
}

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
