/* A debugger's breakpoints, tracepoints and watched ranges, in a live program or a replay.
 *
 * Each breakpoint and tracepoint starts a block, which leaves by EXIT_PROBE before it logs or does
 * anything. An instruction that may touch a range leaves by EXIT_WATCH, from inside its block. A
 * partial block has neither, except that a replay's keeps its EXIT_WATCH. */
#ifndef POINTS_POINTS_H
#define POINTS_POINTS_H

#include "agent/collect.h"
#include "engine/point_table.h"
#include "engine/runtime/cache.h"

/* These three need the lock, and the caller outside the cache. They forget only the code that the
 * change affects, but that is all of it for ranges. */

/* Copies the table, which may be NULL. Its ranges have no effect until they are filtered. */
void points_set(const struct point_table *given);
void points_filter_ranges(bool filters);

/* Borrows the experiment, which may be NULL. Call it again when its `generation` has changed. */
void points_set_experiment(struct agent_experiment *given);

/* For the cache, under the lock. */
void points_shape_block(struct block_source *source);

const struct point_table *points_table(void);

/* The rest read the thread's context, whose pc must be set, and the vector registers. */

/* Whether a breakpoint is there, and its condition holds. */
bool points_should_stop(struct thread *thread);

/* Collects what is due before the instruction there: any step that `stepping` owes, and the
 * tracepoints. While its `count` is not 0, call this before each instruction. */
void points_collect(struct thread *thread, const struct agent_place *place,
		    struct agent_stepping *stepping);

/* After EXIT_WATCH, before the pc is set: false if the instruction surely touches no range.
 * isa_accesses() can tell for certain. Its block has logged it, and those up to the next branch:
 * to stop before it, give log_correct_run() the exit's `detail % WATCHED_INSNS_MAX`. */
bool points_may_touch(const struct context *context, const struct exit *exit);

#endif
