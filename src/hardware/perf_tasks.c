#include "hardware/perf_tasks.h"

#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/search.h"

/* The kernel's is 16, and simpleperf's whole path is cut to fit. */
#define NAME_BYTES 32

/* What a thread id stood for, from a time on. */
struct phase {
	uint64_t time;
	uint32_t pid;
	struct space *space;
	char name[NAME_BYTES];
};

struct perf_tasks {
	struct perf_world *world;
	void *threads; /* a tree, by tid */
	size_t thread_count;
	struct perf_process *processes;
};

struct trail_error *perf_tasks_create(struct perf_world *world, struct perf_tasks **out)
{
	struct perf_tasks *tasks = calloc(1, sizeof(*tasks));
	if (!tasks)
		return error_no_memory();
	tasks->world = world;
	*out = tasks;
	return NULL;
}

static void destroy_thread(void *thread)
{
	bytes_release(&((struct perf_thread *)thread)->history);
	free(thread);
}

void perf_tasks_destroy(struct perf_tasks *tasks)
{
	if (!tasks)
		return;
	tdestroy(tasks->threads, destroy_thread);
	for (struct perf_process *process = tasks->processes, *next; process; process = next) {
		next = process->next;
		bytes_release(&process->untold);
		free(process->program);
		free(process);
	}
	free(tasks);
}

static int compare_threads(const void *left, const void *right)
{
	return COMPARE(((const struct perf_thread *)left)->tid,
		       ((const struct perf_thread *)right)->tid);
}

static struct perf_thread *find(const struct perf_tasks *tasks, uint32_t tid)
{
	struct perf_thread **found =
		tfind(&(struct perf_thread){.tid = tid}, &tasks->threads, compare_threads);
	return found ? *found : NULL;
}

/* PERF_NONE names no thread. */
static const struct perf_thread *find_named(const struct perf_tasks *tasks, uint32_t tid)
{
	return tid == PERF_NONE ? NULL : find(tasks, tid);
}

static uint64_t time_now(const struct perf_tasks *tasks)
{
	return tasks->world->is_timeless ? 0 : tasks->world->now;
}

static const char *name_of(const struct perf_thread *thread)
{
	const struct bytes_out *history = &thread->history;
	return history->size ? ((const struct phase *)(history->data + history->size) - 1)->name
			     : "";
}

static struct trail_error *begin_phase(struct perf_tasks *tasks, struct perf_thread *thread,
				       const char *name)
{
	struct phase phase = {time_now(tasks), thread->pid, .space = thread->process->space};
	snprintf(phase.name, sizeof(phase.name), "%s", name);
	put_bytes(&thread->history, &phase, sizeof(phase));
	return thread->history.failed ? error_no_memory() : NULL;
}

/* With a copy of the parent's memory, or else with none. */
static struct trail_error *begin_process(struct perf_tasks *tasks,
					 const struct perf_process *parent,
					 struct perf_thread *thread)
{
	struct perf_process *process = calloc(1, sizeof(*process));
	if (!process)
		return error_no_memory();
	process->next = tasks->processes;
	thread->process = tasks->processes = process;
	if (!parent)
		return space_create(tasks->world->builder,
				    perf_images_shared_space(tasks->world->images),
				    &process->space);
	process->mapping_count = parent->mapping_count;
	return space_fork(parent->space, time_now(tasks), &process->space);
}

static struct trail_error *add_thread(struct perf_tasks *tasks, uint32_t tid,
				      struct perf_thread **out)
{
	if (tasks->thread_count++ == PERF_THREADS_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s has more than %u threads, which is the limit",
				 tasks->world->setup.name, PERF_THREADS_MAX);
	AUTO_FREE struct perf_thread *thread = calloc(1, sizeof(*thread));
	if (thread)
		thread->tid = tid;
	if (!thread || !tsearch(thread, &tasks->threads, compare_threads))
		return error_no_memory();
	*out = TAKE(thread);
	return NULL;
}

/* A process's first thread stands for it. */
static struct trail_error *join_process(struct perf_tasks *tasks, struct perf_thread *thread,
					uint32_t pid)
{
	thread->pid = pid;
	if (pid == thread->tid)
		return begin_process(tasks, NULL, thread);
	struct perf_thread *leader = NULL;
	struct trail_error *err = perf_tasks_get(tasks, pid, pid, &leader);
	if (leader)
		thread->process = leader->process;
	return err;
}

