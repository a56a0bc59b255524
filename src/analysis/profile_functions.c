/* A frame's ticket is its invocation's number, or 0 if it is not a call within the selection. A
 * frame with a ticket has a timer, and its clock is that timer's index. */
#include <string.h>

#include "analysis/profile_tally.h"
#include "analysis/stack_turns.h"
#include "base/array.h"
#include "base/cleanup.h"

#define HOT static inline __attribute__((always_inline))

struct timer {
	/* The reading that its call would have started at had it never been suspended; and while it
	 * is suspended, what it has taken so far. */
	struct cost clock;
	uint32_t next_free;
	bool estimated;
};

struct function_counts {
	struct tally tally;
	/* An invocation that is below both changes none of the function's records. */
	uint64_t notable_instructions;
	uint64_t notable_time;
};

struct function_records {
	struct invocation slowest;
	struct invocation slowest_by_time;
	struct distribution *distribution;
	struct distribution *durations;
	bool durations_estimated;
};

struct function_profiler {
	struct profiler base;
	struct function_counts *counts; /* by id */
	struct function_records *records;
	size_t capacity;
	size_t matches;

	struct timer *timers; /* the first is a stand-in for when memory runs out */
	size_t timer_count;
	size_t timer_capacity;
	uint32_t free_timer;
};

static bool make_room(struct function_profiler *profiler, size_t needed)
{
	size_t known = profiler->capacity;
	size_t counts = known;
	size_t records = known;
	if (needed <= known)
		return true;
	if (!ARRAY_RESERVE(profiler->counts, counts, needed) ||
	    !ARRAY_RESERVE(profiler->records, records, counts))
		return false;
	memset(profiler->counts + known, 0, (counts - known) * sizeof(*profiler->counts));
	memset(profiler->records + known, 0, (counts - known) * sizeof(*profiler->records));
	profiler->capacity = counts;
	return true;
}

static struct trail_error *prepare(void *context, const struct scan_job *job)
{
	struct function_profiler *profiler = context;
	if (!make_room(profiler, symbols_function_count(profiler->base.stacks->symbols)))
		return error_no_memory();
	return profiler_prepare(context, job);
}

static __attribute__((noinline)) uint32_t add_timer(struct function_profiler *profiler)
{
	if (ARRAY_RESERVE(profiler->timers, profiler->timer_capacity, profiler->timer_count + 1))
		return (uint32_t)profiler->timer_count++;
	profiler_fail(&profiler->base, error_no_memory());
	return 0;
}

HOT void start_timer(struct function_profiler *profiler, struct frame *frame, struct cost start,
		     bool measured)
{
	uint32_t index = profiler->free_timer;
	if (index)
		profiler->free_timer = profiler->timers[index].next_free;
	else
		index = add_timer(profiler);
	profiler->timers[index].clock = start;
	profiler->timers[index].estimated = !measured;
	frame->clock = index;
}

HOT void free_timer(struct function_profiler *profiler, const struct frame *frame)
{
	profiler->timers[frame->clock].next_free = profiler->free_timer;
	profiler->free_timer = (uint32_t)frame->clock;
}

/* From running to suspended, or back. */
HOT const struct timer *toggle_timer(struct function_profiler *profiler, const struct frame *frame)
{
	struct timer *timer = &profiler->timers[frame->clock];
	timer->clock = cost_minus(profiler->base.watch.now, timer->clock);
	timer->estimated |= !profiler->base.watch.measured;
	return timer;
}

static bool is_sampled(const void *context, uint32_t id)
{
	const struct profiler *profiler = context;
	return profiler->request->pattern &&
	       profiler_wants(profiler, symbols_function_by_id(profiler->stacks->symbols, id));
}

static void start_distributions(struct function_profiler *profiler, uint32_t id)
{
	const char *pattern = profiler->base.request->pattern;
	struct function_records *records = &profiler->records[id];
	if (!is_sampled(profiler, id))
		return;
	if (++profiler->matches > PROFILE_MATCHES_MAX)
		profiler_fail(&profiler->base,
			      error_new(TRAIL_ERROR_ARGUMENT,
					"more than %d functions match '%s'; use a narrower pattern",
					PROFILE_MATCHES_MAX, pattern));
	else if (!(records->durations = distribution_create()) ||
		 !(records->distribution = distribution_create()))
		profiler_fail(&profiler->base, error_no_memory());
}

