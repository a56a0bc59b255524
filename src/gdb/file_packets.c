/* The files that GDB reads from its target. A live program's are this machine's. A trail offers
 * only its modules, as they were when it was recorded, and what GDB needs of /proc. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "gdb/service.h"
#include "symbols/loaded.h"
#include "symbols/module_files.h"
#include "symbols/regular_file.h"

#define OPEN_FILES_MAX 1000
#define GDB_UNKNOWN_ERROR 9999
#define NANOSECONDS 1000000000

struct files {
	struct {
		bool is_open;
		int descriptor;
	} items[OPEN_FILES_MAX];
};

static bool is_live(const struct gdb_server *server)
{
	return server->target->abilities & TARGET_IS_LIVE;
}

/* A copy, since the trail may be closed first. Returns a descriptor or minus an errno, as all that
 * open do. */
static int open_bytes(const void *bytes, size_t size, uint64_t modified)
{
	int descriptor = memfd_create("for-gdb", MFD_CLOEXEC);
	for (size_t done = 0; descriptor >= 0 && done < size;) {
		ssize_t step = write(descriptor, (const char *)bytes + done, size - done);
		if (step <= 0) {
			close(descriptor);
			return -ENOSPC;
		}
		done += (size_t)step;
	}
	if (descriptor < 0)
		return -errno;
	struct timespec time = {(time_t)(modified / NANOSECONDS), 0};
	futimens(descriptor, (struct timespec[]){time, time});
	return descriptor;
}

/* The loader's name for a library is often a link to the file that was mapped, and on another
 * machine only the names are left to go by. */
static int likeness(const char *path, const char *real_path, const char *module_path)
{
	const char *name = text_base_name(path);
	const char *module_name = text_base_name(module_path);
	size_t length = strlen(name);
	if (strcmp(path, module_path) == 0)
		return 4;
	if (real_path && strcmp(real_path, module_path) == 0)
		return 3;
	if (strstr(path, "/.debug/") || strstr(path, "/lib/debug/"))
		return 0;
	if (strcmp(name, module_name) == 0)
		return 2;
	return length && strncmp(name, module_name, length) == 0 && module_name[length] == '.';
}

static bool names_debug_file(const char *path, const char *module_path)
{
	struct rsp_scanner name = rsp_scan(text_base_name(path));
	return rsp_accept(&name, text_base_name(module_path)) && rsp_is(name, ".debug");
}

static int open_module(const struct target *target, const char *path)
{
	AUTO_FREE char *real_path = realpath(path, NULL);
	const struct trail_module *best = NULL;
	const struct trail_module *module;
	int best_likeness = 0;
	for (size_t i = 0; (module = trail_module_at(target->trail, i)); i++) {
		int own = likeness(path, real_path, module->path);
		if (own > best_likeness || (!best && names_debug_file(path, module->path))) {
			best = module;
			best_likeness = own;
		}
	}
	if (!best)
		return -ENOENT;
	struct module_file file = module_file(target->symbols, best->id,
					      best_likeness ? ATTACHMENT_BINARY : ATTACHMENT_DEBUG);
	return file.size ? open_bytes(file.bytes, file.size, best->modified) : -ENOENT;
}

static struct trail_position program_start(const struct trail *trail, struct trail_position at)
{
	const struct trail_stream *stream = trail_stream_find(trail, at.stream);
	struct trail_position start = {at.stream, stream->first};
	const struct trail_event *event;
	for (size_t i = 0; (event = trail_landmark_at(stream, i)); i++)
		if (event->kind == TRAIL_EVENT_EXEC && event->position.index <= at.index)
			start = event->position;
	return start;
}

/* A trail knows only of executable mappings. GDB reads a task's on connecting, to find the vDSO,
 * and for that the first few events will do. */
static int open_mappings(struct target *target, bool is_for_vdso)
{
	struct target_thread thread;
	struct loaded_modules loaded = {0};
	struct trail_error *err = target_find_thread(target, (struct thread_id){0}, &thread);
	if (!err && thread.position.stream)
		err = loaded_modules_at(target->trail,
					is_for_vdso ? program_start(target->trail, thread.position)
						    : thread.position,
					&loaded);
	trail_error_destroy(err);
	AUTO_RSP_BUFFER struct rsp_buffer text = {0};
	for (size_t i = 0; i < loaded.count; i++) {
		const struct loaded_module *item = &loaded.items[i];
		const struct trail_module *module = trail_module_find(target->trail, item->module);
		rsp_printf(&text, "%" PRIx64 "-%" PRIx64 " r-xp %08" PRIx64 " 00:00 0 ",
			   item->address, item->address + item->size, item->offset);
		rsp_put_xml(&text, module ? module->path : "");
		rsp_put(&text, "\n");
	}
	free(loaded.items);
	return open_bytes(text.data, text.size, 0);
}

static int open_path(struct gdb_server *server, const char *path)
{
	if (is_live(server)) {
		struct regular_file file;
		int descriptor = -ENOENT;
		struct trail_error *err = regular_file_open(path, &descriptor, &file);
		trail_error_destroy(err);
		return err ? -ENOENT : descriptor;
	}
	if (!server->target->trail)
		return -ENOENT;
	if (strncmp(path, "/proc/", strlen("/proc/")) != 0)
		return open_module(server->target, path);
	return strcmp(text_base_name(path), "maps") == 0
		       ? open_mappings(server->target, strstr(path, "/task/"))
		       : -ENOENT;
}

