#include <inttypes.h>

#include "analysis/crash.h"
#include "base/array.h"
#include "gdb/frame_registers.h"
#include "gdb/replay_inside.h"
#include "replay/search.h"
#include "replay/tracing.h"

static struct replay_target *whole(struct target *base)
{
	return (struct replay_target *)base;
}

struct replay_place replay_place_at_clock(const struct replay_image *image, struct instant instant)
{
	struct replay_place place = {{image, GOAL_NONE}, .rank = instant.rank};
	place.moment.goal.clock = instant.clock;
	return place;
}

struct replay_place replay_place_at(const struct replay_image *image,
				    struct trail_position position)
{
	struct replay_place place = {{image, GOAL_NONE}, .rank = RANK_AFTER_EVENTS};
	place.moment.goal.position = position;
	return place;
}

/* With the id and the name that it had there. All count as threads of the image's first process,
 * though a child of vfork is not. */
static struct target_thread describe_thread(const struct trail *trail,
					    const struct replay_image *image,
					    struct trail_position position)
{
	const struct trail_stream *stream = trail_stream_find(trail, position.stream);
	uint32_t pid = trail_stream_find(trail, image->threads[0].stream)->pid;
	struct target_thread thread = {
		{pid ? pid : 1, stream->tid}, stream->name, .position = position};
	const struct trail_event *event;
	for (size_t i = 0;
	     (event = trail_landmark_at(stream, i)) && event->position.index <= position.index;
	     i++) {
		if (event->kind == TRAIL_EVENT_CONTEXT) {
			thread.id.tid = event->context.tid;
			thread.name = event->text;
		}
	}
	thread.id.tid = thread.id.tid ? thread.id.tid : position.stream;
	return thread;
}

static struct target_thread thread_now(const struct replay_target *target, size_t thread)
{
	const struct schedule *schedule = &target->replay->now.schedule;
	return describe_thread(target->base.trail, schedule->image,
			       (struct trail_position){schedule->image->threads[thread].stream,
						       schedule->threads[thread].index});
}

static bool is_living(const struct replay_target *target, size_t thread)
{
	const struct schedule *schedule = &target->replay->now.schedule;
	return thread < schedule->image->thread_count &&
	       schedule->threads[thread].phase == THREAD_LIVING;
}

/* The thread count if none is alive. */
static size_t choose_thread(const struct replay_target *target, uint32_t stream)
{
	const struct schedule *schedule = &target->replay->now.schedule;
	size_t thread = image_thread_of(schedule->image, stream);
	if (is_living(target, thread))
		return thread;
	if (is_living(target, schedule->current))
		return schedule->current;
	for (thread = 0; thread < schedule->image->thread_count && !is_living(target, thread);)
		thread++;
	return thread;
}

struct trail_error *replay_target_settle(struct replay_target *target)
{
	if (target->is_there)
		return NULL;
	const struct replay_image *image = target->place.moment.image;
	target->replay->expects_steps_back = true;
	struct trail_error *err = moment_go(target->replay, target->place.moment);
	target->replay->expects_steps_back = false;
	err = err ? err : replay_target_load_event(target);
	if (!err && choose_thread(target, 0) == image->thread_count) {
		/* The last thread has exited, so show it just before. */
		struct trail_position last = {0};
		err = chronicle_last_position(target->replay, &last);
		target->place.moment = replay_place_at(image, last).moment;
		err = err ? err : moment_go(target->replay, target->place.moment);
	}
	if (err)
		return err;
	size_t thread = choose_thread(target, target->stream);
	if (thread == image->thread_count)
		return error_new(TRAIL_ERROR_CORRUPT, "%s: the state has no thread",
				 trail_info(target->base.trail)->path);
	target->stream = image->threads[thread].stream;
	target->base.stop.thread = thread_now(target, thread).id;
	target->is_there = true;
	return NULL;
}

struct trail_error *replay_target_arrive(struct replay_target *target, struct replay_place place,
					 uint32_t stream, struct stop stop)
{
	struct replay_place old_place = target->place;
	struct stop old_stop = target->base.stop;
	uint32_t old_stream = target->stream;
	target->place = place;
	target->stream = stream;
	target->base.stop = stop;
	target->is_there = false;
	struct trail_error *err = replay_target_settle(target);
	if (!err && stop.kind == STOP_EXEC) {
		err = replay_target_describe(target);
		target->base.stop.path = target->program;
	}
	if (err) {
		target->place = old_place;
		target->stream = old_stream;
		target->base.stop = old_stop;
		target->is_there = false;
	}
	return err;
}