static void add_sample(struct function_profiler *profiler, uint32_t id, uint64_t instructions,
		       struct duration duration)
{
	struct function_records *records = &profiler->records[id];
	records->durations_estimated |= duration.estimated;
	if (records->distribution && (!distribution_add(records->distribution, instructions) ||
				      !distribution_add(records->durations, duration.time)))
		profiler_fail(&profiler->base, error_no_memory());
}

static void offer_slowest(struct function_profiler *profiler, uint32_t id,
			  const struct invocation *invocation)
{
	struct function_records *records = &profiler->records[id];
	bool first = !records->slowest.number;
	if (first)
		start_distributions(profiler, id);
	if (first || invocation->instructions > records->slowest.instructions)
		records->slowest = *invocation;
	if (first || invocation->duration.time > records->slowest_by_time.duration.time)
		records->slowest_by_time = *invocation;
	if (!records->distribution) {
		profiler->counts[id].notable_instructions = records->slowest.instructions + 1;
		profiler->counts[id].notable_time = records->slowest_by_time.duration.time + 1;
	}
}

HOT bool is_notable(const struct function_counts *counts, struct cost cost)
{
	return cost.instructions >= counts->notable_instructions ||
	       cost.time >= counts->notable_time;
}

static __attribute__((noinline)) void note_invocation(struct function_profiler *profiler,
						      const struct frame *frame, bool finished)
{
	const struct timer *timer = &profiler->timers[frame->clock];
	struct invocation invocation = {
		.position = {profiler->base.stacks->tracker.stream, frame->entered},
		.number = frame->ticket,
		.instructions = timer->clock.instructions,
		.finished = finished,
		.duration = duration_of(timer->clock, timer->estimated),
	};
	offer_slowest(profiler, frame->function, &invocation);
	add_sample(profiler, frame->function, invocation.instructions, invocation.duration);
}

HOT void start_frame(struct function_profiler *profiler, const struct frame *frame)
{
	struct tally *own = &profiler->counts[frame->function].tally;
	tally_hand_over(&profiler->counts[frame[-1].function].tally, own, &profiler->base.watch);
	tally_open(own, &profiler->base.watch);
}

HOT void stop_frame(struct function_profiler *profiler, const struct frame *frame)
{
	struct tally *own = &profiler->counts[frame->function].tally;
	tally_hand_over(own, &profiler->counts[frame[-1].function].tally, &profiler->base.watch);
	tally_close(own, &profiler->base.watch);
}

HOT void entered(void *context, struct frame *frame, uint64_t position)
{
	struct function_profiler *profiler = context;
	struct stopwatch *watch = &profiler->base.watch;
	stopwatch_move(watch, position);
	start_frame(profiler, frame);
	frame->ticket = ++profiler->counts[frame->function].tally.calls;
	start_timer(profiler, frame, watch->now, watch->measured);
}

HOT void left(void *context, struct frame *frame, uint64_t position)
{
	struct function_profiler *profiler = context;
	stopwatch_move(&profiler->base.watch, position);
	stop_frame(profiler, frame);
	if (!frame->ticket)
		return;
	const struct timer *timer = toggle_timer(profiler, frame);
	if (__builtin_expect(is_notable(&profiler->counts[frame->function], timer->clock), 0))
		note_invocation(profiler, frame, true);
	free_timer(profiler, frame);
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

	stopwatch_move_for(&profiler->base.watch, change, frame->flags, frame->entered, position);
	if (change == STACK_LEAVE || change == STACK_UNWIND) {
		left(context, frame, position);
	} else if (change == STACK_ENTER && !(frame->flags & STACK_INFERRED)) {
		entered(context, frame, position);
	} else {
		if (change == STACK_SUSPEND)
			stop_frame(profiler, frame);
		else
			start_frame(profiler, frame);
		if (frame->ticket)
			toggle_timer(profiler, frame);
	}
}

static void abandon(void *context, struct frame *frame)
{
	if (!frame->ticket)
		return;
	note_invocation(context, frame, false);
	free_timer(context, frame);
	frame->ticket = 0;
}

static void take_turns(void *context, struct tracker *tracker, const struct scan *scan,
		       struct span turns)
{
	tracker_take_turns(tracker, scan, turns, entered, left, context);
}

