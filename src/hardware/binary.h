/* Files and memory dumps that hold traced code. Each lives as long as its builder, and any thread
 * may use it. */
#ifndef HARDWARE_BINARY_H
#define HARDWARE_BINARY_H

#include "hardware/builder.h"

struct binary;

enum binary_format {
	BINARY_RAW,
	BINARY_ELF, /* also a core, such as kcore */
	BINARY_PE,
};

/* Recognises the format itself. The trail's module gets the file's absolute path, so that readers
 * find its symbols. A path that was opened before gives the same binary. */
struct trail_error *binary_open(struct builder *builder, const char *path, struct binary **out);

/* Raw bytes, which are copied. With a size of 0, it is a file that is not at hand: its mappings
 * have a module, and running in them is a gap that names it. Ignores `module->id`. */
struct trail_error *binary_from_memory(struct builder *builder, const struct trail_module *module,
				       const void *bytes, size_t size, struct binary **out);

enum binary_format binary_format(const struct binary *binary);

/* With its path and build id; but its `id` is not set. */
const struct trail_module *binary_facts(const struct binary *binary);

/* Its number in the trail. The first call adds it, with a PE file's exports as its names. */
struct trail_error *binary_module(struct binary *binary, uint32_t *id);

/* Returns how many bytes there were. */
size_t binary_read(const struct binary *binary, uint64_t offset, uint8_t *to, size_t size);

/* What a loader would map executable: ELF segments, PE sections, or all of a raw dump. */
struct binary_segment {
	uint64_t address; /* if the binary is loaded at binary_base() */
	uint64_t offset;
	uint64_t size;
};

const struct binary_segment *binary_segments(const struct binary *binary, size_t *count);

/* The load base that it was linked for: 0 for a PIE or a raw dump. */
uint64_t binary_base(const struct binary *binary);

#endif