struct trail_error *replay_target_find(struct replay_target *target, struct thread_id id,
				       size_t *out)
{
	struct trail_error *err = replay_target_settle(target);
	for (size_t i = 0; !err && i < target->place.moment.image->thread_count; i++) {
		if (is_living(target, i) && thread_now(target, i).id.tid == id.tid) {
			*out = i;
			return NULL;
		}
	}
	return err ? err
		   : error_new(TRAIL_ERROR_RANGE, "thread %" PRIu32 " is not alive at this point",
			       id.tid);
}

static struct trail_error *list_threads(struct target *base, const struct target_thread **out,
					size_t *count)
{
	struct replay_target *target = whole(base);
	struct trail_error *err = replay_target_settle(target);
	if (err)
		return err;
	size_t most = target->place.moment.image->thread_count;
	if (!ARRAY_RESERVE(target->threads, target->thread_capacity, most))
		return error_no_memory();
	*count = 0;
	for (size_t i = 0; i < most; i++)
		if (is_living(target, i))
			target->threads[(*count)++] = thread_now(target, i);
	*out = target->threads;
	return NULL;
}

static struct trail_error *read_registers(struct target *base, struct thread_id id,
					  struct register_values *out)
{
	struct replay_target *target = whole(base);
	size_t thread = 0;
	struct trail_error *err = replay_target_find(target, id, &thread);
	if (err)
		return err;
	uint32_t stream = target->place.moment.image->threads[thread].stream;
	const struct trail_registers *registers = &target->struck.registers;
	if (stream != target->struck.stream)
		err = trail_replay_registers(target->replay, stream, &registers);
	if (err)
		return err;
	registers_from_x86_64(base->layout, registers, out);
	if (target->syscall >= 0 && stream == target->place.event.stream)
		register_set(base->layout, out, register_find(base->layout, "orig_rax"),
			     (uint64_t)target->syscall);
	return NULL;
}

static struct trail_error *read_memory(struct target *base, struct thread_id id, uint64_t address,
				       void *bytes, size_t size, size_t *done)
{
	(void)id;
	struct replay_target *target = whole(base);
	struct trail_error *err = replay_target_settle(target);
	for (*done = 0; !err && *done < size;) {
		size_t step = PAGE_BYTES - (address + *done) % PAGE_BYTES;
		step = step < size - *done ? step : size - *done;
		err = trail_replay_read(target->replay, address + *done, (char *)bytes + *done,
					step);
		if (err && trail_error_code(err) == TRAIL_ERROR_RANGE) {
			trail_error_destroy(err);
			return NULL;
		}
		*done += err ? 0 : step;
	}
	return err;
}

/* A stream's end is at the signal that killed it, if one did. */
static struct replay_place place_and_stop(const struct trail *trail,
					  const struct replay_image *image,
					  struct trail_position position, struct stop *stop)
{
	const struct trail_stream *stream = trail_stream_find(trail, position.stream);
	struct replay_place place = replay_place_at(image, position);
	*stop = (struct stop){STOP_STEPPED, .thread = describe_thread(trail, image, position).id};
	if (position.index == stream->end && stream->fatal_signal) {
		place.rank = chronicle_rank(stream->fatal_signal);
		place.event = position;
		stop->kind = STOP_SIGNAL;
		stop->number = crash_signal(stream);
	}
	return place;
}

static struct trail_error *go_to(struct target *base, struct trail_position position,
				 struct gdb_client *client)
{
	struct replay_target *target = whole(base);
	const struct replay_image *image = NULL;
	struct trail_error *err = replay_image_at(target->replay, position, &image);
	if (err)
		return err;
	/* Two images meet at an exec. */
	if (images_find(&target->replay->replayer.images, base->trail, position, true) ==
	    target->place.moment.image)
		image = target->place.moment.image;
	struct stop stop;
	struct replay_place place = place_and_stop(base->trail, image, position, &stop);
	if (stop.thread.pid != base->stop.thread.pid)
		return error_new(TRAIL_ERROR_RANGE,
				 "that is in process %" PRIu32
				 "; debug it with `backtrail gdb --at "
				 "%" PRIu32 ":%" PRIu64 "`",
				 stop.thread.pid, position.stream, position.index);
	stop.kind = image == target->place.moment.image ? stop.kind : STOP_EXEC;
	target->skipped.stream = 0;
	target->client = client;
	err = replay_target_arrive(target, place, position.stream, stop);
	target->client = NULL;
	return err;
}

static struct trail_error *give_program(struct target *base, uint32_t pid, const char **out)
{
	(void)pid;
	struct trail_error *err = replay_target_describe(whole(base));
	if (!err)
		*out = whole(base)->program;
	return err;
}

