/* A trail's processes and threads. It needs only the index, and the chunks at the ends of a range.
 */
#ifndef ANALYSIS_SUMMARY_H
#define ANALYSIS_SUMMARY_H

#include <backtrail/trail.h>

#include "analysis/selection.h"

struct summary_thread {
	const struct trail_stream *stream;
	uint64_t instructions;		   /* in the selected range */
	const struct summary_thread *next; /* of the same process */
};

struct summary_process {
	const struct summary_thread *threads; /* at least one */
	size_t thread_count;
	uint64_t instructions;
	const char *program; /* the latest that it or an ancestor executed; may be empty */
	const struct trail_event *exit;	   /* NULL if unseen */
	const struct trail_event *parting; /* without an exit, the gap that it ran on in, or NULL */

	struct summary_process *parent; /* NULL if it is not in the selection */
	struct summary_process *first_child;
	struct summary_process *next_sibling;
	size_t depth;
};

struct summary {
	struct summary_thread *threads; /* one for each selected stream, in that order */
	size_t thread_count;
	struct summary_process *processes; /* the first is the first root */
	size_t process_count;
	uint64_t instructions;
	uint64_t gaps;
	uint64_t passages; /* those of the gaps that stand for modules that were left out */
	const struct trail_event *parting; /* of the trail's first process, selected or not */
};

struct trail_error *summary_create(const struct trail *trail, const struct selection *selection,
				   struct summary *out);
void summary_release(struct summary *summary);

/* Those that the trail holds. */
uint64_t summary_instructions(const struct trail *trail, struct selection_range range);

/* Walks the tree, parents first. NULL after the last. */
const struct summary_process *summary_next(const struct summary_process *process);

/* The range's next gap that is a landmark, or NULL. Start `*cursor` at 0. */
const struct trail_event *summary_next_gap(const struct trail *trail, struct selection_range range,
					   size_t *cursor);

#endif
