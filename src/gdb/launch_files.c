#include "gdb/launch_files.h"

#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "symbols/module_files.h"

#define NANOSECONDS 1000000000

static bool is_unchanged(const struct trail_module *module)
{
	struct stat status;
	return stat(module->path, &status) == 0 && (uint64_t)status.st_size == module->file_size &&
	       (uint64_t)status.st_mtim.tv_sec * NANOSECONDS + (uint64_t)status.st_mtim.tv_nsec ==
		       module->modified;
}

/* A path from a trail must not end a command, or be taken for two. */
static bool is_plain(const char *path)
{
	for (; *path; path++)
		if ((unsigned char)*path < ' ' || strchr(":\"\\$", *path))
			return false;
	return true;
}

/* GDB reads its own files much faster than the server's. The loader may know a library by a path
 * that was relative to the program's folder. */
static void use_local_files(const struct trail *trail, struct rsp_buffer *commands)
{
	rsp_printf(commands, "%cset sysroot", 0);
	AUTO_RSP_BUFFER struct rsp_buffer folders = {0};
	const struct trail_module *module;
	rsp_put(&folders, ":");
	for (size_t i = 0; trail && (module = trail_module_at(trail, i)); i++) {
		AUTO_RSP_BUFFER struct rsp_buffer folder = {0};
		if (module->path[0] != '/' || !is_plain(module->path))
			continue;
		rsp_printf(&folder, ":%.*s:", (int)(strrchr(module->path, '/') - module->path),
			   module->path);
		if (!folder.failed && !folders.failed && !strstr(folders.data, folder.data))
			rsp_put(&folders, folder.data + 1);
	}
	if (!folders.failed && folders.size > 1)
		rsp_printf(commands, "%cset solib-search-path %.*s", 0, (int)folders.size - 2,
			   folders.data + 1);
}

struct trail_error *launch_files_prepare(struct target *target, const char *folder,
					 struct rsp_buffer *commands)
{
	(void)folder;
	const struct trail *trail = target->abilities & TARGET_IS_LIVE ? NULL : target->trail;
	const struct trail_module *module;
	bool are_all_here = true;
	for (size_t i = 0; trail && (module = trail_module_at(trail, i)); i++)
		are_all_here &= module->path[0] != '/' || is_unchanged(module) ||
				symbols_module_is_anonymous(target->symbols, module->id);
	if (are_all_here)
		use_local_files(trail, commands);
	return NULL;
}
