#include "engine/runtime/perf_map_watch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "engine/perf_map_syntax.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/guest_memory.h"
#include "engine/sys.h"

#define PIECE_BYTES 4096

static struct {
	uint64_t inode; /* 0 until the program opens it */
	uint64_t device;
	int descriptor;
	char line[64]; /* as much as holds the range */
	size_t line_size;
} map;

static void pass_on(const char *text, size_t size)
{
	channel_add_block(&(struct code_record){.size = (uint16_t)size}, (const uint8_t *)text,
			  (const uint8_t *)text);
}

static void note_open(const struct thread *thread, const char *path, uint64_t flags, int descriptor)
{
	char own[PERF_MAP_PATH_BYTES];
	struct stat status = {0};
	if ((flags & O_ACCMODE) == O_RDONLY)
		return;
	perf_map_spell_path(thread->pid, own);
	if (strcmp(path, own) != 0 || SYS(fstat, descriptor, &status) < 0)
		return;
	space_lock();
	map.inode = status.st_ino;
	map.device = status.st_dev;
	map.descriptor = descriptor;
	pass_on("", 0);
	space_unlock();
}

/* A block takes its name when it is translated. New code may begin with the same bytes as the code
 * that it replaces, so blocks can't be left to notice the change themselves. */
static void forget_named_code(const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] != '\n') {
			if (map.line_size < sizeof(map.line))
				map.line[map.line_size++] = text[i];
			continue;
		}
		uint64_t start, length;
		if (perf_map_parse_range(map.line, map.line + map.line_size, &start, &length))
			cache_forget_range(start, start + length);
		map.line_size = 0;
	}
}

static void note_text(uint64_t address, uint64_t size)
{
	static char piece[PIECE_BYTES];
	for (uint64_t step; size > 0; address += step, size -= step) {
		step = size < sizeof(piece) ? size : sizeof(piece);
		if (!guest_read(piece, address, step))
			return;
		forget_named_code(piece, step);
		pass_on(piece, step);
	}
}

static void note_vector(uint64_t vector, uint64_t count, uint64_t written)
{
	struct iovec part;
	for (uint64_t i = 0;
	     i < count && written && guest_read(&part, vector + i * sizeof(part), sizeof(part));
	     i++) {
		uint64_t size = part.iov_len < written ? part.iov_len : written;
		note_text((uint64_t)part.iov_base, size);
		written -= size;
	}
}

static void note_write(const uint64_t *arguments, bool is_vector, uint64_t written)
{
	struct stat status = {0};
	/* The descriptor may have been closed and given to another file. */
	if (!map.inode || (int)arguments[0] != map.descriptor ||
	    SYS(fstat, arguments[0], &status) < 0 || status.st_ino != map.inode ||
	    status.st_dev != map.device)
		return;
	space_lock();
	if (is_vector)
		note_vector(arguments[1], arguments[2], written);
	else
		note_text(arguments[1], written);
	space_unlock();
}

void perf_map_watch_call(const struct thread *thread, uint64_t number, const uint64_t *arguments,
			 const char *path, long result)
{
	if (result < 0)
		return;
	if (number == SYS_open || number == SYS_openat)
		note_open(thread, path, arguments[number == SYS_open ? 1 : 2], (int)result);
	else if (number == SYS_write || number == SYS_pwrite64 || number == SYS_writev)
		note_write(arguments, number == SYS_writev, (uint64_t)result);
}
