#include "export/timeline.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "export/stack_watch.h"
#include "export/sum.h"
#include "isa/linux.h"
#include "trail/threads.h"

#define HOT static inline __attribute__((always_inline))

/* Even at a call for every few instructions, and with long names, fewer are not enormous. */
#define INSTRUCTIONS_WORTH_MEASURING 4000000u

struct open_call {
	uint64_t position;
	uint64_t time;
	uint32_t function;
};

struct timeline {
	struct stack_watch watch;
	const struct timeline_writer *writer;
	struct trail_error *error;
	struct stopwatch stopwatch; /* with no clock, an instruction takes a nanosecond */

	struct timeline_thread thread;
	struct selection_range range;
	uint64_t time; /* of the latest item */
	struct trail_events *events;
	const struct trail_event *event; /* the next in the range, or NULL */
	char syscall[32];		 /* the name of the one that is open, or empty */

	/* A call is written once it has run long enough, or an event falls in it. */
	struct open_call *calls;
	size_t depth, written, capacity;
};

static void fail(void *context, struct trail_error *error)
{
	struct timeline *timeline = context;
	const struct export_job *job = timeline->watch.job;
	if (trail_error_code(error) == TRAIL_ERROR_CORRUPT)
		job->damage(job->context, error);
	else if (timeline->error)
		trail_error_destroy(error);
	else
		timeline->error = error;
}

/* Viewers can't tell how items of one moment nest. */
static void put(struct timeline *timeline, struct timeline_item item)
{
	timeline->time = item.time = item.time > timeline->time ? item.time : timeline->time + 1;
	item.thread = &timeline->thread;
	if (item.position.stream)
		item.position = trail_position_on_cpu(timeline->watch.job->trail, item.position);
	timeline->writer->item(timeline->writer->context, &item);
}

static void put_call(struct timeline *timeline, enum timeline_phase phase, uint64_t time,
		     const struct open_call *call)
{
	const char *name =
		symbols_function_by_id(timeline->watch.job->symbols, call->function)->name;
	struct trail_position position = {phase == TIMELINE_BEGIN ? timeline->range.stream : 0,
					  call->position};
	put(timeline,
	    (struct timeline_item){phase, NULL, time, name, call->function + 1, position, NULL});
}

static void begin_calls(struct timeline *timeline)
{
	for (; timeline->written < timeline->depth; timeline->written++) {
		const struct open_call *call = &timeline->calls[timeline->written];
		put_call(timeline, TIMELINE_BEGIN, call->time, call);
	}
}

static void end_syscall(struct timeline *timeline, uint64_t time, const char *result)
{
	if (*timeline->syscall)
		put(timeline, (struct timeline_item){TIMELINE_END, NULL, time, timeline->syscall,
						     .detail = result});
	*timeline->syscall = '\0';
}

/* False for an event that is not shown. */
static bool name_event(const struct trail_event *event, char *name, size_t size)
{
	static const char *const plain[] = {
		[TRAIL_EVENT_EXEC] = "exec",
		[TRAIL_EVENT_EXIT] = "exit",
		[TRAIL_EVENT_GAP] = "gap",
		[TRAIL_EVENT_MARK] = "mark",
		[TRAIL_EVENT_EXCEPTION] = "exception",
	};
	if (event->kind == TRAIL_EVENT_SYSCALL) {
		const struct syscall_info *info =
			linux_syscall_to_print(event->syscall.isa, event->syscall.number);
		return info ? snprintf(name, size, "sys_%s", info->name)
			    : snprintf(name, size, "sys_%" PRIu32, event->syscall.number);
	}
	if (event->kind == TRAIL_EVENT_SIGNAL) {
		const char *known = linux_signal_name(event->signal.number);
		return known ? snprintf(name, size, "%s", known)
			     : snprintf(name, size, "signal %" PRId32, event->signal.number);
	}
	if (event->kind >= ARRAY_LENGTH(plain) || !plain[event->kind] ||
	    (event->kind == TRAIL_EVENT_GAP && event->gap.passage))
		return false;
	return snprintf(name, size, "%s", plain[event->kind]);
}

