/* Resuming a replay. Every step or continuation is a journey along the image's clock, to a limit or
 * to the first signal, breakpoint or watchpoint on the way.
 *
 * History has one order, so a thread can't really move alone. When GDB asks for that, as it does to
 * step over a breakpoint, the others move too but may not stop. Their stops are looked for again
 * when GDB next lets all threads run. */
#include <inttypes.h>

#include "base/array.h"
#include "gdb/replay_inside.h"
#include "gdb/stop_points.h"
#include "replay/search.h"
#include "trail/search.h"

#define RANGE_STEP_MAX ((uint64_t)20000000)

struct journey {
	struct replay_target *target;
	const struct resumption *how;
	struct instant from;
	struct instant limit;
	uint32_t stream;	 /* of the thread that GDB resumed */
	uint32_t ignored_stream; /* whose stops were already dealt with */
	bool stops_at_start;	 /* for a breakpoint there */
};

static bool may_stop(const struct journey *journey, uint32_t stream)
{
	return stream != journey->ignored_stream &&
	       (!journey->how->is_alone || stream == journey->stream);
}

static bool stops_for(const struct journey *journey, const struct chronicle_event *event)
{
	const struct resumption *how = journey->how;
	unsigned number = (unsigned)event->number;
	if (!may_stop(journey, event->position.stream))
		return false;
	if (event->kind != TRAIL_EVENT_SIGNAL)
		return how->points->catches_syscalls && number < TARGET_SYSCALLS_MAX &&
		       how->points->syscalls[number];
	/* GDB steps over a handler itself, but only forwards. */
	return (how->steps && !how->backwards && event->position.stream == journey->stream) ||
	       number - 1 >= 64 || !(how->points->passed_signals >> (number - 1) & 1);
}

static const struct chronicle_event *first_event(const struct journey *journey)
{
	const struct chronicle *chronicle = &journey->target->chronicle;
	const struct chronicle_event *events = chronicle->events;
	bool backwards = journey->how->backwards;
	size_t behind = COUNT_LEADING(
		chronicle->count, instant_compare(events[i].instant, journey->from) < !backwards);
	for (size_t i = backwards ? behind - 1 : behind; i < chronicle->count;
	     i = backwards ? i - 1 : i + 1) {
		if (instant_compare(events[i].instant, journey->limit) == (backwards ? -1 : 1))
			break;
		if (stops_for(journey, &events[i]))
			return &events[i];
	}
	return NULL;
}

static struct trail_error *arrive_at_event(struct replay_target *target,
					   const struct chronicle_event *event)
{
	struct replay_place place = replay_place_at(target->place.moment.image, event->position);
	place.moment.goal.on_arrival = event->kind == TRAIL_EVENT_SYSCALL;
	place.rank = event->instant.rank;
	place.event = event->position;
	enum stop_kind kind = event->kind == TRAIL_EVENT_SIGNAL	   ? STOP_SIGNAL
			      : event->kind == TRAIL_EVENT_SYSCALL ? STOP_SYSCALL
								   : STOP_SYSCALL_RETURN;
	return replay_target_arrive(target, place, event->position.stream,
				    (struct stop){kind, .number = event->number});
}

static const struct stop_point *breakpoint_at(const struct stop_points *points, uint64_t address)
{
	for (size_t i = 0; i < points->count; i++)
		if (!point_is_watch(&points->items[i]) && points->items[i].address == address)
			return &points->items[i];
	return NULL;
}

/* The one that the running thread is about to execute, or NULL. */
static struct trail_error *find_breakpoint_here(const struct journey *journey,
						const struct stop_point **out)
{
	struct trail_replay *replay = journey->target->replay;
	uint32_t stream = session_position(&replay->now).stream;
	const struct trail_registers *registers;
	*out = NULL;
	if (!stream || replay->now.schedule.has_ended)
		return NULL;
	struct trail_error *err = trail_replay_registers(replay, stream, &registers);
	if (!err)
		*out = breakpoint_at(journey->how->points, registers->general[TRAIL_RIP]);
	return err;
}

