/* A call is listed where it starts, but its duration and result are known only where it ends. So
 * the tree's items wait here for the calls before them to end, up to a limit. */
#ifndef ANALYSIS_HISTORY_QUEUE_H
#define ANALYSIS_HISTORY_QUEUE_H

#include "analysis/history.h"

#define HISTORY_QUEUE_ITEMS 65536u

/* Set `query`, and zero the rest. */
struct history_queue {
	const struct history_query *query;
	struct queued_item *items;
	uint64_t added;
	uint64_t shown;
	bool stopped; /* by the query */
};

/* If it `waits`, it is held until it is completed or pushed out. Gives its ticket, which is never
 * 0; or 0 if memory runs out. Takes its values in either case. */
uint64_t history_queue_add(struct history_queue *queue, const struct history_item *item,
			   bool waits);

/* Copies how the call ended, and takes its result. False if it had to be shown without. */
bool history_queue_complete(struct history_queue *queue, uint64_t ticket,
			    const struct history_item *end);

/* Shows what is left, and frees the memory. */
void history_queue_finish(struct history_queue *queue);

#endif
