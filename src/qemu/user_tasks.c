#include "qemu/user_tasks.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "qemu/user_shared.h"
#include "record/recording.h"

#define FLUSH_NANOSECONDS 1000000000

/* A thread that takes this long to start never will: its creator was killed in the act. */
#define IDLE_ROUNDS_UNBORN_MAX 250

struct user_task {
	struct flow_drain flow;
	struct user_tasks *tasks;
	struct user_task *next;
	struct user_image *image;
	struct trail_event start; /* to come before its first event, if its kind is set */
	char *exec_path;	  /* while its latest event is a call to exec */
	uint32_t pid;
	unsigned idle_rounds_unborn;
	bool is_gone;
	bool has_exited;
	bool keeps_log; /* a writer may yet turn up, so it can't be used again */
};

static void take_event(struct flow_drain *flow, struct trail_event *event);
static bool take_record(struct flow_drain *flow, const struct drained_record *record);

static const struct drain_hooks hooks = {user_code_locate, user_code_take_record, take_record,
					 take_event};

/* NULL unless the plugin has claimed it, and it is news to us. */
static struct shared_log *claimed_log(const struct user_tasks *tasks, uint32_t number)
{
	if (number >= tasks->arena->log_count)
		return NULL;
	struct shared_log *log = &tasks->arena->shared->logs[number];
	bool is_new = SHARED_LOAD(log->state) != SHARED_LOG_FREE;
	for (const struct user_task *task = tasks->first; task; task = task->next)
		is_new &= task->flow.log != log;
	for (const struct user_image *image = tasks->images; image; image = image->next)
		is_new &= image->code.drain.log != log;
	return is_new ? log : NULL;
}

static struct user_image *add_image(struct user_tasks *tasks, struct shared_log *log,
				    struct user_image *parent, uint32_t blocks)
{
	struct user_image *image = calloc(1, sizeof(*image));
	if (!image) {
		store_fail(tasks->store, error_no_memory());
		return NULL;
	}
	code_drain_open(&image->code.drain, tasks->store, &hooks, log,
			parent ? &parent->code.drain : NULL, blocks);
	image->next = tasks->images;
	tasks->images = image;
	return image;
}

static void join_image(struct user_task *task, struct user_image *image)
{
	task->image = image;
	image->users++;
	image->writers++;
}

/* It goes last, so that this round serves it too. */
static void add_task(struct user_tasks *tasks, struct shared_log *log, struct user_image *image,
		     const struct trail_event *start)
{
	struct user_task *task = calloc(1, sizeof(*task));
	if (!task) {
		store_fail(tasks->store, error_no_memory());
		return;
	}
	flow_drain_open(&task->flow, ++tasks->stream_count, &image->code.drain, log, &tasks->pool,
			tasks->arena->epoch);
	task->tasks = tasks;
	task->start = *start;
	join_image(task, image);
	struct user_task **end = &tasks->first;
	while (*end)
		end = &(*end)->next;
	*end = task;
}

struct trail_error *user_tasks_begin(struct user_tasks *tasks, struct shared_log **flow,
				     struct shared_log **code)
{
	struct shared_log *logs = tasks->arena->shared->logs;
	logs[0].state = logs[1].state = SHARED_LOG_CLAIMED;
	struct user_image *image = add_image(tasks, &logs[1], NULL, 0);
	if (image) {
		image->is_launched = true;
		add_task(tasks, &logs[0], image,
			 &(struct trail_event){.kind = TRAIL_EVENT_START,
					       .start.origin = TRAIL_ORIGIN_LAUNCH});
	}
	*flow = &logs[0];
	*code = &logs[1];
	return tasks->first ? NULL : error_no_memory();
}

static void add_lost_child(struct user_task *parent, const struct trail_event *start)
{
	struct flow_drain flow;
	struct user_tasks *tasks = parent->tasks;
	flow_drain_open(&flow, ++tasks->stream_count, parent->flow.code, NULL, &tasks->pool, 0);
	flow.stream.start_time = flow.stream.time = parent->flow.stream.time;
	stream_add_event(&flow.stream, start);
	stream_add_event(&flow.stream, &(struct trail_event){.kind = TRAIL_EVENT_CONTEXT});
	stream_add_gap(&flow.stream, TRAIL_GAP_UNTRACED,
		       "there were too many threads and processes at once");
	flow_drain_close(&flow);
}

static bool take_spawn(struct user_task *parent, struct user_spawn spawn)
{
	struct user_tasks *tasks = parent->tasks;
	struct trail_event start = {
		.kind = TRAIL_EVENT_START,
		.start = {spawn.regions ? TRAIL_ORIGIN_FORK : TRAIL_ORIGIN_THREAD,
			  stream_position(&parent->flow.stream), parent->pid},
	};
	if (spawn.log == USER_NO_LOG) {
		add_lost_child(parent, &start);
		return true;
	}
	struct shared_log *log = claimed_log(tasks, spawn.log);
	struct shared_log *code = claimed_log(tasks, spawn.code_log);
	if (!log || (!code && spawn.code_log != USER_NO_LOG))
		return false;
	struct user_image *image =
		code ? add_image(tasks, code, parent->image, spawn.blocks) : parent->image;
	if (image)
		add_task(tasks, log, image, &start);
	return !image || !code ||
	       user_code_inherit(&image->code, &parent->image->code, spawn.regions);
}

