/* Adds up the footprints of a stretch of left-out code, to give its passage. */
#ifndef RECORD_HIDDEN_STRETCH_H
#define RECORD_HIDDEN_STRETCH_H

#include <sys/param.h>

#include "engine/footprint.h"
#include "trail/passage.h"

/* The stretch that a thread is in, if any. A forked child goes on with its parent's. */
struct hidden_stretch {
	bool open;
	bool leapt;
	uint8_t last;  /* the low byte of its latest footprint */
	int64_t depth; /* of calls, from its start, before that one */
	int64_t least;
};

static inline void hidden_stretch_add(struct hidden_stretch *hidden, uint8_t footprint)
{
	hidden->depth += hidden->open ? footprint_depth_change(hidden->last) : 0;
	hidden->least = MIN(hidden->least, hidden->depth);
	hidden->leapt |= (footprint & FOOTPRINT_LEAPT) != 0;
	hidden->last = footprint;
	hidden->open = true;
}

/* Returns its passage, packed. */
static inline uint32_t hidden_stretch_close(struct hidden_stretch *hidden)
{
	uint32_t passage = passage_pack((struct passage){
		.returns = (uint32_t)MIN(-hidden->least, PASSAGE_COUNT_MAX),
		.calls = (uint32_t)MIN(hidden->depth - hidden->least, PASSAGE_COUNT_MAX),
		.ending = hidden->last & FOOTPRINT_ENDING_MASK,
		.leapt = hidden->leapt,
	});
	*hidden = (struct hidden_stretch){0};
	return passage;
}

#endif
