/* The snapshots that are waiting to be written, and the thread that writes them in turn. */
#ifndef RECORD_RING_QUEUE_H
#define RECORD_RING_QUEUE_H

#include "record/record.h"
#include "record/ring.h"

struct ring_queue;

/* Fails if snapshots can't be written where the options say. It borrows the options, the ring and
 * the header's strings. */
struct trail_error *ring_queue_create(const struct record_options *options,
				      const struct writer_header *header, struct ring *ring,
				      struct ring_queue **out);

/* See store_snapshot(). */
void ring_queue_add(struct ring_queue *queue, const char *why, uint32_t stream, bool is_final);

/* Waits for all to be written, and frees the queue. Fails if any snapshot did. */
struct trail_error *ring_queue_finish(struct ring_queue *queue, struct record_outcome *outcome);

/* Whether it has turned one down for being past the limit. */
bool ring_queue_has_refused(const struct ring_queue *queue);

#endif
