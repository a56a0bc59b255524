#include "analysis/stack_exceptions.h"

/* 0 stands for an unknown address. */
static uint32_t pc_bits(uint64_t pc)
{
	const uint32_t values = FRAME_PC_BITS >> FRAME_PC_SHIFT;
	return pc ? (uint32_t)(pc % values + 1) << FRAME_PC_SHIFT : 0;
}

static uint32_t describe_interruption(const struct piece *previous, uint64_t pc)
{
	return FRAME_EXCEPTION | (uint32_t)previous->exit << FRAME_EXIT_SHIFT | pc_bits(pc) |
	       (previous->traits & PIECE_LOADS_SP ? FRAME_LOADED_SP : 0);
}

static uint8_t interrupted_exit(uint32_t interruption)
{
	return (uint8_t)((interruption & FRAME_EXIT_BITS) >> FRAME_EXIT_SHIFT);
}

/* Makes the next turn the one that was cut short. */
static void resume(struct tracker *tracker, struct site site, uint32_t interruption)
{
	tracker->notes.interruption = 0;
	tracker->notes.previous = (struct piece){
		.address = site_place(&site).address,
		.last = site,
		.exit = interrupted_exit(interruption),
		.traits = interruption & FRAME_LOADED_SP ? PIECE_LOADS_SP : 0,
	};
}

void exceptions_enter(struct tracker *tracker, const struct cue *cue, uint64_t position)
{
	struct tracker_notes *notes = &tracker->notes;
	uint32_t interruption = describe_interruption(&notes->previous, cue->exception.pc);
	notes->away_at = cue->exception.is_followed ? 0 : position;
	if (!cue->exception.is_followed) {
		notes->away = interruption;
		return;
	}
	/* After another with no instruction between, that one's turn is the one to keep. */
	if (!notes->interruption)
		notes->interruption = interruption;
	notes->previous.exit = EXIT_TO_HANDLER;
}

/* The kernel goes back to somewhere else: to a signal's handler, from one, or to a fix-up. */
static void divert(struct tracker *tracker, uint32_t interruption, uint64_t position)
{
	struct frame top = *tracker_top(tracker);
	if ((top.flags & STACK_SIGNAL) && (top.flags & STACK_STUB)) {
		tracker_pop_to(tracker, tracker->lane.depth - 1, STACK_LEAVE, position);
		resume(tracker, top.site, top.flags);
		tracker->notes.sigreturn_at = position;
	} else {
		tracker->notes.previous.exit = EXIT_FROM_HANDLER;
		tracker->notes.interruption = interruption;
	}
}

void exceptions_leave(struct tracker *tracker, const struct cue *cue, uint64_t position)
{
	struct tracker_notes *notes = &tracker->notes;
	const struct lane *lane = &tracker->lane;
	uint32_t interruption = notes->interruption;
	if (notes->away_at == position) {
		interruption = notes->away;
	} else if (interruption) {
		resume(tracker, notes->previous.last, interruption);
	} else {
		size_t depth = lane->depth;
		while (depth > 0 && !(lane->frames[depth].flags & FRAME_EXCEPTION))
			depth--;
		/* With no such frame, the handler began before the recording did. */
		struct frame handler = lane->frames[depth];
		tracker_pop_to(tracker, depth ? depth - 1 : 0, STACK_LEAVE, position);
		interruption = handler.flags & FRAME_INTERRUPTION;
		resume(tracker, handler.site, interruption);
	}
	notes->away = 0;

	uint32_t expected = interruption & FRAME_PC_BITS;
	if (expected && cue->exception.pc && expected != pc_bits(cue->exception.pc))
		divert(tracker, interruption, position);
}

void exceptions_explain_diversion(struct tracker *tracker)
{
	struct tracker_notes *notes = &tracker->notes;
	if (!notes->interruption || notes->previous.exit != EXIT_FROM_HANDLER)
		return;
	notes->previous.exit = interrupted_exit(notes->interruption);
	notes->interruption = 0;
}

void exceptions_take_context(struct tracker *tracker, uint32_t tid, uint64_t position)
{
	struct tracker_notes *notes = &tracker->notes;
	if (tid && notes->tid && notes->tid != tid)
		tracker_reset(tracker, position);
	notes->tid = tid ? tid : notes->tid;
	notes->resumed_at = position;
	notes->gap_pending = false;
}

bool exceptions_excuse_gap(struct tracker *tracker, uint64_t position)
{
	struct tracker_notes *notes = &tracker->notes;
	if (notes->away_at == position)
		return true;
	notes->gap_pending = tracker->is_view && notes->resumed_at != position;
	return tracker->is_view;
}