static uint64_t time_of(const struct timeline *timeline, const struct trail_event *event)
{
	return timeline->stopwatch.clock ? event->time : event->position.index;
}

static void put_event(struct timeline *timeline, const struct trail_event *event)
{
	uint64_t time = time_of(timeline, event);
	char text[sizeof(timeline->syscall)];
	if (event->kind == TRAIL_EVENT_SYSCALL_RESULT) {
		const char *failure = linux_result_error(event->syscall.result);
		snprintf(text, sizeof(text), "%" PRId64, event->syscall.result);
		end_syscall(timeline, time, failure ? failure : text);
	} else if (name_event(event, text, sizeof(text))) {
		bool lasts = event->kind == TRAIL_EVENT_SYSCALL;
		end_syscall(timeline, time, NULL);
		begin_calls(timeline);
		put(timeline, (struct timeline_item){lasts ? TIMELINE_BEGIN : TIMELINE_INSTANT,
						     NULL, time, text, 0, event->position,
						     *event->text ? event->text : NULL});
		if (lasts)
			memcpy(timeline->syscall, text, sizeof(text));
	}
}

static void find_event(struct timeline *timeline)
{
	struct trail_error *err;
	while ((err = trail_events_next(timeline->events, &timeline->event))) {
		fail(timeline, err);
		timeline->event = NULL;
		if (timeline->error || !trail_events_skip(timeline->events))
			return;
	}
	struct selection_range range = timeline->range;
	if (timeline->event && timeline->event->position.index >= range.to &&
	    range.to < trail_stream_find(timeline->watch.job->trail, range.stream)->end)
		timeline->event = NULL;
}

static __attribute__((noinline)) void put_events_up_to(struct timeline *timeline, uint64_t position)
{
	for (; timeline->event && timeline->event->position.index <= position; find_event(timeline))
		put_event(timeline, timeline->event);
	end_syscall(timeline, 0, NULL);
}

HOT void take_change(struct timeline *timeline, enum stack_change change, const struct frame *frame,
		     uint64_t position)
{
	/* The frames that are live where a range starts were there before its first events. */
	uint64_t due = position - (change == STACK_RESUME && position == timeline->range.from);
	if (timeline->event && timeline->event->position.index <= due)
		put_events_up_to(timeline, due);
	uint64_t time = position;
	if (timeline->stopwatch.clock) {
		stopwatch_move_for(&timeline->stopwatch, change, frame->flags, frame->entered,
				   position);
		time = timeline->stopwatch.now.time;
	}
	if (change_starts_frame(change)) {
		if (due < position && timeline->event && time_of(timeline, timeline->event) < time)
			time = time_of(timeline, timeline->event);
		if (ARRAY_RESERVE(timeline->calls, timeline->capacity, timeline->depth + 1))
			timeline->calls[timeline->depth++] =
				(struct open_call){position, time, frame->function};
		else
			fail(timeline, error_no_memory());
		return;
	}
	if (!timeline->depth)
		return;
	const struct open_call *call = &timeline->calls[timeline->depth - 1];
	if (position - call->position >= timeline->watch.job->shortest_call)
		begin_calls(timeline);
	if (timeline->written == timeline->depth--) {
		timeline->written--;
		put_call(timeline, TIMELINE_END, time, call);
	}
}

HOT void entered(void *context, struct frame *frame, uint64_t position)
{
	take_change(context, STACK_ENTER, frame, position);
}

HOT void left(void *context, struct frame *frame, uint64_t position)
{
	take_change(context, STACK_LEAVE, frame, position);
}

static void change(void *context, enum stack_change change, struct frame *frame, size_t depth,
		   uint64_t position)
{
	(void)depth;
	take_change(context, change, frame, position);
}

