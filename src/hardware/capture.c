#include "hardware/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/cleanup.h"

/* A pipe holds only 64 KiB at first, which a traced core fills in half a millisecond. */
#define PIPE_BYTES (1 << 20)

struct trail_error *capture_open(const char *path, struct capture *out)
{
	bool is_input = strcmp(path, "-") == 0;
	const char *name = is_input ? "standard input" : path;
	if (is_input && isatty(STDIN_FILENO))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "standard input is a terminal; pipe a capture in, or name a file");

	int descriptor = is_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
				  : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;
	if (descriptor < 0 || fstat(descriptor, &status) != 0) {
		struct trail_error *err = error_system(errno, "can't open %s", name);
		if (descriptor >= 0)
			close(descriptor);
		return err;
	}
	if (S_ISFIFO(status.st_mode))
		(void)fcntl(descriptor, F_SETPIPE_SZ, PIPE_BYTES);

	*out = (struct capture){
		.path = name,
		.descriptor = descriptor,
		.is_folder = S_ISDIR(status.st_mode),
		.is_pipe = !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode),
		.size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0,
	};
	return NULL;
}

void capture_close(struct capture *capture)
{
	if (capture->mapped)
		munmap((void *)capture->mapped, capture->size);
	free(capture->peeked);
	cleanup_close(&capture->descriptor);
	*capture = (struct capture){.descriptor = -1};
}

static bool has_input(const struct capture *capture, int milliseconds)
{
	struct pollfd wait = {capture->descriptor, POLLIN, 0};
	return !capture->is_pipe || poll(&wait, 1, milliseconds) > 0;
}

static struct trail_error *read_some(struct capture *capture, void *bytes, size_t room,
				     size_t *size)
{
	for (;;) {
		/* Until a FIFO has had a writer, read() gives 0 but poll() waits. */
		if (!has_input(capture, -1))
			continue;
		ssize_t count = read(capture->descriptor, bytes, room);
		if (count >= 0) {
			*size = (size_t)count;
			return NULL;
		}
		if (errno != EINTR && errno != EAGAIN)
			return error_system(errno, "can't read %s", capture->path);
	}
}

struct trail_error *capture_peek(struct capture *capture, size_t wanted, const uint8_t **bytes,
				 size_t *size)
{
	if (!capture->is_pipe) {
		*size = capture->size;
		return capture_map(capture, bytes);
	}
	if (wanted > capture->peeked_size) {
		uint8_t *larger = realloc(capture->peeked, wanted);
		if (!larger)
			return error_no_memory();
		capture->peeked = larger;
	}
	for (size_t count = 1; count && capture->peeked_size < wanted;) {
		struct trail_error *err = read_some(capture, capture->peeked + capture->peeked_size,
						    wanted - capture->peeked_size, &count);
		if (err)
			return err;
		capture->peeked_size += count;
	}
	*bytes = capture->peeked;
	*size = capture->peeked_size;
	return NULL;
}

struct trail_error *capture_read(struct capture *capture, void *bytes, size_t room, size_t *size)
{
	if (capture->peeked_read == capture->peeked_size)
		return read_some(capture, bytes, room, size);
	*size = MIN(room, capture->peeked_size - capture->peeked_read);
	memcpy(bytes, capture->peeked + capture->peeked_read, *size);
	capture->peeked_read += *size;
	return NULL;
}

bool capture_is_ready(const struct capture *capture, int milliseconds)
{
	return capture->peeked_read < capture->peeked_size || has_input(capture, milliseconds);
}

struct trail_error *capture_map(struct capture *capture, const uint8_t **out)
{
	if (!capture->mapped && capture->size) {
		void *bytes =
			mmap(NULL, capture->size, PROT_READ, MAP_PRIVATE, capture->descriptor, 0);
		if (bytes == MAP_FAILED)
			return error_system(errno, "can't read %s", capture->path);
		capture->mapped = bytes;
	}
	*out = capture->mapped;
	return NULL;
}