/* Stream 0 unless one strikes that thread before its next instruction. */
static struct trail_position signal_after(const struct chronicle *chronicle,
					  const struct search_stop *hit)
{
	const struct chronicle_event *events = chronicle->events;
	for (size_t i = COUNT_LEADING(chronicle->count, events[i].instant.clock < hit->clock);
	     i < chronicle->count && events[i].instant.clock == hit->clock; i++) {
		if (events[i].kind == TRAIL_EVENT_SIGNAL &&
		    events[i].position.stream == hit->stream)
			return events[i].position;
	}
	return (struct trail_position){0};
}

static struct trail_error *arrive_at_hit(const struct journey *journey,
					 const struct search_stop *hit)
{
	struct replay_target *target = journey->target;
	struct stop stop = {STOP_WATCHPOINT, .address = hit->address};
	struct instant instant = {hit->clock, RANK_AFTER_EVENTS};
	if (hit->result == SEARCH_BREAKPOINT) {
		const struct stop_point *point;
		struct trail_error *err = find_breakpoint_here(journey, &point);
		if (err)
			return err;
		stop = (struct stop){STOP_BREAKPOINT,
				     .point_kind = point ? point->kind : POINT_BREAK};
	} else {
		stop.point_kind = hit->range.access == RANGE_WRITE  ? POINT_WRITE
				  : hit->range.access == RANGE_READ ? POINT_READ
								    : POINT_ACCESS;
		instant.rank = journey->how->backwards ? RANK_AFTER_EVENTS : RANK_BEFORE_EVENTS;
	}
	struct replay_place place = replay_place_at_clock(target->place.moment.image, instant);
	if (instant.rank == RANK_BEFORE_EVENTS)
		place.event = signal_after(&target->chronicle, hit);
	return replay_target_arrive(target, place, hit->stream, stop);
}

/* GDB checks a breakpoint's condition again, so this need not. */
static struct trail_error *check_start(const struct journey *journey, struct search_stop *out)
{
	uint32_t stream = session_position(&journey->target->replay->now).stream;
	const struct stop_point *point = NULL;
	bool is_stepping = journey->how->steps && stream == journey->stream;
	struct trail_error *err = !is_stepping && may_stop(journey, stream)
					  ? find_breakpoint_here(journey, &point)
					  : NULL;
	if (point)
		*out = (struct search_stop){SEARCH_BREAKPOINT, journey->from.clock,
					    .stream = stream};
	return err;
}

static struct trail_error *search(const struct journey *journey, uint64_t bound,
				  struct search_stop *out)
{
	struct replay_target *target = journey->target;
	const struct point_table *points = target->points;
	bool backwards = journey->how->backwards;
	uint64_t distance = backwards ? journey->from.clock - bound : bound - journey->from.clock;
	*out = (struct search_stop){SEARCH_NOTHING, .clock = bound};
	/* One step can meet no breakpoint on its way. */
	bool is_one_step = journey->how->steps && distance == 1 &&
			   session_position(&target->replay->now).stream == journey->stream;
	if (!distance || (is_one_step && !points->range_count) ||
	    (backwards && !points->range_count && !points->breakpoint_count))
		return NULL;
	target->is_there = false;
	struct trail_error *err = replay_go_to_clock(target->replay, journey->from.clock);
	if (!err && journey->stops_at_start && points->breakpoint_count)
		err = check_start(journey, out);
	while (!err && !out->result) {
		err = replay_search(target->replay, points,
				    backwards ? SEARCH_BACKWARDS : SEARCH_FORWARDS, bound, out);
		if (err || !out->result || may_stop(journey, out->stream))
			break;
		out->result = SEARCH_NOTHING;
		if (out->clock == bound)
			break;
	}
	return err;
}

static bool was_interrupted(const struct replay_target *target)
{
	return target->client && target->client->has_interrupted;
}

