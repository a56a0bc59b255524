/* How pieces and events move the stack. docs/stacks.md explains the rules for users.
 * stack_fold.c and stack_turns.h repeat the commonest of them, for speed. */
#ifndef ANALYSIS_STACK_RULES_H
#define ANALYSIS_STACK_RULES_H

#include "analysis/stack_state.h"

/* Raise this whenever the rules or the state change, so that cached snapshots are rebuilt. */
#define STACK_RULES_VERSION 4

/* In a longer chain of tail calls, each new function replaces the latest. */
#define TAIL_CHAIN_MAX 16u

/* What the rules need of an event. */
struct cue {
	enum trail_event_kind kind;
	union {
		struct {
			uint64_t pc;
			bool fatal;
			bool is_unplaced; /* the source does not know `pc` */
			bool unfetched;	  /* there is no code at `pc` */
		} signal;
		struct {
			uint64_t loaded;
			uint64_t saved;
		} masks;
		struct {
			uint64_t pc;
			bool is_followed; /* its handler is recorded */
		} exception;
		uint32_t tid;
		struct {
			uint32_t passage;
			bool filtered;
		} gap;
	};
};

/* Returns false for an event that can't affect any stack. */
bool cue_from_event(const struct trail_event *event, struct cue *out);

void tracker_take_cue(struct tracker *tracker, const struct cue *cue, uint64_t position);

/* Control goes from `from` to `to`, whose first instruction is at `position`. This changes nothing
 * when they are in one function and `from` neither calls nor returns, so callers may leave those
 * out. Afterwards the top frame's region is the function of `to`. */
void tracker_turn(struct tracker *tracker, const struct piece *from, const struct piece *to,
		  uint64_t position);

/* Control goes from `from` through a packed passage. Gives the piece for the next turn to be from.
 */
struct piece tracker_cross(struct tracker *tracker, const struct piece *from, uint32_t passage,
			   uint64_t position);

/* The turn from the piece that was followed last. */
void tracker_follow(struct tracker *tracker, const struct piece *piece, uint64_t position);

#endif