static struct trail_error *give_auxv(struct target *base, uint32_t pid, struct rsp_buffer *out)
{
	(void)pid;
	struct trail_error *err = replay_target_describe(whole(base));
	if (!err)
		rsp_put_bytes(out, whole(base)->auxv.data, whole(base)->auxv.size);
	return err;
}

static struct trail_error *give_signal_info(struct target *base, struct thread_id id,
					    struct rsp_buffer *out)
{
	struct replay_target *target = whole(base);
	const struct struck *struck = &target->struck;
	size_t thread = 0;
	struct trail_error *err = replay_target_find(target, id, &thread);
	if (err)
		return err;
	if (target->place.moment.image->threads[thread].stream != struck->stream)
		return error_new(TRAIL_ERROR_RANGE, "the thread is not at a signal");
	rsp_put_bytes(out, &struck->info, sizeof(struck->info));
	return NULL;
}

static struct trail_error *share_experiment(struct target *base, size_t size,
					    struct agent_experiment **out)
{
	return replay_make_experiment(whole(base)->replay, size, out);
}

static struct trail_error *run_experiment(struct target *base, struct gdb_client *client)
{
	struct replay_target *target = whole(base);
	target->client = client;
	struct trail_error *err = replay_target_settle(target);
	err = err ? err : replay_run_experiment(target->replay);
	target->client = NULL;
	return err;
}

static void destroy(struct target *base)
{
	struct replay_target *target = whole(base);
	trail_cursor_destroy(target->cursor);
	trail_replay_destroy(target->replay);
	chronicle_release(&target->chronicle);
	register_layout_release(&target->layout);
	rsp_buffer_release(&target->auxv);
	free(target->points);
	free(target->threads);
	free(target);
}

static const struct target_ops replay_ops = {
	.destroy = destroy,
	.threads = list_threads,
	.read_registers = read_registers,
	.read_memory = read_memory,
	.resume = replay_target_resume,
	.go_to = go_to,
	.program = give_program,
	.auxv = give_auxv,
	.signal_info = give_signal_info,
	.share_experiment = share_experiment,
	.run_experiment = run_experiment,
	.unpack_registers = registers_unpack_frame_x86_64,
};

static bool goes_on(void *context, uint64_t instructions)
{
	(void)instructions;
	struct replay_target *target = context;
	if (!target->is_resuming)
		client_keep_waiting(target->client);
	return !client_interrupted(target->client);
}

/* The last that the stream ran in, or NULL. */
static const struct replay_image *last_image_of(const struct images *images, uint32_t stream)
{
	for (size_t i = images->count; i-- > 0;)
		if (image_thread_of(&images->items[i], stream) < images->items[i].thread_count)
			return &images->items[i];
	return NULL;
}

/* The state may end before the flow does, so the end is wherever replaying gets to. */
static struct trail_error *choose_start(struct replay_target *target, struct target_start start)
{
	const struct trail *trail = target->base.trail;
	struct trail_position position;
	struct trail_error *err = target_start_position(trail, start, &position);
	if (err)
		return err;
	bool is_at_end = !start.position.stream && !start.at_beginning;
	const struct replay_image *image =
		is_at_end ? last_image_of(&target->replay->replayer.images, position.stream) : NULL;
	err = image ? NULL : replay_image_at(target->replay, position, &image);
	if (err)
		return err;
	uint64_t last = image->threads[image_thread_of(image, position.stream)].last;
	position.index = position.index < last ? position.index : last;
	target->place = place_and_stop(trail, image, position, &target->base.stop);
	target->stream = position.stream;
	if (is_at_end && !target->place.event.stream)
		target->place.moment.goal = GOAL_NONE;
	return NULL;
}

struct trail_error *replay_target_create(const struct trail *trail, struct symbols *symbols,
					 struct target_start start, struct target **out)
{
	struct replay_target *target = calloc(1, sizeof(*target));
	if (!target)
		return error_no_memory();
	target->base = (struct target){&replay_ops,
				       TARGET_REVERSES | TARGET_EVALUATES_CONDITIONS |
					       TARGET_STEPS_RANGES | TARGET_CATCHES_SYSCALLS |
					       TARGET_REPORTS_EXECS,
				       &target->layout, trail, .symbols = symbols};
	struct trail_replay_options options = {sizeof(options), .progress = goes_on,
					       .context = target};
	target->points = calloc(1, sizeof(*target->points));
	struct trail_error *err = target->points
					  ? trail_replay_create(trail, &options, &target->replay)
					  : error_no_memory();
	err = err ? err
		  : register_layout_x86_64(
			    target->replay->replayer.machines.area->processor.components,
			    &target->layout);
	err = err ? err : choose_start(target, start);
	if (err)
		destroy(&target->base);
	else
		*out = &target->base;
	return err;
}