struct trail_error *perf_tasks_get(struct perf_tasks *tasks, uint32_t pid, uint32_t tid,
				   struct perf_thread **out)
{
	struct perf_thread *thread = find(tasks, tid);
	if (thread && (pid == PERF_NONE || pid == thread->pid)) {
		*out = thread;
		return NULL;
	}
	struct trail_error *err = thread ? NULL : add_thread(tasks, tid, &thread);
	if (!thread)
		return err;
	const struct perf_session_setup *setup = &tasks->world->setup;
	if (pid == setup->pid && (tid == pid || setup->origin == TRAIL_ORIGIN_ATTACH))
		thread->origin = setup->origin;
	err = join_process(tasks, thread, pid == PERF_NONE ? tid : pid);
	if (!err && !(err = begin_phase(tasks, thread, name_of(thread))))
		*out = thread;
	return err;
}

void perf_tasks_mark_traced(struct perf_tasks *tasks, uint32_t tid)
{
	const struct perf_thread *thread = find_named(tasks, tid);
	if (thread)
		thread->process->is_traced = true;
}

bool perf_tasks_is_traced(const struct perf_tasks *tasks, uint32_t tid)
{
	const struct perf_thread *thread = find_named(tasks, tid);
	return thread && thread->process->is_traced;
}

struct task perf_tasks_at(const struct perf_tasks *tasks, uint32_t tid, uint64_t time)
{
	const struct perf_thread *thread = find_named(tasks, tid);
	struct task task = {.space = perf_images_shared_space(tasks->world->images)};
	if (!thread) {
		task.pid = task.tid = tid == PERF_NONE ? 0 : tid;
		return task;
	}
	const struct phase *phases = (const void *)thread->history.data;
	size_t begun =
		COUNT_LEADING(thread->history.size / sizeof(*phases), phases[i].time <= time);
	const struct phase *phase = &phases[begun ? begun - 1 : 0];
	task.pid = phase->pid;
	task.tid = tid;
	task.space = phase->space;
	snprintf(task.name, sizeof(task.name), "%s", phase->name);
	return task;
}

size_t perf_tasks_count(const struct perf_tasks *tasks)
{
	return tasks->thread_count;
}

/* perf makes up a FORK for each thread that was there before it, and then lists its mappings. */
static struct trail_error *take_fork(struct perf_tasks *tasks, const struct perf_record *record,
				     struct bytes_in *in, struct perf_thread **out)
{
	uint32_t pid = get_u32(in);
	uint32_t parent_pid = get_u32(in);
	uint32_t tid = get_u32(in);
	uint32_t parent_tid = get_u32(in);
	if (in->failed || pid == PERF_NONE || tid == PERF_NONE || parent_tid == PERF_NONE)
		return NULL;
	bool is_made_up = record->misc & PERF_RECORD_MISC_FORK_EXEC;
	if (is_made_up || tid == parent_tid)
		return perf_tasks_get(tasks, pid, tid, out);

	struct perf_thread *parent = NULL;
	struct trail_error *err = perf_tasks_get(tasks, parent_pid, parent_tid, &parent);
	struct perf_thread *thread = find(tasks, tid);
	if (!parent || (!thread && (err = add_thread(tasks, tid, &thread))) || !thread)
		return err;
	*thread = (struct perf_thread){
		.pid = pid,
		.tid = tid,
		.process = parent->process,
		.origin = pid == parent_pid ? TRAIL_ORIGIN_THREAD : TRAIL_ORIGIN_FORK,
		.parent_pid = parent_pid,
		.history = thread->history,
	};
	err = pid == parent_pid ? NULL : begin_process(tasks, parent->process, thread);
	*out = thread;
	return err ? err : begin_phase(tasks, thread, name_of(parent));
}

static struct trail_error *take_name(struct perf_tasks *tasks, const struct perf_record *record,
				     struct bytes_in *in, struct perf_thread *thread)
{
	const char *name = get_string(in);
	if (!(record->misc & PERF_RECORD_MISC_COMM_EXEC))
		return begin_phase(tasks, thread, name);
	struct trail_error *err = begin_process(tasks, NULL, thread);
	if (err)
		return err;
	thread->process->has_execed = true;
	return begin_phase(tasks, thread, name);
}

