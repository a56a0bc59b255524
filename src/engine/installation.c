#include "engine/installation.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#ifdef __x86_64__
#include <Zydis/Decoder.h>
#endif

#include "base/array.h"
#include "base/cleanup.h"
#include "base/host.h"

/* The command, or libbacktrail. */
static char *own_file(void)
{
	Dl_info info;
	struct link_map *map = NULL;
	bool is_library = dladdr1((void *)own_file, &info, (void **)&map, RTLD_DL_LINKMAP) && map &&
			  map->l_name[0];
	return realpath(is_library ? map->l_name : "/proc/self/exe", NULL);
}

/* `mode` is for access(). */
static struct trail_error *find_part(const char *name, int mode, char path[PATH_BYTES])
{
	static const char *const places[] = {".", BACKTRAIL_PARTS_FROM_BINDIR,
					     BACKTRAIL_PARTS_FROM_LIBDIR};
	AUTO_FREE char *folder = own_file();
	if (!folder)
		return error_system(errno, "can't find %s, since /proc is not mounted", name);
	*strrchr(folder, '/') = '\0';

	for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
		char candidate[2 * PATH_BYTES];
		snprintf(candidate, sizeof(candidate), "%s/%s/%s", folder, places[i], name);
		if (realpath(candidate, path) && access(path, mode) == 0)
			return NULL;
	}
	return error_new(TRAIL_ERROR_SYSTEM, "%s/%s/%s is missing%s; reinstall Backtrail", folder,
			 BACKTRAIL_PARTS_FROM_BINDIR, name,
			 mode == X_OK ? " or not executable" : "");
}

struct trail_error *installation_find_file(const char *name, char path[PATH_BYTES])
{
	return find_part(name, R_OK, path);
}

struct trail_error *installation_require_engine(void)
{
	struct utsname host;
	if (HOST_HAS_ENGINE)
		return NULL;
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "native recording, replay and afl need an x86-64 machine, and this is %s; "
			 "here, trails can be read, and recorded with --source qemu",
			 uname(&host) == 0 ? host.machine : "another kind");
}

#ifdef __x86_64__
struct trail_error *installation_find(struct settings *settings)
{
	Dl_info library;
	if (!dladdr((void *)ZydisDecoderInit, &library) ||
	    !realpath(library.dli_fname, settings->decoder_path))
		return error_new(TRAIL_ERROR_SYSTEM, "can't find libZydis's file; reinstall it");
	return find_part("backtrail-runtime", X_OK, settings->runtime_path);
}
#else
struct trail_error *installation_find(struct settings *settings)
{
	(void)settings;
	return installation_require_engine();
}
#endif
