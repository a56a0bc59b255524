/* A frame's ticket is its invocation's number, or 0 if it is not a call within the selection. Its
 * clock is the position that it would have started at had it never been suspended; and while it is
 * suspended, the instructions that it has taken so far. */
#include <string.h>

#include "analysis/profile_tally.h"
#include "analysis/stack_turns.h"
#include "base/array.h"
#include "base/cleanup.h"

struct function_counts {
	struct tally tally;
	uint64_t notable; /* an invocation shorter than this changes nothing below */
	struct invocation slowest;
	struct distribution *distribution;
};

struct function_profiler {
	struct profiler base;
	struct function_counts *counts; /* by id */
	size_t capacity;
	size_t matches;
};

static bool make_room(struct function_profiler *profiler, size_t needed)
{
	size_t known = profiler->capacity;
	if (needed <= known)
		return true;
	if (!ARRAY_RESERVE(profiler->counts, profiler->capacity, needed))
		return false;
	memset(profiler->counts + known, 0,
	       (profiler->capacity - known) * sizeof(*profiler->counts));
	return true;
}

static struct trail_error *prepare(void *context, const struct scan_job *job)
{
	(void)job;
	struct function_profiler *profiler = context;
	if (!make_room(profiler, symbols_function_count(profiler->base.stacks->symbols)))
		return error_no_memory();
	return TAKE(profiler->base.error);
}

static bool is_sampled(const void *context, uint32_t id)
{
	const struct profiler *profiler = context;
	return profiler->request->pattern &&
	       profiler_wants(profiler, symbols_function_by_id(profiler->stacks->symbols, id));
}

static void start_distribution(struct function_profiler *profiler, uint32_t id)
{
	const char *pattern = profiler->base.request->pattern;
	if (!is_sampled(profiler, id))
		return;
	if (++profiler->matches > PROFILE_MATCHES_MAX)
		profiler_fail(&profiler->base,
			      error_new(TRAIL_ERROR_ARGUMENT,
					"more than %d functions match '%s'; use a narrower pattern",
					PROFILE_MATCHES_MAX, pattern));
	else if (!(profiler->counts[id].distribution = distribution_create()))
		profiler_fail(&profiler->base, error_no_memory());
}

static void add_sample(struct function_profiler *profiler, uint32_t id, uint64_t instructions)
{
	struct distribution *distribution = profiler->counts[id].distribution;
	if (distribution && !distribution_add(distribution, instructions))
		profiler_fail(&profiler->base, error_no_memory());
}

static void offer_slowest(struct function_profiler *profiler, uint32_t id,
			  struct invocation invocation)
{
	struct function_counts *counts = &profiler->counts[id];
	if (!counts->slowest.number)
		start_distribution(profiler, id);
	if (!counts->slowest.number || invocation.instructions > counts->slowest.instructions)
		counts->slowest = invocation;
	if (!counts->distribution)
		counts->notable = counts->slowest.instructions + 1;
}

static __attribute__((noinline)) void note_invocation(struct function_profiler *profiler,
						      const struct frame *frame,
						      uint64_t instructions, bool finished)
{
	if (!frame->ticket)
		return;
	struct trail_position start = {profiler->base.stacks->tracker.stream, frame->entered};
	offer_slowest(profiler, frame->function,
		      (struct invocation){start, frame->ticket, instructions, finished});
	add_sample(profiler, frame->function, instructions);
}

static inline void start_frame(struct function_counts *counts, const struct frame *frame,
			       uint64_t position)
{
	tally_hand_over(&counts[frame[-1].function].tally, &counts[frame->function].tally,
			position);
	tally_open(&counts[frame->function].tally, position);
}

static inline void stop_frame(struct function_counts *counts, const struct frame *frame,
			      uint64_t position)
{
	tally_hand_over(&counts[frame->function].tally, &counts[frame[-1].function].tally,
			position);
	tally_close(&counts[frame->function].tally, position);
}

static inline __attribute__((always_inline)) void entered(void *context, struct frame *frame,
							  uint64_t position)
{
	struct function_counts *counts = ((struct function_profiler *)context)->counts;
	start_frame(counts, frame, position);
	frame->ticket = ++counts[frame->function].tally.calls;
	frame->clock = position;
}

static inline __attribute__((always_inline)) void left(void *context, struct frame *frame,
						       uint64_t position)
{
	struct function_counts *counts = ((struct function_profiler *)context)->counts;
	stop_frame(counts, frame, position);
	if (__builtin_expect(position - frame->clock >= counts[frame->function].notable, 0))
		note_invocation(context, frame, position - frame->clock, true);
}

