#include "files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "testing.h"

struct bytes_out file_load(const char *path)
{
	AUTO_CLOSE int descriptor = open(path, O_RDONLY);
	REQUIRE(descriptor >= 0);
	struct bytes_out file = {0};
	uint8_t buffer[4096];
	for (ssize_t size; (size = read(descriptor, buffer, sizeof(buffer))) > 0;)
		put_bytes(&file, buffer, (size_t)size);
	REQUIRE(file.data && !file.failed);
	return file;
}

struct trail_error *file_open_bytes(const void *bytes, size_t size, struct trail **out)
{
	AUTO_CLOSE int descriptor = memfd_create("trail", 0);
	REQUIRE(descriptor >= 0 && write(descriptor, bytes, size) == (ssize_t)size);
	char path[32];
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
	return trail_open(path, out);
}

struct chunk file_find_chunk(const struct bytes_out *file, enum chunk_type type, size_t nth)
{
	for (struct chunk chunk = {.offset = PREAMBLE_SIZE};; chunk.offset = chunk_end(&chunk)) {
		REQUIRE(chunk.offset < file->size &&
			chunk_unpack(file->data + chunk.offset, &chunk));
		if (chunk.type == type && nth-- == 0)
			return chunk;
	}
}
