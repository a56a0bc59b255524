/* One input of an import: a file, a folder or a pipe, whose first bytes can be looked at before
 * they are read. */
#ifndef HARDWARE_CAPTURE_H
#define HARDWARE_CAPTURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct capture {
	const char *path; /* for messages; "standard input" for - */
	int descriptor;
	bool is_folder;
	bool is_pipe;  /* or anything else that can't be mapped or sought in */
	uint64_t size; /* of a file */

	uint8_t *peeked; /* taken from a pipe, and still to be read */
	size_t peeked_size;
	size_t peeked_read;
	const uint8_t *mapped;
};

/* Borrows `path`. A FIFO opens at once, and reading it waits for its writer. */
struct trail_error *capture_open(const char *path, struct capture *out);
void capture_close(struct capture *capture);

/* Gives at least the first `wanted` bytes, unless the capture is shorter. Call it before reading.
 */
struct trail_error *capture_peek(struct capture *capture, size_t wanted, const uint8_t **bytes,
				 size_t *size);

/* Takes what has arrived, up to `room` bytes, and waits only if that is nothing. 0 is the end. */
struct trail_error *capture_read(struct capture *capture, void *bytes, size_t room, size_t *size);

/* Whether capture_read() would return within so many milliseconds. */
bool capture_is_ready(const struct capture *capture, int milliseconds);

/* All of a file, until it is closed. NULL if it is empty. */
struct trail_error *capture_map(struct capture *capture, const uint8_t **out);

#endif