static void take_turns(void *context, struct tracker *tracker, const struct scan *scan,
		       struct span turns)
{
	tracker_take_turns(tracker, scan, turns, entered, left, context);
}

static struct trail_error *check(void *context, const struct scan_job *scan)
{
	(void)scan;
	const struct timeline *timeline = context;
	FILE *out = timeline->watch.job->out;
	if (timeline->error || (out && ferror(out)))
		return error_new(TRAIL_ERROR_CANCELLED, "the output failed");
	return NULL;
}

static struct trail_error *put_range(struct timeline *timeline, struct selection_range range)
{
	const struct trail *trail = timeline->watch.job->trail;
	const struct trail_stream *stream = trail_stream_find(trail, range.stream);
	if (range.stream != timeline->range.stream) {
		uint32_t tid = stream->tid ? stream->tid : stream->id;
		const char *program =
			*stream->program ? text_base_name(stream->program) : stream->name;
		timeline->thread = (struct timeline_thread){
			stream->id, stream->pid ? stream->pid : tid, tid, stream->name,
			stream->pid == stream->tid ? program : NULL};
		timeline->time = 0;
		timeline->writer->thread(timeline->writer->context, &timeline->thread);
	}
	timeline->range = range;
	stopwatch_start(&timeline->stopwatch, range.stream);
	struct trail_error *err =
		trail_events_create(trail, (struct trail_position){range.stream, range.from},
				    TRAIL_BEFORE_EVENTS, &timeline->events);
	if (err)
		return err;
	find_event(timeline);
	struct pass_client client = {
		.observer.change = change, .prepare = check, .take_turns = take_turns};
	err = stack_watch_run(&timeline->watch, &(struct selection){&range, 1}, client);
	if (!err)
		put_events_up_to(timeline, range.to);
	trail_events_destroy(timeline->events);
	return err;
}

static struct trail_error *put_threads(const struct export_job *job,
				       const struct timeline_writer *writer, bool with_times)
{
	if (export_is_sampled(job))
		return timeline_write_samples(job, writer);
	struct timeline timeline = {
		{.job = job}, writer, .stopwatch = {.fail = fail, .context = &timeline}};
	struct trail_error *err = NULL;
	if (with_times && (trail_info(job->trail)->parts & TRAIL_PART_TIME))
		err = trail_clock_create(job->trail, &timeline.stopwatch.clock);
	for (size_t i = 0; !err && i < job->threads->count; i++)
		err = put_range(&timeline, job->threads->ranges[i]);
	trail_clock_destroy(timeline.stopwatch.clock);
	stack_watch_release(&timeline.watch);
	free(timeline.calls);
	if (!timeline.error && !(job->out && ferror(job->out)))
		return err;
	trail_error_destroy(err);
	return timeline.error;
}

struct trail_error *timeline_write(struct export_job *job, const struct timeline_writer *writer)
{
	job->instructions = export_selected_length(job);
	return put_threads(job, writer, true);
}

struct gauge {
	uint64_t item_bytes;
	bool with_names;
	uint64_t total;
};

static void gauge_thread(void *context, const struct timeline_thread *thread)
{
	(void)context;
	(void)thread;
}

static void gauge_item(void *context, const struct timeline_item *item)
{
	struct gauge *gauge = context;
	gauge->total += gauge->item_bytes + (gauge->with_names ? strlen(item->name) : 0);
}

struct trail_error *timeline_measure(const struct export_job *job, uint64_t bytes, bool with_names,
				     uint64_t *out)
{
	struct gauge gauge = {bytes, with_names, 0};
	struct trail_error *err = NULL;
	if (export_is_sampled(job) || export_selected_length(job) > INSTRUCTIONS_WORTH_MEASURING)
		err = put_threads(job, &(struct timeline_writer){&gauge, gauge_thread, gauge_item},
				  false);
	if (!err)
		*out = gauge.total;
	return err;
}
