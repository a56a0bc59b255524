/* What the kinds of profile share. */
#ifndef ANALYSIS_PROFILE_TALLY_H
#define ANALYSIS_PROFILE_TALLY_H

#include "analysis/profile.h"
#include "analysis/stack_pass.h"

/* A stretch is added by subtracting the reading where it starts, and later adding the one where it
 * ends. The sums wrap, and are right again whenever no stretch is open. */
struct tally {
	struct cost self;
	struct cost total;
	uint64_t calls;
	uint32_t live; /* frames on the current stack; only the outermost counts towards `total` */
	bool self_estimated;
	bool total_estimated;
};

static inline void tally_open(struct tally *tally, const struct stopwatch *watch)
{
	if (tally->live++ == 0) {
		tally->total = cost_minus(tally->total, watch->now);
		tally->total_estimated |= !watch->measured;
	}
}

static inline void tally_close(struct tally *tally, const struct stopwatch *watch)
{
	if (--tally->live == 0) {
		tally->total = cost_plus(tally->total, watch->now);
		tally->total_estimated |= !watch->measured;
	}
}

/* What runs from here on belongs to `to`. */
static inline void tally_hand_over(struct tally *from, struct tally *to,
				   const struct stopwatch *watch)
{
	from->self = cost_plus(from->self, watch->now);
	to->self = cost_minus(to->self, watch->now);
	from->self_estimated |= !watch->measured;
	to->self_estimated |= !watch->measured;
}

/* `outer` is that of the frame under the fold. The stopwatch stands at the fold's last turn. */
static inline void tally_add_fold(struct tally *tally, struct tally *outer,
				  const struct fold_count *count, const struct stopwatch *watch)
{
	struct cost self = stopwatch_estimate(watch, count->self);
	outer->self = cost_minus(outer->self, self);
	tally->self = cost_plus(tally->self, self);
	if (!tally->live)
		tally->total = cost_plus(tally->total, stopwatch_estimate(watch, count->total));
	tally->calls += count->calls;
	outer->self_estimated = tally->self_estimated = tally->total_estimated = true;
}

/* Adds it to the profile's sums, and sets the row's figures. */
void tally_report(const struct tally *tally, struct profile *profile, struct profile_row *row);

static inline bool change_starts_frame(enum stack_change change)
{
	return change == STACK_ENTER || change == STACK_RESUME;
}

/* The first member of each profiler, whose address is its observer's context. */
struct profiler {
	struct stacks *stacks;
	const struct profile_request *request;
	struct trail_error *error; /* the first that a hook met */
	struct stopwatch watch;
};

/* Takes the error. */
void profiler_fail(struct profiler *profiler, struct trail_error *error);

/* Fills in the client's context and its handling of damage. */
struct trail_error *profiler_run(struct profiler *profiler, struct pass_client client);

/* A client's `prepare` must be this, or call it. */
struct trail_error *profiler_prepare(void *context, const struct scan_job *job);

/* A fold is timed as a whole, at one pace. That will not do where times were measured. */
bool profiler_can_fold(const struct profiler *profiler);

bool profiler_wants(const struct profiler *profiler, const struct symbol_function *function);

/* Each sets `rows`, `count` and the sums. */
struct trail_error *profile_functions(struct profiler base, struct profile *out);
struct trail_error *profile_lines(struct profiler base, struct profile *out);
struct trail_error *profile_modules(struct profiler base, struct profile *out);

#endif