/* Sets `*has_stopped` if it arrived somewhere short of the limit. */
static struct trail_error *travel(const struct journey *journey, bool *has_stopped)
{
	struct replay_target *target = journey->target;
	const struct resumption *how = journey->how;
	const struct chronicle_event *event = first_event(journey);
	uint64_t bound = event ? event->instant.clock : journey->limit.clock;
	struct search_stop hit;
	struct trail_error *err = search(journey, bound, &hit);
	if (err)
		return err;
	*has_stopped = true;
	bool ends_step = how->steps && !event && hit.stream == journey->stream;
	if (hit.result == SEARCH_BREAKPOINT && hit.clock == bound &&
	    (ends_step || (event && !how->backwards)))
		hit.result = SEARCH_NOTHING;
	if (!hit.result && !was_interrupted(target)) {
		*has_stopped = event;
		return event ? arrive_at_event(target, event) : NULL;
	}
	target->client = NULL;
	if (hit.result)
		return arrive_at_hit(journey, &hit);
	struct instant here = {replay_clock(target->replay), RANK_AFTER_EVENTS};
	return replay_target_arrive(target, replay_place_at_clock(target->place.moment.image, here),
				    how->is_alone ? journey->stream : 0,
				    (struct stop){.kind = STOP_INTERRUPTED});
}

/* How many instructions run before the pc leaves the range. */
static struct trail_error *count_in_range(struct replay_target *target,
					  const struct resumption *how, struct trail_position at,
					  uint64_t *out)
{
	const struct trail_step *step;
	struct trail_error *err =
		target->cursor ? trail_cursor_seek(target->cursor, at, TRAIL_AFTER_EVENTS)
			       : trail_cursor_create(target->base.trail, at, &target->cursor);
	for (*out = 0; !err && *out < RANGE_STEP_MAX &&
		       !(err = trail_cursor_next(target->cursor, &step)) &&
		       (step->kind == TRAIL_STEP_RUN || step->kind == TRAIL_STEP_EVENT);) {
		uint64_t address = step->address;
		for (uint32_t i = 0; step->kind == TRAIL_STEP_RUN && i < step->count; i++, ++*out) {
			if (address < how->range_start || address >= how->range_end)
				return NULL;
			address += step->block->lengths[step->first + i];
		}
	}
	return err;
}

/* Where the journey ends if nothing stops it. Stream 0 stands for an end of the image. */
struct destination {
	struct trail_position position;
	enum stop_kind kind;
};

static struct trail_error *plan(struct replay_target *target, const struct resumption *how,
				size_t thread, struct destination *out)
{
	const struct image_thread *span = &target->place.moment.image->threads[thread];
	uint64_t index = target->replay->now.schedule.threads[thread].index;
	*out = (struct destination){.kind = how->backwards ? STOP_HISTORY_BEGIN : STOP_HISTORY_END};
	uint64_t edge = how->backwards ? span->first : span->last;
	/* From a signal or a system call, a step only finishes that. */
	bool is_midway = !how->backwards && target->place.event.stream == span->stream &&
			 (target->struck.stream || target->place.moment.goal.on_arrival);
	if (!how->steps || index == edge) {
		if (how->is_alone || (how->steps && how->backwards))
			out->position = (struct trail_position){span->stream, edge};
		return NULL;
	}
	uint64_t count = 0;
	struct trail_position at = {span->stream, index};
	struct trail_error *err = !is_midway && how->range_start < how->range_end
					  ? count_in_range(target, how, at, &count)
					  : NULL;
	count = count || is_midway ? count : 1;
	at.index = how->backwards ? index - 1 : count < edge - index ? index + count : edge;
	*out = (struct destination){at, STOP_STEPPED};
	return err;
}

/* The image that an exec began as this one ended, or NULL. */
static const struct replay_image *image_after(const struct replay_target *target)
{
	const struct replayer *replayer = &target->replay->replayer;
	const struct replay_image *image = target->place.moment.image;
	for (size_t i = 0; i < image->thread_count; i++) {
		struct trail_position last = {image->threads[i].stream, image->threads[i].last};
		const struct replay_image *next =
			images_find(&replayer->images, replayer->trail, last, false);
		if (next && next != image &&
		    trail_stream_find(replayer->trail, last.stream)->pid ==
			    target->base.stop.thread.pid)
			return next;
	}
	return NULL;
}

static void point_to_earlier_history(const struct replay_target *target)
{
	const struct replay_image *image = target->place.moment.image;
	struct trail_position before = image->fork;
	if (!before.stream && image->threads[0].first_chunk)
		before = (struct trail_position){image->threads[0].stream, image->threads[0].first};
	if (before.stream)
		client_print(target->client,
			     "This program began with %s. For what came before, use `backtrail gdb "
			     "--at %" PRIu32 ":%" PRIu64 "`.",
			     image->fork.stream ? "a fork" : "an exec", before.stream,
			     before.index - 1);
}

