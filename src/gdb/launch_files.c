#include "gdb/launch_files.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file_time.h"
#include "symbols/source_list.h"
#include "symbols/source_text.h"
#include "trail/attachment.h"
#include "trail/reader.h"

#define NANOSECONDS 1000000000

static bool is_unchanged(const struct trail_module *module)
{
	struct stat status;
	return stat(module->path, &status) == 0 && (uint64_t)status.st_size == module->file_size &&
	       file_time(status.st_mtim) == module->modified;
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

/* Whether a path, taken from some folder, stays inside it all the way. */
static bool stays_inside(const char *path)
{
	size_t depth = 0;
	for (struct rsp_scanner in = rsp_scan(path); in.left;) {
		struct rsp_scanner part = rsp_get_field(&in, '/');
		if (rsp_is(part, "..") && depth-- == 0)
			return false;
		depth += part.left && !rsp_is(part, ".") && !rsp_is(part, "..");
	}
	return true;
}

/* Makes the folders that lead to it. GDB warns of a source that is newer than its program, so the
 * file gets the module's time. */
static struct trail_error *write_file(struct rsp_buffer *path, const char *bytes, size_t size,
				      const struct trail_module *module)
{
	if (path->failed)
		return error_no_memory();
	for (char *slash = path->data; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path->data, 0700);
	}
	FILE *file = fopen(path->data, "we");
	bool is_written = file && fwrite(bytes, 1, size, file) == size && fflush(file) == 0;
	struct trail_error *err =
		is_written ? NULL : error_system(errno, "can't unpack %s", path->data);
	struct timespec time = {(time_t)(module->modified / NANOSECONDS), 0};
	if (file) {
		futimens(fileno(file), (struct timespec[]){time, time});
		fclose(file);
	}
	return err;
}

/* To where GDB looks for it by its build id. */
static struct trail_error *unpack_debug_file(const struct trail *trail, struct attachment_key key,
					     const char *folder, bool *has_unpacked)
{
	AUTO_FREE char *bytes = NULL;
	size_t size = 0;
	struct trail_error *err = attachment_read(trail, key, &bytes, &size);
	if (err || !bytes)
		return err;
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory(bytes, size);
	const void *id = NULL;
	ssize_t id_size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;
	AUTO_RSP_BUFFER struct rsp_buffer path = {0};
	if (id_size > 1 && id_size <= TRAIL_BUILD_ID_MAX) {
		rsp_printf(&path, "%s/debug/.build-id/%02x/", folder, *(const uint8_t *)id);
		rsp_put_hex(&path, (const uint8_t *)id + 1, (size_t)id_size - 1);
		rsp_put(&path, ".debug");
		err = write_file(&path, bytes, size, trail_module_find(trail, key.module));
		*has_unpacked = true;
	}
	elf_end(elf);
	return err;
}

static struct trail_error *unpack_debug_files(const struct trail *trail, const char *folder,
					      struct rsp_buffer *commands)
{
	const struct trail_module *module;
	struct trail_error *err = NULL;
	bool has_unpacked = false;
	for (size_t i = 0; !err && (module = trail_module_at(trail, i)); i++)
		for (enum attachment_role role = ATTACHMENT_DEBUG; !err && role < ATTACHMENT_SOURCE;
		     role++)
			err = unpack_debug_file(trail,
						(struct attachment_key){module->id, role, NULL},
						folder, &has_unpacked);
	if (has_unpacked)
		rsp_printf(commands, "%cset debug-file-directory %s/debug:/usr/lib/debug", 0,
			   folder);
	return err;
}

static bool has_sources(const struct trail *trail)
{
	struct entry_range files = catalog_of_type(trail, CHUNK_ATTACHMENT);
	for (size_t i = 0; i < files.count; i++)
		if (files.entries[i].chunk.link == ATTACHMENT_SOURCE)
			return true;
	return false;
}

static struct trail_error *unpack_source(const struct trail *trail, struct source_use source,
					 const char *folder, bool *has_changed)
{
	const struct trail_module *module = trail_module_find(trail, source.module);
	size_t size = 0;
	size_t size_here = 0;
	AUTO_FREE char *text = module ? source_text_read(trail, module, source.path, &size) : NULL;
	if (!text || !stays_inside(source.path))
		return NULL;
	AUTO_FREE char *text_here = source_text_read(NULL, module, source.path, &size_here);
	*has_changed |= !text_here || size != size_here || memcmp(text, text_here, size) != 0;
	AUTO_RSP_BUFFER struct rsp_buffer path = {0};
	rsp_printf(&path, "%s/source/%s", folder, source.path);
	return write_file(&path, text, size, module);
}

/* An editor is better served by the real files, so these are used only if one has changed. */
static struct trail_error *unpack_sources(struct target *target, const char *folder,
					  struct rsp_buffer *commands)
{
	struct source_list sources = {0};
	bool has_changed = false;
	struct trail_error *err = source_list_add_trail(&sources, target->trail, target->symbols);
	for (size_t i = 0; !err && i < sources.count; i++)
		err = unpack_source(target->trail, sources.items[i], folder, &has_changed);
	source_list_release(&sources);
	if (has_changed)
		rsp_printf(
			commands,
			"%cset substitute-path / %s/source/%cset directories %s/source:$cdir:$cwd",
			0, folder, 0, folder);
	return err;
}

struct trail_error *launch_files_prepare(struct target *target, const char *folder,
					 struct rsp_buffer *commands)
{
	const struct trail *trail = target->abilities & TARGET_IS_LIVE ? NULL : target->trail;
	const struct trail_module *module;
	bool are_all_here = true;
	for (size_t i = 0; trail && (module = trail_module_at(trail, i)); i++)
		are_all_here &= module->path[0] != '/' || is_unchanged(module) ||
				symbols_module_is_anonymous(target->symbols, module->id);
	if (are_all_here)
		use_local_files(trail, commands);
	struct trail_error *err = trail ? unpack_debug_files(trail, folder, commands) : NULL;
	return err || !trail || !has_sources(trail) ? err
						    : unpack_sources(target, folder, commands);
}
