/* The parts of a capture that follow from the flow alone, whichever source gave the rest. */
#ifndef EXTRACT_STOPS_H
#define EXTRACT_STOPS_H

#include "extract/block_vectors.h"
#include "extract/capture.h"

/* Refuses a span that has a signal, a gap or an exec in it, or that no instruction follows. */
struct trail_error *stops_check_span(const struct trail *trail, struct region_span span);

/* Moves a window's end back, by at most a quarter, to the address there that it runs least often.
 */
struct trail_error *stops_snap_end(struct block_vectors *vectors, struct region_span *span);

/* Given its pages, in order, adds the capture's stops and marks the pages that run. Drops pages
 * that are left with no use. `effects` are in order too. */
struct trail_error *stops_plan(struct block_vectors *vectors, const struct capture_effect *effects,
			       size_t effect_count, struct capture *capture);

#endif