/* Linux and the protocol agree on the numbers up to EROFS. */
static struct trail_error *put_result(struct rsp_buffer *reply, ssize_t result)
{
	if (result >= 0)
		rsp_printf(reply, "F%zx", result);
	else
		rsp_printf(reply, "F-1,%zx", -result <= EROFS ? -result : GDB_UNKNOWN_ERROR);
	return NULL;
}

static struct trail_error *put_data(struct rsp_buffer *reply, const void *bytes, ssize_t size)
{
	put_result(reply, size < 0 ? -errno : size);
	if (size >= 0) {
		rsp_put(reply, ";");
		rsp_put_binary(reply, bytes, (size_t)size);
	}
	return NULL;
}

static struct trail_error *handle_open(struct gdb_server *server, void *state,
				       struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct files *files = state;
	AUTO_RSP_BUFFER struct rsp_buffer path = {0};
	rsp_get_hex_text(in, &path);
	rsp_expect(in, ",");
	uint64_t flags = rsp_get_number(in);
	rsp_expect(in, ",");
	rsp_get_number(in);
	if (!rsp_at_end(in))
		return put_result(reply, -EINVAL);
	size_t number = 1;
	while (number < OPEN_FILES_MAX && files->items[number].is_open)
		number++;
	int descriptor = flags			    ? -EROFS
			 : number == OPEN_FILES_MAX ? -EMFILE
						    : open_path(server, path.data);
	if (descriptor < 0)
		return put_result(reply, descriptor);
	files->items[number].is_open = true;
	files->items[number].descriptor = descriptor;
	return put_result(reply, (ssize_t)number);
}

/* 0 unless it is open. */
static size_t get_file(const struct files *files, struct rsp_scanner *in)
{
	size_t number = rsp_get_bounded(in, OPEN_FILES_MAX - 1);
	return files->items[number].is_open ? number : 0;
}

static struct trail_error *handle_read(struct gdb_server *server, void *state,
				       struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct files *files = state;
	size_t number = get_file(files, in);
	rsp_expect(in, ",");
	uint64_t size = rsp_get_number(in);
	rsp_expect(in, ",");
	uint64_t offset = rsp_get_bounded(in, INT64_MAX);
	if (!number || !rsp_at_end(in))
		return put_result(reply, number ? -EINVAL : -EBADF);
	char bytes[RSP_PACKET_MAX / 2 - 16];
	return put_data(reply, bytes,
			pread(files->items[number].descriptor, bytes,
			      size < sizeof(bytes) ? size : sizeof(bytes), (off_t)offset));
}

static struct trail_error *handle_status(struct gdb_server *server, void *state,
					 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct files *files = state;
	size_t number = get_file(files, in);
	struct stat status;
	if (!number || !rsp_at_end(in) || fstat(files->items[number].descriptor, &status) != 0)
		return put_result(reply, -EBADF);
	uint32_t modified = (uint32_t)status.st_mtime;
	uint64_t size = (uint64_t)status.st_size;
	/* The protocol's struct stat, with its 64-bit members in halves. */
	uint32_t words[16] = {(uint32_t)status.st_dev,
			      (uint32_t)status.st_ino,
			      status.st_mode,
			      1,
			      [7] = (uint32_t)(size >> 32),
			      (uint32_t)size,
			      [13] = modified,
			      modified,
			      modified};
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		words[i] = htobe32(words[i]);
	return put_data(reply, words, sizeof(words));
}

static struct trail_error *handle_close(struct gdb_server *server, void *state,
					struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct files *files = state;
	size_t number = get_file(files, in);
	if (!number || !rsp_at_end(in))
		return put_result(reply, -EBADF);
	files->items[number].is_open = false;
	close(files->items[number].descriptor);
	return put_result(reply, 0);
}

static struct trail_error *handle_link(struct gdb_server *server, void *state,
				       struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	AUTO_RSP_BUFFER struct rsp_buffer path = {0};
	rsp_get_hex_text(in, &path);
	if (!rsp_at_end(in) || !is_live(server))
		return put_result(reply, -ENOENT);
	char destination[PATH_MAX];
	return put_data(reply, destination, readlink(path.data, destination, sizeof(destination)));
}

static struct trail_error *handle_choose_filesystem(struct gdb_server *server, void *state,
						    struct rsp_scanner *in,
						    struct rsp_buffer *reply)
{
	(void)server;
	(void)state;
	(void)in;
	return put_result(reply, 0);
}

static void close_files(struct gdb_server *server, void *state)
{
	(void)server;
	struct files *files = state;
	for (size_t i = 0; i < OPEN_FILES_MAX; i++)
		if (files->items[i].is_open)
			close(files->items[i].descriptor);
}

const struct gdb_service gdb_service_files = {
	.state_size = sizeof(struct files),
	.release = close_files,
	.packets =
		(const struct gdb_packet[]){
			{"vFile:open", handle_open, 0},
			{"vFile:pread", handle_read, 0},
			{"vFile:fstat", handle_status, 0},
			{"vFile:close", handle_close, 0},
			{"vFile:readlink", handle_link, 0},
			{"vFile:setfs", handle_choose_filesystem, 0},
			{0},
		},
};