static struct trail_error *arrive_at_limit(const struct journey *journey, struct destination to)
{
	struct replay_target *target = journey->target;
	const struct replay_image *image = target->place.moment.image;
	struct stop stop = {.kind = to.kind};
	if (to.position.stream)
		return replay_target_arrive(target, replay_place_at(image, to.position),
					    journey->stream, stop);
	const struct replay_image *next =
		!journey->how->backwards && target->client && target->client->has_exec_events
			? image_after(target)
			: NULL;
	if (next)
		return replay_target_arrive(
			target, replay_place_at_clock(next, (struct instant){0, RANK_AFTER_EVENTS}),
			0, (struct stop){.kind = STOP_EXEC});
	if (journey->how->backwards)
		point_to_earlier_history(target);
	return replay_target_arrive(target, replay_place_at_clock(image, journey->limit),
				    journey->stream, stop);
}

static struct trail_error *revisit_skipped(const struct journey *journey, bool *has_stopped)
{
	struct replay_target *target = journey->target;
	struct skipped skipped = target->skipped;
	target->skipped.stream = 0;
	if (!skipped.stream || journey->how->is_alone ||
	    skipped.backwards != journey->how->backwards)
		return NULL;
	struct resumption how = {skipped.backwards, .points = journey->how->points};
	struct trail_error *err =
		travel(&(struct journey){target, &how, skipped.from, journey->from, skipped.stream,
					 .ignored_stream = skipped.stream},
		       has_stopped);
	return err ? err : replay_target_settle(target);
}

static struct trail_error *resume(struct replay_target *target, const struct resumption *how)
{
	size_t thread = 0;
	struct trail_error *err = replay_target_find(target, how->thread, &thread);
	const struct replay_image *image = target->place.moment.image;
	err = err ? err : stop_points_to_table(how->points, target->points);
	err = err ? err
		  : chronicle_load(&target->chronicle, &target->replay->replayer, image,
				   how->points->catches_syscalls);
	if (err)
		return err;
	struct journey journey = {target,
				  how,
				  {replay_clock(target->replay), target->place.rank},
				  {how->backwards ? 0 : UINT64_MAX, RANK_AFTER_EVENTS},
				  image->threads[thread].stream,
				  .stops_at_start = !how->backwards};
	/* GDB steps over a breakpoint that it knows. It never removes one whose library was
	 * unloaded, and would resume from that for ever. */
	journey.stops_at_start &= target->base.stop.kind != STOP_BREAKPOINT;
	bool has_stopped = false;
	struct destination to = {0};
	err = revisit_skipped(&journey, &has_stopped);
	if (err || has_stopped)
		return err;
	err = plan(target, how, thread, &to);
	if (!err && to.position.stream)
		err = chronicle_clock_of(target->replay, to.position, &journey.limit.clock);
	if (journey.limit.clock == UINT64_MAX)
		to = (struct destination){.kind = STOP_HISTORY_END};
	/* A thread that has not run yet, or will no more, has its edge on the wrong side. */
	if (!err && COMPARE(journey.limit.clock, journey.from.clock) == (how->backwards ? 1 : -1))
		return replay_target_arrive(target, target->place, journey.stream,
					    (struct stop){.kind = to.kind});
	err = err ? err : travel(&journey, &has_stopped);
	err = err || has_stopped ? err : arrive_at_limit(&journey, to);
	if (!err && how->steps && how->is_alone && image->thread_count > 1 &&
	    image == target->place.moment.image &&
	    replay_clock(target->replay) - journey.from.clock + 1 > 2)
		target->skipped = (struct skipped){journey.stream, how->backwards, journey.from};
	return err;
}

struct trail_error *replay_target_resume(struct target *base, const struct resumption *how,
					 struct gdb_client *client)
{
	struct replay_target *target = (struct replay_target *)base;
	target->client = client;
	target->is_resuming = true;
	struct trail_error *err = resume(target, how);
	target->is_resuming = false;
	target->client = NULL;
	target->is_there &= !err;
	if (!err || trail_error_code(err) != TRAIL_ERROR_CANCELLED)
		return err;
	trail_error_destroy(err);
	return replay_target_arrive(target, target->place, target->stream,
				    (struct stop){.kind = STOP_INTERRUPTED});
}
