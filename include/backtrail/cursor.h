/** @file
 * Walking one stream, forwards and backwards.
 *
 * A stream is a sequence: the events at position N, then instruction N, then the events at N+1,
 * and so on. A cursor stands between two of its items, so a step forwards and then one backwards
 * pass over the same item. A gap counts as one of the events at its position.
 *
 * Cursors may share a trail across threads, but each belongs to one thread at a time and must not
 * outlive the trail.
 */
#ifndef BACKTRAIL_CURSOR_H
#define BACKTRAIL_CURSOR_H

#include <backtrail/trail.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Walks a stream's instructions and events. */
struct trail_cursor;

/** Where to stand among the events at a position. */
enum trail_side {
	TRAIL_BEFORE_EVENTS, /**< going forwards meets them; going backwards does not */
	TRAIL_AFTER_EVENTS,  /**< going backwards meets them; going forwards does not */
};

/** What a cursor passed over. */
enum trail_step_kind {
	TRAIL_STEP_RUN,	  /**< consecutive instructions of one block */
	TRAIL_STEP_EVENT, /**< any event but a gap */
	TRAIL_STEP_GAP,	  /**< instructions are missing; `event` says why */
	TRAIL_STEP_END,	  /**< either edge of the stream; not an error */
};

/** One move of a cursor. It reads the same in both directions. A run is cut where an event falls
 * and where the cursor was placed, so it may start and end anywhere in its block. The block's
 * `ending` applies only if `first + count == block->count`.
 */
struct trail_step {
	enum trail_step_kind kind; /**< selects the members that apply */
	struct trail_position
		position; /**< of the run's first instruction, the event or the edge */
	uint64_t address; /**< RUN: of its first instruction */
	uint32_t count;	  /**< RUN: how many instructions; at least 1 */
	uint32_t first;	  /**< RUN: its first instruction's index in the block */
	const struct trail_block *block; /**< RUN */
	uint32_t space;			 /**< RUN: the address space, from 1 */
	uint32_t block_number;		 /**< RUN: with `space`, identifies the block */
	const struct trail_event *event; /**< EVENT and GAP */
};

/** Makes a cursor that stands at `at`, BEFORE the events there. Fails with TRAIL_ERROR_RANGE if
 * that is outside the stream. Damage is reported only by the move that meets it.
 */
struct trail_error *trail_cursor_create(const struct trail *trail, struct trail_position at,
					struct trail_cursor **out);

/** Makes a cursor that stands at the stream's very end, after all its events. */
struct trail_error *trail_cursor_create_at_end(const struct trail *trail, uint32_t stream,
					       struct trail_cursor **out);

/** Accepts NULL. */
void trail_cursor_destroy(struct trail_cursor *cursor);

/** Moves to `at`, in any stream. Fails with TRAIL_ERROR_RANGE, and then stays where it was. */
struct trail_error *trail_cursor_seek(struct trail_cursor *cursor, struct trail_position at,
				      enum trail_side side);

/** Where the cursor stands. */
struct trail_position trail_cursor_position(const struct trail_cursor *cursor);

/** Moves forwards. `*out`, with its block or event, is borrowed until the cursor next moves. On a
 * damaged chunk, fails with TRAIL_ERROR_CORRUPT and stays before it: see trail_cursor_skip().
 */
struct trail_error *trail_cursor_next(struct trail_cursor *cursor, const struct trail_step **out);

/** Moves backwards; otherwise like trail_cursor_next(). */
struct trail_error *trail_cursor_prev(struct trail_cursor *cursor, const struct trail_step **out);

/** After a move failed with TRAIL_ERROR_CORRUPT, gives up on the damaged chunk, so that moves in
 * the same direction go on with all that is intact. Returns a TRAIL_STEP_GAP that stands for the
 * loss, or NULL if the last move did not fail that way.
 */
const struct trail_step *trail_cursor_skip(struct trail_cursor *cursor);

/** Walks only a stream's events, and decodes no flow. It gives the gaps too, but for most of
 * those with a `passage`, which are stored in the flow.
 */
struct trail_events;

/** Makes an iterator that stands at `at`. Fails with TRAIL_ERROR_RANGE. */
struct trail_error *trail_events_create(const struct trail *trail, struct trail_position at,
					enum trail_side side, struct trail_events **out);

/** Accepts NULL. */
void trail_events_destroy(struct trail_events *events);

/** Moves to `at`, in any stream. Fails with TRAIL_ERROR_RANGE, and then stays where it was. */
struct trail_error *trail_events_seek(struct trail_events *events, struct trail_position at,
				      enum trail_side side);

/** Moves forwards. `*out` is NULL at the edge, and is borrowed until the iterator next moves. On a
 * damaged chunk, fails with TRAIL_ERROR_CORRUPT and stays where it was.
 */
struct trail_error *trail_events_next(struct trail_events *events, const struct trail_event **out);

/** Moves backwards; otherwise like trail_events_next(). */
struct trail_error *trail_events_prev(struct trail_events *events, const struct trail_event **out);

/** After a move failed with TRAIL_ERROR_CORRUPT, moves past the damaged chunk in the same
 * direction. Returns false if the last move did not fail that way.
 */
bool trail_events_skip(struct trail_events *events);

#ifdef __cplusplus
}
#endif

#endif
