/* The text of source lines, from the trail or this machine. It belongs to one thread. */
#ifndef SYMBOLS_SOURCE_TEXT_H
#define SYMBOLS_SOURCE_TEXT_H

#include <backtrail/trail.h>
#include <stddef.h>
#include <stdint.h>

/* A larger file is not read. */
#define SOURCE_TEXT_SIZE_MAX (16 << 20)

struct source_file {
	const char *path;
	const struct trail_module *module;
	char *text;
	char **lines;
	size_t line_count;
};

/* The files that were used last. Zero it before first use. */
struct source_text {
	struct source_file files[16];
	size_t next;
};

/* A whole file and a NUL, which the caller frees. NULL if the trail lacks it, and here it is
 * missing or newer than the module, when it may no longer say what ran. `trail` may be NULL. */
char *source_text_read(const struct trail *trail, const struct trail_module *module,
		       const char *path, size_t *size);

/* One of its lines without the indentation, until the next call; or NULL. `path` must be one that
 * symbols.h gave. */
const char *source_text_line(struct source_text *cache, const struct trail *trail,
			     const struct trail_module *module, const char *path, uint32_t line);

void source_text_release(struct source_text *cache);

#endif
