#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "hardware/binary_layout.h"
#include "hardware/builder_inside.h"
#include "symbols/regular_file.h"
#include "trail/lock.h"

struct binary {
	struct binary *next;
	struct builder *builder;
	char *path;
	struct trail_module facts;
	uint32_t module;
	enum binary_format format;
	struct binary_layout layout;
	bool is_file;
	uint8_t *bytes;
	size_t size;
	int descriptor; /* for a file that can't be mapped, such as /proc/kcore; otherwise -1 */
};

static void destroy(struct binary *binary)
{
	if (!binary->is_file)
		free(binary->bytes);
	else if (binary->bytes)
		munmap(binary->bytes, binary->size);
	cleanup_close(&binary->descriptor);
	bytes_release(&binary->layout.segments);
	free(binary->path);
	free(binary);
}

void binaries_destroy(struct binary *first)
{
	for (struct binary *next; first; first = next) {
		next = first->next;
		destroy(first);
	}
}

static struct bytes_in contents(const struct binary *binary)
{
	return (struct bytes_in){binary->bytes, binary->bytes ? binary->size : 0, false};
}

static void lay_out_raw(struct binary *binary)
{
	struct binary_segment all = {.size = binary->size};
	put_bytes(&binary->layout.segments, &all, sizeof(all));
}

static struct trail_error *read_layout(struct binary *binary, int descriptor)
{
	uint8_t magic[SELFMAG] = {0};
	binary_read(binary, 0, magic, sizeof(magic));
	if (memcmp(magic, ELFMAG, SELFMAG) == 0) {
		binary->format = BINARY_ELF;
		return elf_read_layout(descriptor, &binary->facts, &binary->layout);
	}
	if (pe_recognise(contents(binary))) {
		binary->format = BINARY_PE;
		return pe_read_layout(contents(binary), &binary->layout);
	}
	lay_out_raw(binary);
	return NULL;
}

static struct trail_error *load_file(struct binary *binary)
{
	struct regular_file file;
	struct trail_error *err = regular_file_open(binary->path, &binary->descriptor, &file);
	if (err)
		return err;
	binary->facts.file_size = binary->size = file.size;
	binary->facts.modified = file.modified;
	void *bytes = mmap(NULL, binary->size, PROT_READ, MAP_PRIVATE, binary->descriptor, 0);
	binary->bytes = bytes == MAP_FAILED ? NULL : bytes;

	err = read_layout(binary, binary->descriptor);
	if (binary->bytes) {
		close(binary->descriptor);
		binary->descriptor = -1;
	}
	return err ? error_wrap(err, "%s", binary->path) : NULL;
}

/* Takes `path`, which may be NULL. */
static struct binary *allocate(struct builder *builder, char *path)
{
	struct binary *binary = path ? malloc(sizeof(*binary)) : NULL;
	if (binary)
		*binary = (struct binary){
			.builder = builder, .path = path, .facts.path = path, .descriptor = -1};
	else
		free(path);
	return binary;
}

/* With the builder's lock held. Destroys the binary on failure. */
static struct trail_error *adopt(struct binary *binary, struct trail_error *err,
				 struct binary **out)
{
	if (err || binary->layout.segments.failed) {
		destroy(binary);
		return err ? err : error_no_memory();
	}
	binary->next = binary->builder->binaries;
	*out = binary->builder->binaries = binary;
	return NULL;
}

struct trail_error *binary_open(struct builder *builder, const char *path, struct binary **out)
{
	AUTO_FREE char *absolute = realpath(path, NULL);
	if (!absolute)
		return error_system(errno, "can't open %s", path);
	HOLD_LOCK(&builder->lock);
	for (struct binary *known = builder->binaries; known; known = known->next) {
		if (known->is_file && strcmp(known->path, absolute) == 0) {
			*out = known;
			return NULL;
		}
	}
	struct binary *binary = allocate(builder, TAKE(absolute));
	if (!binary)
		return error_no_memory();
	binary->is_file = true;
	return adopt(binary, load_file(binary), out);
}

struct trail_error *binary_from_memory(struct builder *builder, const struct trail_module *module,
				       const void *bytes, size_t size, struct binary **out)
{
	struct binary *binary = allocate(builder, strdup(module->path));
	if (!binary)
		return error_no_memory();
	binary->facts = *module;
	binary->facts.path = binary->path;
	binary->facts.id = 0;
	binary->bytes = size ? malloc(size) : NULL;
	if (binary->bytes) {
		memcpy(binary->bytes, bytes, size);
		binary->size = size;
		lay_out_raw(binary);
	}
	HOLD_LOCK(&builder->lock);
	return adopt(binary, binary->size == size ? NULL : error_no_memory(), out);
}

enum binary_format binary_format(const struct binary *binary)
{
	return binary->format;
}

const struct trail_module *binary_facts(const struct binary *binary)
{
	return &binary->facts;
}

struct trail_error *binary_module(struct binary *binary, uint32_t *id)
{
	struct trail_writer *writer = binary->builder->writer;
	HOLD_LOCK(&binary->builder->lock);
	struct trail_error *err = NULL;
	if (!binary->module) {
		err = writer_add_module(writer, &binary->facts, &binary->module);
		if (!err && binary->format == BINARY_PE)
			err = pe_write_exports(contents(binary), writer, binary->module);
	}
	if (!err)
		*id = binary->module;
	return err;
}

size_t binary_read(const struct binary *binary, uint64_t offset, uint8_t *to, size_t size)
{
	if (offset >= binary->size)
		return 0;
	size = MIN(size, binary->size - offset);
	if (binary->bytes) {
		memcpy(to, binary->bytes + offset, size);
		return size;
	}
	ssize_t got = pread(binary->descriptor, to, size, (off_t)offset);
	return got > 0 ? (size_t)got : 0;
}

const struct binary_segment *binary_segments(const struct binary *binary, size_t *count)
{
	*count = binary->layout.segments.size / sizeof(struct binary_segment);
	return (const void *)binary->layout.segments.data;
}

uint64_t binary_base(const struct binary *binary)
{
	return binary->layout.base;
}
