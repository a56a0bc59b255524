/* The text of source lines, from the files on this machine. It belongs to one thread. */
#ifndef SYMBOLS_SOURCE_TEXT_H
#define SYMBOLS_SOURCE_TEXT_H

#include <stddef.h>
#include <stdint.h>

/* A larger file is not read. */
#define SOURCE_TEXT_SIZE_MAX (16 << 20)

struct source_file {
	const char *path;
	uint64_t modified;
	char *text;
	char **lines;
	size_t line_count;
};

/* The files that were used last. Zero it before first use. */
struct source_text {
	struct source_file files[16];
	size_t next;
};

/* The line without its indentation, until the next call. NULL if the file is missing, or changed
 * after `built` (nanoseconds since 1970), when it may no longer say what ran. `path` must be one
 * that symbols.h gave. */
const char *source_text_line(struct source_text *cache, const char *path, uint32_t line,
			     uint64_t built);

void source_text_release(struct source_text *cache);

#endif
