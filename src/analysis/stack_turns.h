/* The loop over a chunk's turns. Each user compiles a copy, with its own hooks inlined. */
#ifndef ANALYSIS_STACK_TURNS_H
#define ANALYSIS_STACK_TURNS_H

#include "analysis/stack_scan.h"

/* Stands in for the observer's STACK_ENTER or STACK_LEAVE, for a plain call or its return. */
typedef void turn_hook(void *context, struct frame *frame, uint64_t position);

/* The turn from one of the scan's runs to another, by the full rules. */
void tracker_turn_runs(struct tracker *tracker, const struct scan *scan, const struct piece *from,
		       const struct piece *to, uint64_t position);

/* Whether a call to it only pushes a frame. */
static inline bool is_plain_call(const struct piece *to)
{
	const uint16_t special = PIECE_ENTRY | PIECE_SPLIT | PIECE_SETJMP | PIECE_SWITCH |
				 PIECE_FINDS_FRAME | PIECE_AFTER_PASSAGE;
	return (to->traits & special) == PIECE_ENTRY;
}

static inline struct frame plain_call_frame(const struct piece *from, const struct piece *to,
					    uint64_t position)
{
	return (struct frame){
		.site = from->last,
		.entered = position,
		.function = to->function,
		.region = to->function,
		.flags = to->traits & PIECE_STUB ? STACK_STUB : 0,
	};
}

/* Whether the turn only pops the top frame. */
static inline bool is_plain_return(const struct frame *top, const struct piece *from,
				   const struct piece *to)
{
	return from->exit == EXIT_RETURN && top->site.end == to->address &&
	       !(top->flags & FRAME_UNUSUAL) && top[-1].region == to->function &&
	       !(to->traits & (PIECE_SPLIT | PIECE_AFTER_PASSAGE));
}

/* The hooks may be NULL if the tracker has no observer. */
static inline __attribute__((always_inline)) void
tracker_take_turns(struct tracker *tracker, const struct scan *scan, struct span turns,
		   turn_hook *entered, turn_hook *left, void *context)
{
	const struct piece *pieces = scan->pieces;
	const uint64_t base = scan->base;
	const struct run_turn *end = scan->turns + turns.end;
	struct frame *top = tracker_top(tracker);
	const struct frame *full = tracker->lane.frames + tracker->lane.capacity - 1;

	for (const struct run_turn *turn = scan->turns + turns.first; turn < end; turn++) {
		const struct piece *from = &pieces[turn->from];
		const struct piece *to = &pieces[turn->to];
		uint64_t position = base + turn->offset;

		if (from->exit == EXIT_CALL) {
			if (__builtin_expect(is_plain_call(to) && top < full, 1)) {
				*++top = plain_call_frame(from, to, position);
				if (entered)
					entered(context, top, position);
				continue;
			}
		} else if (__builtin_expect(is_plain_return(top, from, to), 1)) {
			if (left)
				left(context, top, position);
			top--;
			continue;
		}

		tracker->lane.depth = (size_t)(top - tracker->lane.frames);
		tracker_turn_runs(tracker, scan, from, to, position);
		top = tracker_top(tracker);
		full = tracker->lane.frames + tracker->lane.capacity - 1;
	}
	tracker->lane.depth = (size_t)(top - tracker->lane.frames);
}

#endif
