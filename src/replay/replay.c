#include "replay/replay.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/memory_limit.h"

#define CHECKPOINT_SHARE_OF_MEMORY 4
#define DEFAULT_CHECKPOINT_BYTES_MAX ((uint64_t)8 << 30)
#define FIRST_SPACING_NANOSECONDS 32000000
#define STRIDES_PER_SPACING 5
#define STRIDE_MIN ((uint64_t)1000000)
#define STRIDE_MAX ((uint64_t)40000000)
#define NEARBY_INSTRUCTIONS ((uint64_t)1000000)
#define CLOSEST_INSTRUCTIONS ((uint64_t)2000)

/* The low bits of a process's clock id; libc's clock_getcpuclockid() gives only the second. */
enum cpu_clock {
	CPU_CLOCK_USER = 1, /* it moves in timer ticks */
	CPU_CLOCK_ALL,
};

static uint64_t default_checkpoint_bytes(void)
{
	uint64_t share = memory_limit() / CHECKPOINT_SHARE_OF_MEMORY;
	return MIN(share, DEFAULT_CHECKPOINT_BYTES_MAX);
}

struct trail_error *trail_replay_create(const struct trail *trail,
					const struct trail_replay_options *options,
					struct trail_replay **out)
{
	if (!(trail_info(trail)->parts & TRAIL_PART_STATE))
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s holds no state, so it can't be replayed; record with --state",
				 trail_info(trail)->path);
	AUTO_FREE struct trail_replay *replay = calloc(1, sizeof(*replay));
	if (!replay)
		return error_no_memory();
	struct replayer *replayer = &replay->replayer;
	replayer->trail = trail;
	if (options)
		memcpy(&replayer->options, options,
		       options->size < sizeof(*options) ? options->size : sizeof(*options));
	if (!replayer->options.checkpoint_bytes)
		replayer->options.checkpoint_bytes = default_checkpoint_bytes();
	struct trail_error *err = images_list(trail, &replayer->images);
	err = err ? err : machines_start(&replayer->machines);
	if (err)
		images_release(&replayer->images);
	else
		*out = TAKE(replay);
	return err;
}

static void drop_sessions(struct trail_replay *replay)
{
	session_end(&replay->replayer, &replay->now);
	session_end(&replay->replayer, &replay->nearby);
	session_end(&replay->replayer, &replay->closest);
	while (replay->checkpoint_count)
		session_end(&replay->replayer,
			    &replay->checkpoints[--replay->checkpoint_count].session);
}

void trail_replay_destroy(struct trail_replay *replay)
{
	if (!replay)
		return;
	drop_sessions(replay);
	if (replay->experiment)
		munmap(replay->experiment, replay->experiment_size);
	machines_stop(&replay->replayer.machines);
	entry_cache_release(&replay->replayer.entries);
	files_release(&replay->replayer.files);
	images_release(&replay->replayer.images);
	free(replay);
}

static struct trail_error *no_state(const struct trail *trail, struct trail_position position)
{
	return error_new(TRAIL_ERROR_RANGE,
			 "%s holds no state for %" PRIu32 ":%" PRIu64
			 "; `backtrail verify` says where it ends, and why",
			 trail_info(trail)->path, position.stream, position.index);
}

struct trail_error *replay_image_at(struct trail_replay *replay, struct trail_position position,
				    const struct replay_image **out)
{
	const struct replayer *replayer = &replay->replayer;
	struct trail_error *err = trail_position_check(replayer->trail, position);
	if (err)
		return err;
	const struct replay_image *image =
		images_find(&replayer->images, replayer->trail, position, false);
	if (!image)
		return no_state(replayer->trail, position);
	*out = image;
	return NULL;
}

struct trail_error *replay_too_deep(void)
{
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "replay follows at most %d forks in a row with no exec",
			 REPLAY_FORKS_DEEP_MAX);
}

/* Replays its ancestors, each up to the fork that leads to it. */
static struct trail_error *start_image(struct replayer *replayer, const struct replay_image *image,
				       struct session *out)
{
	const struct replay_image *line[REPLAY_FORKS_DEEP_MAX] = {image};
	size_t count = 1;
	for (; line[count - 1]->fork.stream; count++) {
		if (count == REPLAY_FORKS_DEEP_MAX)
			return replay_too_deep();
		line[count] = images_find(&replayer->images, replayer->trail, line[count - 1]->fork,
					  true);
		if (!line[count])
			return no_state(replayer->trail, line[count - 1]->fork);
	}
	struct trail_error *err = session_start(replayer, line[--count], NULL, out);
	while (!err && count > 0) {
		struct session parent = *out;
		struct goal goal = GOAL_NONE;
		enum arrival arrival;
		*out = (struct session){0};
		goal.position = line[--count]->fork;
		goal.on_arrival = true;
		err = session_advance(replayer, &parent, goal, NULL, &arrival);
		if (!err && arrival != ARRIVED_AT_POSITION)
			err = no_state(replayer->trail, goal.position);
		err = err ? err : session_start(replayer, line[count], &parent, out);
		session_end(replayer, &parent);
	}
	return err;
}

