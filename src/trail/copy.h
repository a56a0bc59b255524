/* Copying a trail's chunks as they are, to add others after them. */
#ifndef TRAIL_COPY_H
#define TRAIL_COPY_H

#include <backtrail/trail.h>

#include "trail/sink.h"

struct copy_job {
	const struct trail *trail;
	enum chunk_type left_out; /* may be 0 */
	void (*progress)(void *context, uint64_t bytes);
	void *context;
};

/* Starts the sink, which must be released even if this fails. Refuses a damaged trail. */
struct trail_error *copy_start(const struct copy_job *job, int descriptor, const char *name,
			       struct sink *sink);

/* The copy of a trail that is cut short is cut short too. */
struct trail_error *copy_finish(const struct trail *trail, struct sink *sink);

#endif
