#include "engine/installation.h"

#include <Zydis/Decoder.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

/* The command, or libbacktrail. */
static char *own_file(void)
{
	Dl_info info;
	struct link_map *map = NULL;
	bool is_library = dladdr1((void *)own_file, &info, (void **)&map, RTLD_DL_LINKMAP) && map &&
			  map->l_name[0];
	return realpath(is_library ? map->l_name : "/proc/self/exe", NULL);
}

static struct trail_error *find_runtime(char path[PATH_BYTES])
{
	static const char *const places[] = {"backtrail-runtime", BACKTRAIL_RUNTIME_FROM_BINDIR,
					     BACKTRAIL_RUNTIME_FROM_LIBDIR};
	AUTO_FREE char *folder = own_file();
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

struct trail_error *installation_find_file(const char *name, char path[PATH_BYTES])
{
	struct trail_error *err = find_runtime(path);
	if (err)
		return err;
	char *base = strrchr(path, '/') + 1;
	snprintf(base, (size_t)(path + PATH_BYTES - base), "%s", name);
	if (access(path, R_OK) < 0)
		return error_new(TRAIL_ERROR_SYSTEM, "%s is missing; reinstall Backtrail", path);
	return NULL;
}

struct trail_error *installation_find(struct settings *settings)
{
	Dl_info library;
	if (!dladdr((void *)ZydisDecoderInit, &library) ||
	    !realpath(library.dli_fname, settings->decoder_path))
		return error_new(TRAIL_ERROR_SYSTEM, "can't find libZydis's file; reinstall it");
	return find_runtime(settings->runtime_path);
}