static uint64_t checkpoint_bytes(const struct trail_replay *replay)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < replay->checkpoint_count; i++)
		bytes += replay->checkpoints[i].bytes;
	return bytes;
}

/* Drops every other one, so that they stay evenly spread. */
static void thin_checkpoints(struct trail_replay *replay, uint64_t resident)
{
	size_t kept = 0;
	for (size_t i = 0; i < replay->checkpoint_count; i++) {
		struct checkpoint *checkpoint = &replay->checkpoints[i];
		if (i % 2 == 0) {
			replay->checkpoints[kept++] = *checkpoint;
			continue;
		}
		if (i + 1 < replay->checkpoint_count) {
			uint64_t merged = checkpoint[1].bytes + checkpoint->bytes;
			checkpoint[1].bytes = merged < resident ? merged : resident;
		}
		session_end(&replay->replayer, &checkpoint->session);
	}
	replay->checkpoint_count = kept;
	replay->spacing *= 2;
}

static uint64_t read_cpu_clock(pid_t pid, enum cpu_clock kind)
{
	struct timespec used = {0};
	clock_gettime((clockid_t)(~(unsigned)pid << 3 | kind), &used);
	return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

/* Returns what the machine of `now` has used since the last call. The kernel's share counts for
 * little: it is mostly the copying of pages, which more checkpoints would only add to. For a caller
 * that seeks seldom, the next checkpoint also waits until that copying is the smaller part. */
static uint64_t take_time(struct trail_replay *replay)
{
	pid_t pid = (pid_t)replay->replayer.machines.area->slots[replay->now.machine].pid;
	uint64_t before = replay->timed_time;
	uint64_t user = read_cpu_clock(pid, CPU_CLOCK_USER);
	uint64_t all = read_cpu_clock(pid, CPU_CLOCK_ALL);
	if (!all)
		return replay->spacing / STRIDES_PER_SPACING;
	uint64_t kernel = all > user ? all - user : 0;
	uint64_t unpaid = user > 2 * kernel ? user - 2 * kernel : 0;
	uint64_t counted = replay->seeks_seldom ? MAX(unpaid, all / 8) : (7 * user + all) / 8;
	replay->timed_time = MAX(counted, before);
	return replay->timed_time - before;
}

/* An instruction can take a tenth of a nanosecond or a hundred, and it is time that matters. */
static void adjust_stride(struct trail_replay *replay, uint64_t work, uint64_t time)
{
	double speed = (double)work / (double)(time + 1);
	uint64_t wanted = (uint64_t)(speed * (double)replay->spacing / STRIDES_PER_SPACING);
	wanted = wanted < 2 * replay->stride ? wanted : 2 * replay->stride;
	wanted = wanted < STRIDE_MAX ? wanted : STRIDE_MAX;
	replay->stride = wanted > STRIDE_MIN ? wanted : STRIDE_MIN;
}

/* A page that was written since the last fork has faulted once. */
static struct trail_error *add_checkpoint(struct trail_replay *replay)
{
	const struct machine_area *area = replay->replayer.machines.area;
	struct checkpoint *checkpoint = &replay->checkpoints[replay->checkpoint_count];
	struct trail_error *err =
		session_copy(&replay->replayer, &replay->now, &checkpoint->session);
	if (err)
		return err;
	uint64_t written = area->page_faults * PAGE_BYTES;
	uint64_t page_tables = area->resident_bytes / 256;
	checkpoint->bytes =
		page_tables + (written < area->resident_bytes ? written : area->resident_bytes);
	take_time(replay);
	replay->checkpoint_count++;
	while (replay->checkpoint_count == CHECKPOINTS_MAX ||
	       (replay->checkpoint_count > 1 &&
		checkpoint_bytes(replay) > replay->replayer.options.checkpoint_bytes))
		thin_checkpoints(replay, area->resident_bytes);
	return NULL;
}

static bool is_better_start(const struct session *session, const struct session *other,
			    struct goal goal)
{
	return session->machine && session_precedes(session, goal) &&
	       (session->schedule.clock > other->schedule.clock ||
		(session->schedule.clock == other->schedule.clock &&
		 session->schedule.entries >= other->schedule.entries));
}

static struct trail_error *go_back_before(struct trail_replay *replay,
					  const struct replay_image *image, struct goal goal)
{
	struct replayer *replayer = &replay->replayer;
	if (!replay->checkpoint_count || replay->checkpoints[0].session.schedule.image != image) {
		drop_sessions(replay);
		replay->stride = STRIDE_MIN;
		replay->spacing = FIRST_SPACING_NANOSECONDS;
		replay->checkpoints[0] = (struct checkpoint){0};
		struct trail_error *err =
			start_image(replayer, image, &replay->checkpoints[0].session);
		if (err)
			return err;
		replay->checkpoint_count = 1;
	}
	const struct session *best = &replay->checkpoints[0].session;
	for (size_t i = 1; i < replay->checkpoint_count; i++) {
		if (is_better_start(&replay->checkpoints[i].session, best, goal))
			best = &replay->checkpoints[i].session;
	}
	best = is_better_start(&replay->nearby, best, goal) ? &replay->nearby : best;
	best = is_better_start(&replay->closest, best, goal) ? &replay->closest : best;
	if (is_better_start(&replay->now, best, goal))
		return NULL;
	session_end(replayer, &replay->now);
	replay->timed_time = 0;
	return session_copy(replayer, best, &replay->now);
}

static struct trail_error *advance_with_checkpoints(struct trail_replay *replay, struct goal goal,
						    enum arrival *out)
{
	struct session *now = &replay->now;
	for (;;) {
		const struct session *last =
			&replay->checkpoints[replay->checkpoint_count - 1].session;
		uint64_t work = now->work;
		bool is_new = work >= last->work;
		goal.work = is_new ? work + replay->stride : last->work;
		struct trail_error *err = session_advance(&replay->replayer, now, goal, NULL, out);
		if (err)
			return err;
		uint64_t time = take_time(replay);
		now->time = is_new ? now->time + time : last->time;
		if (*out != ARRIVED_AT_WORK)
			return NULL;
		if (is_new)
			adjust_stride(replay, now->work - work, time);
		err = now->time >= last->time + replay->spacing ? add_checkpoint(replay) : NULL;
		if (err)
			return err;
	}
}

/* Returns false if the goal is near anyway. */
static bool goal_just_before(const struct session *now, struct goal goal, uint64_t lead,
			     struct goal *out)
{
	const struct schedule *schedule = &now->schedule;
	size_t thread = image_thread_of(schedule->image, goal.position.stream);
	*out = goal;
	out->on_arrival = false;
	if (thread < schedule->image->thread_count) {
		out->position.index -= lead;
		return goal.position.index > schedule->threads[thread].index + 4 * lead;
	}
	out->clock -= lead;
	return goal.clock != UINT64_MAX && goal.clock > schedule->clock + 4 * lead;
}

/* Goes to `lead` instructions short of the goal, and keeps a copy of the session there. */
static struct trail_error *keep_short_of(struct trail_replay *replay, struct goal goal,
					 uint64_t lead, struct session *kept)
{
	struct goal before;
	enum arrival arrival;
	if (!goal_just_before(&replay->now, goal, lead, &before))
		return NULL;
	session_end(&replay->replayer, kept);
	struct trail_error *err = advance_with_checkpoints(replay, before, &arrival);
	return err ? err : session_copy(&replay->replayer, &replay->now, kept);
}

struct trail_error *replay_go(struct trail_replay *replay, const struct replay_image *image,
			      struct goal goal, enum arrival *out)
{
	struct trail_error *err = go_back_before(replay, image, goal);
	err = err ? err : keep_short_of(replay, goal, NEARBY_INSTRUCTIONS, &replay->nearby);
	if (!err && replay->expects_steps_back)
		err = keep_short_of(replay, goal, CLOSEST_INSTRUCTIONS, &replay->closest);
	err = err ? err : advance_with_checkpoints(replay, goal, out);
	if (err)
		session_end(&replay->replayer, &replay->now);
	return err;
}

struct trail_error *replay_go_to_start(struct trail_replay *replay,
				       const struct replay_image *image)
{
	struct goal beginning = GOAL_NONE;
	enum arrival arrival;
	beginning.clock = 0;
	return replay_go(replay, image, beginning, &arrival);
}

struct trail_error *trail_replay_seek(struct trail_replay *replay, struct trail_position position)
{
	const struct replay_image *image = NULL;
	struct goal goal = GOAL_NONE;
	enum arrival arrival = ARRIVED_AT_END;
	goal.position = position;
	struct trail_error *err = replay_image_at(replay, position, &image);
	if (image)
		err = replay_go(replay, image, goal, &arrival);
	if (!err && arrival != ARRIVED_AT_POSITION)
		err = no_state(replay->replayer.trail, position);
	if (err)
		session_end(&replay->replayer, &replay->now);
	return err;
}

struct trail_error *replay_nowhere(void)
{
	return error_new(TRAIL_ERROR_ARGUMENT, "the replay is at no position; seek first");
}

struct trail_error *trail_replay_registers(struct trail_replay *replay, uint32_t stream,
					   const struct trail_registers **out)
{
	if (!replay->now.machine)
		return replay_nowhere();
	struct trail_error *err =
		session_registers(&replay->replayer, &replay->now, stream, &replay->registers);
	if (!err)
		*out = &replay->registers;
	return err;
}

struct trail_error *trail_replay_read(struct trail_replay *replay, uint64_t address, void *bytes,
				      size_t size)
{
	return replay->now.machine
		       ? session_read(&replay->replayer, &replay->now, address, bytes, size)
		       : replay_nowhere();
}
