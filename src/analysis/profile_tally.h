/* What the kinds of profile share. */
#ifndef ANALYSIS_PROFILE_TALLY_H
#define ANALYSIS_PROFILE_TALLY_H

#include "analysis/profile.h"
#include "analysis/stack_pass.h"

/* A stretch of instructions is added by subtracting the position where it starts, and later adding
 * the one where it ends. The sums wrap, and are right again whenever no stretch is open. */
struct tally {
	uint64_t self;
	uint64_t total;
	uint64_t calls;
	uint64_t live; /* frames on the current stack; only the outermost counts towards `total` */
};

static inline void tally_open(struct tally *tally, uint64_t position)
{
	tally->total -= position & -(uint64_t)(tally->live++ == 0);
}

static inline void tally_close(struct tally *tally, uint64_t position)
{
	tally->total += position & -(uint64_t)(--tally->live == 0);
}

/* The instructions from here on are those of `to`. */
static inline void tally_hand_over(struct tally *from, struct tally *to, uint64_t position)
{
	from->self += position;
	to->self -= position;
}

/* `outer` is that of the frame under the fold. */
static inline void tally_add_fold(struct tally *tally, struct tally *outer,
				  const struct fold_count *count)
{
	outer->self -= count->self;
	tally->self += count->self;
	tally->total += tally->live ? 0 : count->total;
	tally->calls += count->calls;
}

static inline bool change_starts_frame(enum stack_change change)
{
	return change == STACK_ENTER || change == STACK_RESUME;
}

/* The first member of each profiler, whose address is its observer's context. */
struct profiler {
	struct stacks *stacks;
	const struct profile_request *request;
	struct trail_error *error; /* the first that a hook met */
};

/* Takes the error. */
void profiler_fail(struct profiler *profiler, struct trail_error *error);

/* Fills in the client's context and its handling of damage. */
struct trail_error *profiler_run(struct profiler *profiler, struct pass_client client);

bool profiler_wants(const struct profiler *profiler, const struct symbol_function *function);

/* Each sets `rows`, `count` and `instructions`. */
struct trail_error *profile_functions(struct profiler profiler, struct profile *out);
struct trail_error *profile_lines(struct profiler profiler, struct profile *out);
struct trail_error *profile_modules(struct profiler profiler, struct profile *out);

#endif