static void add_fold_count(struct function_profiler *profiler, const struct scan *scan,
			   const struct fold_count *count, const struct frame *below)
{
	const struct stopwatch *watch = &profiler->base.watch;
	struct function_counts *counts = &profiler->counts[count->function];
	const struct fold_invocation *slowest = &count->slowest;
	struct cost cost = stopwatch_estimate(watch, slowest->instructions);
	if (slowest->number && is_notable(counts, cost))
		offer_slowest(profiler, count->function,
			      &(struct invocation){{watch->stream, scan->base + slowest->offset},
						   counts->tally.calls + slowest->number,
						   slowest->instructions,
						   true,
						   duration_of(cost, true)});
	tally_add_fold(&counts->tally, &profiler->counts[below->function].tally, count, watch);
}

static void take_fold(void *context, const struct scan *scan, const struct fold *fold,
		      struct frame *below, uint64_t position)
{
	struct function_profiler *profiler = context;
	struct stopwatch *watch = &profiler->base.watch;
	const struct frame *top = tracker_top(&profiler->base.stacks->tracker);
	for (struct frame *frame = below + 1; frame <= top; frame++) {
		if (!frame->ticket)
			continue;
		frame->ticket += profiler->counts[frame->function].tally.calls;
		stopwatch_move(watch, frame->entered);
		start_timer(profiler, frame, watch->now, false);
	}

	stopwatch_move(watch, position);
	for (uint32_t i = fold->counts.first; i < fold->counts.end; i++)
		add_fold_count(profiler, scan, &scan->folds.counts[i], below);
	for (uint32_t i = fold->samples.first; i < fold->samples.end; i++) {
		const struct fold_sample *sample = &scan->folds.samples[i];
		add_sample(profiler, sample->function, sample->instructions,
			   duration_of(stopwatch_estimate(watch, sample->instructions), true));
	}
	for (struct frame *frame = below + 1; frame <= top; frame++)
		start_frame(profiler, frame);
}

/* The blank frame under each stack has id 0, and gathers what lies between stacks. */
static struct trail_error *gather_rows(struct function_profiler *profiler, struct profile *out)
{
	out->rows = calloc(profiler->capacity + 1, sizeof(*out->rows));
	if (!out->rows)
		return error_no_memory();
	if (profiler->capacity && profiler->counts[0].tally.total.instructions)
		return error_no_memory(); /* the symbols ran out, and lumped functions together */

	for (uint32_t id = 1; id < profiler->capacity; id++) {
		const struct tally *tally = &profiler->counts[id].tally;
		struct function_records *records = &profiler->records[id];
		if (!tally->total.instructions && !tally->calls)
			continue;
		const struct symbol_function *function =
			symbols_function_by_id(profiler->base.stacks->symbols, id);
		struct profile_row row = {
			.name = function->name,
			.module = function->module,
			.function = function,
			.slowest = records->slowest,
			.slowest_by_time = records->slowest_by_time,
			.durations_estimated = records->durations_estimated,
		};
		tally_report(tally, out, &row);
		if (!profiler_wants(&profiler->base, function))
			continue;
		row.distribution = TAKE(records->distribution);
		row.durations = TAKE(records->durations);
		out->rows[out->count++] = row;
	}
	return NULL;
}

struct trail_error *profile_functions(struct profiler base, struct profile *out)
{
	struct function_profiler profiler = {.base = base,
					     .timers = calloc(1, sizeof(struct timer)),
					     .timer_count = 1,
					     .timer_capacity = 1};
	struct pass_client client = {
		.observer = {.change = change, .abandon = abandon},
		.prepare = prepare,
		.take_turns = take_turns,
		.take_fold = take_fold,
		.folding = {profiler_can_fold(&base) ? FOLD_FUNCTIONS : FOLD_NOTHING, is_sampled,
			    &profiler},
	};
	struct trail_error *err =
		profiler.timers ? profiler_run(&profiler.base, client) : error_no_memory();
	if (!err)
		err = gather_rows(&profiler, out);
	for (size_t id = 0; id < profiler.capacity; id++) {
		distribution_destroy(profiler.records[id].distribution);
		distribution_destroy(profiler.records[id].durations);
	}
	free(profiler.counts);
	free(profiler.records);
	free(profiler.timers);
	return err;
}