static bool take_new_space(struct user_task *task, uint32_t code_log)
{
	struct shared_log *log = claimed_log(task->tasks, code_log);
	struct user_image *old = task->image;
	struct user_image *image = log ? add_image(task->tasks, log, NULL, 0) : NULL;
	if (!image)
		return false;
	struct stream *stream = &task->flow.stream;
	stream_flush(stream);
	image->is_launched = old->is_launched;
	old->was_replaced = true;
	old->users--;
	old->writers--;
	join_image(task, image);
	task->flow.code = &image->code.drain;
	stream->space = &image->code.drain.space;
	store_enter_space(stream->store, stream->id, stream->space->id);
	return true;
}

static bool take_record(struct flow_drain *flow, const struct drained_record *record)
{
	struct user_task *task = (struct user_task *)flow;
	struct user_spawn spawn;
	uint32_t code_log;
	if (record->kind == USER_SPAWN && record->size == sizeof(spawn))
		return take_spawn(
			task, *(struct user_spawn *)memcpy(&spawn, record->bytes, sizeof(spawn)));
	if (record->kind == USER_NEW_SPACE && record->size == sizeof(code_log))
		return take_new_space(
			task, *(uint32_t *)memcpy(&code_log, record->bytes, sizeof(code_log)));
	return false;
}

static bool is_exec(const struct user_task *task, const struct trail_event *event)
{
	const struct user_settings *settings = user_settings_of(task->tasks->arena->shared);
	for (size_t i = 0; event->kind == TRAIL_EVENT_SYSCALL && i < GUEST_COUNT; i++) {
		if (guests[i].isa == event->syscall.isa && event->syscall.number < USER_CALLS_MAX) {
			uint8_t role = settings->guests[i].calls[event->syscall.number].role;
			return role == ROLE_EXECVE || role == ROLE_EXECVEAT;
		}
	}
	return false;
}

static void note_exit(struct user_task *task, int code, int signal)
{
	struct user_image *image = task->image;
	if (image->has_exited)
		return;
	image->has_exited = true;
	image->exit_code = code;
	image->exit_signal = signal;
	image->last_stream = task->flow.stream.id;
}

static void take_event(struct flow_drain *flow, struct trail_event *event)
{
	struct user_task *task = (struct user_task *)flow;
	struct stream *stream = &flow->stream;
	if (task->start.kind) {
		stream->start_time = stream->time;
		stream_add_event(stream, &task->start);
		task->start.kind = 0;
		task->tasks->has_events = true;
	}
	free(task->exec_path);
	task->exec_path = is_exec(task, event) ? strdup(event->text) : NULL;

	if (event->kind == TRAIL_EVENT_CONTEXT) {
		task->pid = event->context.pid;
		space_set_process(stream->space, task->pid);
	} else if (event->kind == TRAIL_EVENT_EXIT) {
		task->has_exited = true;
		if (event->exit.process)
			note_exit(task, event->exit.code, event->exit.signal);
	} else if ((event->kind == TRAIL_EVENT_MAP || event->kind == TRAIL_EVENT_UNMAP) &&
		   !user_code_describe(&task->image->code, event)) {
		return;
	}
	stream_add_event(stream, event);
}

static bool process_has_ended(uint32_t pid)
{
	AUTO_CLOSE int process = (int)SYS(pidfd_open, pid, 0);
	return process == -ESRCH || poll(&(struct pollfd){process, POLLIN, 0}, 1, 0) > 0;
}

/* A log is CLAIMED before its thread starts, and again while QEMU starts over for an exec. */
static bool will_never_start(struct user_task *task, bool was_idle)
{
	uint32_t pid = SHARED_LOAD(task->flow.log->pid);
	if (task->image->is_launched && task->tasks->launched_has_ended)
		return true;
	if (!was_idle)
		return false;
	return pid ? process_has_ended(pid) : ++task->idle_rounds_unborn > IDLE_ROUNDS_UNBORN_MAX;
}

static bool writer_is_gone(struct user_task *task, bool was_idle)
{
	struct shared_log *log = task->flow.log;
	uint32_t state = SHARED_LOAD(log->state);
	if (state == SHARED_LOG_CLAIMED) {
		task->keeps_log = will_never_start(task, was_idle) &&
				  shared_log_change_state(log, state, SHARED_LOG_ENDED);
		return task->keeps_log;
	}
	/* Around an exec, it may let go and take hold again while we look. */
	return shared_life_has_ended(&log->writer_alive) && SHARED_LOAD(log->state) == state &&
	       shared_life_has_ended(&log->writer_alive);
}