static void change(void *context, enum stack_change change, struct frame *frame, size_t depth,
		   uint64_t position)
{
	(void)depth;
	struct function_profiler *profiler = context;
	if (!make_room(profiler, (size_t)frame->function + 1)) {
		profiler_fail(&profiler->base, error_no_memory());
		frame->function = 0;
	}

	if (change == STACK_LEAVE || change == STACK_UNWIND) {
		left(context, frame, position);
	} else if (change == STACK_ENTER && !(frame->flags & STACK_INFERRED)) {
		entered(context, frame, position);
	} else {
		if (change == STACK_SUSPEND)
			stop_frame(profiler->counts, frame, position);
		else
			start_frame(profiler->counts, frame, position);
		frame->clock = position - frame->clock;
	}
}

static void abandon(void *context, struct frame *frame)
{
	note_invocation(context, frame, frame->clock, false);
}

static void take_turns(void *context, struct tracker *tracker, const struct scan *scan,
		       struct span turns)
{
	tracker_take_turns(tracker, scan, turns, entered, left, context);
}

static void take_fold(void *context, const struct scan *scan, const struct fold *fold,
		      struct frame *below, uint64_t position)
{
	struct function_profiler *profiler = context;
	struct function_counts *counts = profiler->counts;
	const struct tracker *tracker = &profiler->base.stacks->tracker;
	for (struct frame *frame = below + 1; frame <= tracker_top(tracker); frame++) {
		frame->ticket += frame->ticket ? counts[frame->function].tally.calls : 0;
		frame->clock = frame->entered;
	}

	for (uint32_t i = fold->counts.first; i < fold->counts.end; i++) {
		const struct fold_count *count = &scan->folds.counts[i];
		const struct fold_invocation *slowest = &count->slowest;
		struct tally *tally = &counts[count->function].tally;
		if (slowest->number && slowest->instructions >= counts[count->function].notable)
			offer_slowest(
				profiler, count->function,
				(struct invocation){{tracker->stream, scan->base + slowest->offset},
						    tally->calls + slowest->number,
						    slowest->instructions,
						    true});
		tally_add_fold(tally, &counts[below->function].tally, count);
	}
	for (uint32_t i = fold->samples.first; i < fold->samples.end; i++)
		add_sample(profiler, scan->folds.samples[i].function,
			   scan->folds.samples[i].instructions);

	for (struct frame *frame = below + 1; frame <= tracker_top(tracker); frame++)
		start_frame(counts, frame, position);
}

/* The blank frame under each stack has id 0, and gathers the time between stacks. */
static struct trail_error *gather_rows(struct function_profiler *profiler, struct profile *out)
{
	out->rows = calloc(profiler->capacity + 1, sizeof(*out->rows));
	if (!out->rows)
		return error_no_memory();
	if (profiler->capacity && profiler->counts[0].tally.total)
		return error_no_memory(); /* the symbols ran out, and lumped functions together */

	for (uint32_t id = 1; id < profiler->capacity; id++) {
		struct function_counts *counts = &profiler->counts[id];
		const struct tally *tally = &counts->tally;
		if (!tally->total && !tally->calls)
			continue;
		out->instructions += tally->self;
		const struct symbol_function *function =
			symbols_function_by_id(profiler->base.stacks->symbols, id);
		if (profiler_wants(&profiler->base, function))
			out->rows[out->count++] = (struct profile_row){
				.name = function->name,
				.module = function->module,
				.function = function,
				.calls = tally->calls,
				.self = tally->self,
				.total = tally->total,
				.slowest = counts->slowest,
				.distribution = TAKE(counts->distribution),
			};
	}
	return NULL;
}

struct trail_error *profile_functions(struct profiler base, struct profile *out)
{
	struct function_profiler profiler = {.base = base};
	struct pass_client client = {.observer = {.change = change, .abandon = abandon},
				     .prepare = prepare,
				     .take_turns = take_turns,
				     .take_fold = take_fold,
				     .folding = {FOLD_FUNCTIONS, is_sampled, &profiler}};
	struct trail_error *err = profiler_run(&profiler.base, client);
	if (!err)
		err = gather_rows(&profiler, out);
	for (size_t id = 0; id < profiler.capacity; id++)
		distribution_destroy(profiler.counts[id].distribution);
	free(profiler.counts);
	return err;
}
