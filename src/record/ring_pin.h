/* What a ring holds, as a snapshot reads it. None of it changes while it is pinned, so reading
 * needs no lock; the counts of references do. */
#ifndef RECORD_RING_PIN_H
#define RECORD_RING_PIN_H

#include "record/ring_code.h"
#include "record/ring_past.h"

/* A stream's state at one moment. */
struct ring_place {
	struct trail_position position;
	uint64_t time;
	struct ring_past *past; /* NULL before its first landmark */
};

/* After it lie its pages, its modules and its packed chunks. */
struct ring_stretch {
	struct ring_place start;
	struct ring_place end;
	struct ring_space *space; /* NULL if it has no flow */
	uint32_t gaps;
	uint32_t page_count;
	uint32_t module_count; /* of its events */
	uint32_t packed_size;
	void *held[];
};

/* Stretches, oldest first, in a mapping of their own: dropping it gives the memory back. */
struct ring_segment {
	struct ring_segment *next;
	size_t references;
	size_t capacity;
	size_t used;
	uint64_t weight;      /* the memory that it stands for */
	uint64_t code_before; /* the weight of all code that came before it */
	uint8_t bytes[];
};

struct ring_pin {
	struct ring_segment **segments;
	size_t segment_count;
	size_t last_used;	    /* the last segment goes on growing */
	struct ring_place *streams; /* the live ones and the first, at their ends */
	size_t stream_count;
	size_t size;	       /* of the pin itself */
	uint64_t weight;       /* what it may come to hold alone */
	uint64_t added_weight; /* all that the ring has ever taken */
};

static inline struct bytes_in ring_stretch_chunks(const struct ring_stretch *stretch)
{
	return (struct bytes_in){
		(const uint8_t *)(stretch->held + stretch->page_count + stretch->module_count),
		stretch->packed_size, false};
}

static inline size_t ring_stretch_size(const struct ring_stretch *stretch)
{
	size_t size = sizeof(*stretch) + stretch->packed_size +
		      ((size_t)stretch->page_count + stretch->module_count) * sizeof(void *);
	return (size + sizeof(void *) - 1) & -sizeof(void *);
}

/* The one at `*offset`, which it moves on; NULL at `used`. */
static inline const struct ring_stretch *ring_segment_next(const struct ring_segment *segment,
							   size_t used, size_t *offset)
{
	if (*offset >= used)
		return NULL;
	const struct ring_stretch *stretch = (const void *)(segment->bytes + *offset);
	*offset += ring_stretch_size(stretch);
	return stretch;
}

#endif