static void add_ending(struct user_task *task)
{
	struct user_tasks *tasks = task->tasks;
	struct user_image *image = task->image;
	struct stream *stream = &task->flow.stream;
	stream_advance_time(stream, monotonic_now() - tasks->arena->epoch);
	if (task->exec_path) {
		stream_add_event(stream, &(struct trail_event){.kind = TRAIL_EVENT_EXEC,
							       .text = task->exec_path});
		stream_add_gap(stream, TRAIL_GAP_UNTRACED, "this program does not run under QEMU");
	}
	bool is_last_image = !image->was_replaced || task->exec_path;
	int status = tasks->wait_status;
	if (is_last_image && image->is_launched)
		note_exit(task, WIFEXITED(status) ? WEXITSTATUS(status) : 0,
			  WIFSIGNALED(status) ? WTERMSIG(status) : 0);
	else if (!image->was_replaced)
		note_exit(task, 0, SIGKILL); /* the plugin logs every other death */
	else if (task->exec_path)
		return;
	struct trail_event exit = {.kind = TRAIL_EVENT_EXIT};
	if (is_last_image) {
		exit.exit.process = true;
		exit.exit.code = image->exit_code;
		exit.exit.signal = image->exit_signal;
	}
	stream_add_event(stream, &exit);
}

/* How a thread ended that could not say so is known only when the rest of its process has gone. */
static bool can_end(const struct user_task *task)
{
	const struct user_image *image = task->image;
	if (!task->is_gone)
		return false;
	if (task->has_exited || task->start.kind)
		return true;
	bool needs_status = image->is_launched && !image->has_exited &&
			    (!image->was_replaced || task->exec_path);
	return !image->writers && (!needs_status || task->tasks->launched_has_ended);
}

static void close_task(struct user_task *task)
{
	flow_drain_close(&task->flow);
	task->image->users--;
	free(task->exec_path);
	free(task);
}

static void end_task(struct user_task *task)
{
	/* Only an exit stops the other threads between blocks. Otherwise there is no telling how
	 * much of the last one ran. */
	if (task->image->has_exited && !task->image->exit_signal)
		flow_drain_take_rest(&task->flow);
	if (!task->has_exited && !task->start.kind)
		add_ending(task);
	if (!task->keeps_log)
		arena_free_log(task->flow.log);
	close_task(task);
}

static void end_unused_images(struct user_tasks *tasks, bool frees_logs)
{
	for (struct user_image **link = &tasks->images; *link;) {
		struct user_image *image = *link;
		if (image->users) {
			link = &image->next;
			continue;
		}
		*link = image->next;
		user_code_close(&image->code);
		if (frees_logs)
			arena_free_log(image->code.drain.log);
		if (image->exit_signal)
			tasks->crashed(tasks, image);
		free(image);
	}
}

static uint64_t serve_task(struct user_task *task, bool was_idle)
{
	if (task->is_gone)
		return 0;
	task->is_gone = writer_is_gone(task, was_idle);
	if (task->is_gone)
		flow_drain_count_rest(&task->flow);
	uint64_t taken = flow_drain_run(&task->flow);
	store_note_drained(task->tasks->store, task->flow.stream.id);
	if (task->is_gone) {
		task->image->writers--;
		task->image->was_replaced |= task->exec_path != NULL;
	}
	return taken;
}

uint64_t user_tasks_serve(struct user_tasks *tasks, bool was_idle)
{
	uint64_t taken = 0;
	for (struct user_task *task = tasks->first; task; task = task->next)
		taken += serve_task(task, was_idle);
	for (struct user_image *image = tasks->images; image; image = image->next) {
		const struct shared_log *log = image->code.drain.log;
		if (was_idle ||
		    SHARED_LOAD(log->written) - image->code.drain.drained > SHARED_LOG_WORDS / 4)
			code_drain_run(&image->code.drain);
	}
	for (struct user_task **link = &tasks->first; *link;) {
		struct user_task *task = *link;
		if (can_end(task)) {
			*link = task->next;
			end_task(task);
		} else {
			link = &task->next;
		}
	}
	end_unused_images(tasks, true);
	/* So that a reader can follow the trail, and little is lost if we are killed. */
	if (monotonic_now() - tasks->flushed_at > FLUSH_NANOSECONDS)
		user_tasks_flush(tasks);
	return taken;
}

void user_tasks_flush(struct user_tasks *tasks)
{
	for (struct user_task *task = tasks->first; task; task = task->next)
		stream_flush(&task->flow.stream);
	tasks->flushed_at = monotonic_now();
}

void user_tasks_abandon(struct user_tasks *tasks)
{
	while (tasks->first) {
		struct user_task *task = tasks->first;
		tasks->first = task->next;
		if (!task->start.kind && !task->has_exited)
			stream_add_gap(&task->flow.stream, TRAIL_GAP_UNTRACED,
				       "the recording stopped");
		close_task(task);
	}
	end_unused_images(tasks, false);
	encoder_pool_release(&tasks->pool);
}
