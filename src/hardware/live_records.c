#include "hardware/live_records.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/maps_line.h"
#include "symbols/image.h"

#define PROC_PATH_BYTES 64

static void put_record(struct bytes_out *records, uint32_t type, uint16_t misc,
		       struct bytes_in body, struct bytes_in ids)
{
	size_t padding = -body.left % sizeof(uint64_t);
	struct perf_event_header header = {
		type, (uint16_t)(PERF_RECORD_MISC_USER | misc),
		(uint16_t)(sizeof(header) + body.left + padding + ids.left)};
	put_bytes(records, &header, sizeof(header));
	put_bytes(records, body.next, body.left);
	put_bytes(records, &(uint64_t){0}, padding);
	if (ids.left)
		put_bytes(records, ids.next, ids.left);
}

void live_put_record(struct bytes_out *records, uint32_t type, struct bytes_in body,
		     struct bytes_in ids)
{
	put_record(records, type, 0, body, ids);
}

static void describe_thread(pid_t pid, pid_t tid, struct bytes_in ids, struct bytes_out *records)
{
	struct {
		pid_t pid;
		pid_t tid;
		char name[24];
	} body = {pid, tid, ""};
	char path[PROC_PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/comm", pid, tid);
	FILE *file = fopen(path, "re");
	if (file && fgets(body.name, sizeof(body.name), file))
		body.name[strcspn(body.name, "\n")] = '\0';
	if (file)
		fclose(file);
	live_put_record(records, PERF_RECORD_COMM,
			(struct bytes_in){(void *)&body, sizeof(body), false}, ids);
}

struct mapping_body {
	pid_t pid;
	pid_t tid;
	uint64_t address;
	uint64_t size;
	uint64_t offset;
	uint32_t build_id_size; /* a byte, and three reserved */
	uint8_t build_id[PERF_BUILD_ID_MAX];
	uint32_t protection;
	uint32_t flags;
	char path[PATH_MAX];
};

static bool try_build_id(const char *path, struct mapping_body *body)
{
	struct trail_module module = {0};
	trail_error_destroy(image_describe(path, &module));
	if (module.build_id_size > sizeof(body->build_id))
		return false;
	memcpy(body->build_id, module.build_id, module.build_id_size);
	body->build_id_size = (uint32_t)module.build_id_size;
	return module.build_id_size > 0;
}

/* What has that name here may be another file: the process may be in a container, or its file may
 * have been replaced. Only root may use map_files. */
static void find_build_id(pid_t tid, struct mapping_body *body)
{
	char path[PATH_MAX + PROC_PATH_BYTES];
	char program[PATH_MAX] = "";
	snprintf(path, sizeof(path), "/proc/%d/exe", tid);
	if (readlink(path, program, sizeof(program) - 1) < 0 || strcmp(program, body->path) != 0)
		snprintf(path, sizeof(path), "/proc/%d/root%s", tid, body->path);
	if (!try_build_id(path, body)) {
		snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
			 body->address, body->address + body->size);
		try_build_id(path, body);
	}
	size_t length = strlen(body->path);
	if (body->build_id_size && length > strlen(MAPS_DELETED) &&
	    strcmp(body->path + length - strlen(MAPS_DELETED), MAPS_DELETED) == 0)
		body->path[length - strlen(MAPS_DELETED)] = '\0';
}

static void describe_mapping(pid_t pid, pid_t tid, char *text, struct bytes_in ids,
			     struct bytes_out *records)
{
	struct maps_line line;
	if (!maps_line_parse(text, &line) || line.permissions[2] != 'x')
		return;
	struct mapping_body body = {
		pid, pid, line.start, line.end - line.start, line.offset, .protection = PROT_EXEC};
	snprintf(body.path, sizeof(body.path), "%s%s", line.path,
		 line.is_deleted ? MAPS_DELETED : "");
	if (*body.path == '/')
		find_build_id(tid, &body);
	size_t size = sizeof(body) - sizeof(body.path) + strlen(body.path) + 1;
	put_record(records, PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID,
		   (struct bytes_in){(void *)&body, size, false}, ids);
}

/* Gives how many lines the thread's list has, or -1. */
static ssize_t describe_mappings(pid_t pid, pid_t tid, struct bytes_in ids,
				 struct bytes_out *records)
{
	char path[PROC_PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/%d/maps", tid);
	FILE *maps = fopen(path, "re");
	if (!maps)
		return errno == ENOENT ? 0 : -1;
	AUTO_FREE char *line = NULL;
	ssize_t count = 0;
	for (size_t capacity = 0; getline(&line, &capacity, maps) > 0; count++)
		describe_mapping(pid, tid, line, ids, records);
	fclose(maps);
	return count;
}

/* A thread that has ended lists no mappings, even if it is the first. */
struct trail_error *live_describe_target(const struct live_target *target, struct bytes_in ids,
					 struct bytes_out *records)
{
	const pid_t *threads = (const void *)target->threads.data;
	size_t count = target->is_child ? 0 : target->threads.size / sizeof(*threads);
	for (size_t i = 0; i < count; i++)
		describe_thread(target->pid, threads[i], ids, records);
	ssize_t lines = 0;
	for (size_t i = 0; i < count && !lines; i++)
		lines = describe_mappings(target->pid, threads[i], ids, records);
	if (lines < 0)
		return error_system(errno, "can't read the mappings of process %d", target->pid);
	return records->failed ? error_no_memory() : NULL;
}
