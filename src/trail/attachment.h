/* Whole files that a trail carries for its modules, so that it can be read without them. */
#ifndef TRAIL_ATTACHMENT_H
#define TRAIL_ATTACHMENT_H

#include <backtrail/trail.h>

#include "trail/sink.h"

#define ATTACHMENT_BYTES_MAX (UINT64_C(4) << 30)

enum attachment_role {
	ATTACHMENT_BINARY = 1,
	ATTACHMENT_DEBUG,
	ATTACHMENT_SHARED_DEBUG, /* what .gnu_debugaltlink names */
	ATTACHMENT_SOURCE,
};

struct attachment_key {
	uint32_t module;
	enum attachment_role role;
	const char *path; /* of a source; otherwise NULL */
};

/* Whether all of it is there. A trail that is cut short may have only a part. */
bool attachment_exists(const struct trail *trail, struct attachment_key key);

/* Gives NULL, and no error, unless it exists. A NUL follows the bytes, which the caller frees. */
struct trail_error *attachment_read(const struct trail *trail, struct attachment_key key,
				    char **out, size_t *size);

typedef struct trail_error *attachment_append_fn(void *context, const struct sealed_chunk *sealed);

/* `size` is from 1 to ATTACHMENT_BYTES_MAX. */
struct trail_error *attachment_write(struct attachment_key key, const void *bytes, size_t size,
				     attachment_append_fn *append, void *context);

#endif