/* False if it holds no code. */
static bool read_mapping(const struct perf_record *record, struct bytes_in *in,
			 struct perf_mapping *out)
{
	*out = (struct perf_mapping){.address = get_u64(in)};
	out->size = get_u64(in);
	out->offset = get_u64(in);
	bool is_code = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
	if (record->type == PERF_RECORD_MMAP2) {
		struct bytes_in file = get_items(in, 3, sizeof(uint64_t));
		uint32_t protection = get_u32(in);
		get_u32(in);
		is_code = protection ? protection & PROT_EXEC : is_code;
		if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID && file.left) {
			out->build_id.size = (uint8_t)MIN(*file.next, PERF_BUILD_ID_MAX);
			memcpy(out->build_id.bytes, file.next + sizeof(uint32_t),
			       out->build_id.size);
		} else {
			get_u64(&file);
			out->inode = get_u64(&file);
		}
	}
	out->path = get_string(in);
	return is_code && !in->failed;
}

static struct trail_error *add_mapping(struct perf_tasks *tasks, struct perf_process *process,
				       const struct perf_mapping *mapping)
{
	if (process->mapping_count++ == PERF_MAPPINGS_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "a process in %s maps code more than %u times, which is the limit",
				 tasks->world->setup.name, PERF_MAPPINGS_MAX);
	struct space_mapping mapped = {time_now(tasks), mapping->address, mapping->size, NULL,
				       mapping->offset};
	struct trail_error *err = perf_images_find(tasks->world->images, mapping, &mapped.binary);
	if (err)
		return err;
	/* Where no file is at hand, what the user gave with --image must show through. */
	struct space_mapping given;
	if (space_find(perf_images_shared_space(tasks->world->images), 0, mapping->address,
		       &given) &&
	    !(mapped.binary && binary_read(mapped.binary, 0, &(uint8_t){0}, 1)))
		return NULL;
	if (!process->program && mapped.binary && !(process->program = strdup(mapping->path)))
		return error_no_memory();
	put_bytes(&process->untold, &mapped, sizeof(mapped));
	return process->untold.failed ? error_no_memory() : space_map(process->space, &mapped);
}

struct trail_error *perf_tasks_take(struct perf_tasks *tasks, const struct perf_record *record,
				    struct perf_thread **out)
{
	struct bytes_in in = record->body;
	*out = NULL;
	if (record->type == PERF_RECORD_FORK)
		return take_fork(tasks, record, &in, out);

	uint32_t pid = get_u32(&in);
	uint32_t tid = get_u32(&in);
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct perf_mapping mapping = {0};
	bool is_mapping = record->type != PERF_RECORD_COMM;
	if (in.failed || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER ||
	    (is_mapping && !read_mapping(record, &in, &mapping)))
		return NULL;
	if (is_mapping && (mode == PERF_RECORD_MISC_KERNEL || pid == PERF_NONE))
		return perf_images_map_kernel(tasks->world->images, &mapping);

	struct trail_error *err = tid == PERF_NONE ? NULL : perf_tasks_get(tasks, pid, tid, out);
	if (!*out)
		return err;
	return is_mapping ? add_mapping(tasks, (*out)->process, &mapping)
			  : take_name(tasks, record, &in, *out);
}

static struct trail_error *tell_mappings(struct perf_process *process, uint64_t time,
					 perf_event_fn *tell, void *context)
{
	const struct space_mapping *all = (const void *)process->untold.data;
	struct trail_error *err = NULL;
	for (size_t i = 0; i < process->untold.size / sizeof(*all) && !err; i++) {
		struct trail_event event = {
			.kind = TRAIL_EVENT_MAP,
			.time = time,
			.text = all[i].binary ? binary_facts(all[i].binary)->path : "",
			.map = {all[i].address, all[i].size, all[i].offset, 0}};
		err = all[i].binary ? binary_module(all[i].binary, &event.map.module) : NULL;
		err = err ? err : tell(context, event);
	}
	bytes_release(&process->untold);
	process->untold = (struct bytes_out){0};
	return err;
}

struct trail_error *perf_tasks_tell(struct perf_tasks *tasks, struct perf_thread *thread,
				    perf_event_fn *tell, void *context)
{
	uint64_t time = time_now(tasks);
	struct perf_process *process = thread->process;
	struct trail_error *err = NULL;
	if (!thread->has_started && thread->origin)
		err = tell(context,
			   (struct trail_event){
				   .kind = TRAIL_EVENT_START,
				   .time = time,
				   .start = {thread->origin, .parent_pid = thread->parent_pid}});
	thread->has_started = true;
	/* COMM has only a short name for the program. Its path comes with its first mapping. */
	if (!err && process->has_execed && process->program) {
		process->has_execed = false;
		err = tell(context, (struct trail_event){.kind = TRAIL_EVENT_EXEC,
							 .time = time,
							 .text = process->program});
	}
	return err || !process->untold.size ? err : tell_mappings(process, time, tell, context);
}
