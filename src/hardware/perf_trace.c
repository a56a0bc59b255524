#include "hardware/perf_trace.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "hardware/perf_buffers.h"
#include "trail/search.h"

#define HEAD_BYTES (256u << 10)
#define QUEUES_MAX (1u << 16)

/* A CPU that never has trace would otherwise keep all its switches. */
#define IDLE_TURNS_MAX (1u << 16)

/* Of sched_switch's next_pid, in the kernels that have no switch records: those before 4.3. */
#define NEXT_PID_OFFSET 56u

/* A thread's trace starts at most this long before the record of its switch. */
#define SWITCH_NANOSECONDS 10000u

struct queue {
	struct perf_queue public;
	uint32_t key;
	struct perf_buffers buffers;
	bool has_fragments;
	bool is_owed_trace;    /* a record has told of some, or of its loss */
	bool has_lost_records; /* since its last fragment */
};

struct fragment {
	struct perf_fragment public;
	struct queue *queue;
	uint64_t offset;
	uint64_t size;
};

struct perf_trace {
	struct perf_world *world;
	struct perf_decoder *decoder;
	bool is_per_thread;
	bool has_data;
	bool has_kernel; /* it is traced too */
	uint64_t round;
	uint32_t stream_count;
	struct queue **queues; /* by ascending key */
	size_t queue_count;
	struct queue *exit_queue; /* where the program's last thread ended */
	uint32_t exit_tid;
	struct bytes_out fragments; /* in order of time */
};

struct trail_error *perf_trace_create(struct perf_world *world, struct bytes_in info,
				      struct perf_trace **out)
{
	uint32_t type = (uint32_t)get_u64(&info);
	if (type < PERF_AUXTRACE_INTEL_PT || type > PERF_AUXTRACE_CS_ETM)
		return NULL;
	AUTO_FREE struct perf_trace *trace = calloc(1, sizeof(*trace));
	if (!trace)
		return error_no_memory();
	trace->world = world;
	struct trail_error *err = type == PERF_AUXTRACE_INTEL_PT
					  ? perf_pt_create(world, info, &trace->decoder)
				  : type == PERF_AUXTRACE_INTEL_BTS
					  ? perf_bts_create(world, info, &trace->decoder)
					  : perf_coresight_create(world, info, &trace->decoder);
	if (!err)
		*out = TAKE(trace);
	return err;
}

void perf_trace_destroy(struct perf_trace *trace)
{
	if (!trace)
		return;
	for (size_t i = 0; i < trace->queue_count; i++) {
		struct queue *queue = trace->queues[i];
		trace->decoder->kind->destroy(trace->decoder, &queue->public);
		perf_schedule_release(&queue->public.schedule);
		perf_buffers_release(&queue->buffers);
		free(queue);
	}
	trace->decoder->kind->destroy(trace->decoder, NULL);
	free(trace->queues);
	bytes_release(&trace->fragments);
	free(trace);
}

bool perf_trace_is_its(const struct perf_trace *trace, const struct perf_event *event)
{
	bool may_be_switch = event->attr.type == PERF_TYPE_TRACEPOINT &&
			     (!*event->name || strstr(event->name, "sched_switch"));
	return event->attr.type == trace->decoder->pmu_type ||
	       (may_be_switch && trace->decoder->has_switch_tracepoint);
}

/* The queue of the CPU or of the thread, as the trace has them. Gives NULL if that is unknown. */
static struct trail_error *find_queue(struct perf_trace *trace, uint32_t cpu, uint32_t tid,
				      struct queue **out)
{
	uint32_t key = trace->is_per_thread ? tid : cpu;
	size_t at = COUNT_LEADING(trace->queue_count, trace->queues[i]->key < key);
	*out = at < trace->queue_count && trace->queues[at]->key == key ? trace->queues[at] : NULL;
	if (*out || key == PERF_NONE)
		return NULL;
	if (trace->queue_count == QUEUES_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s has traces of more than %u threads, which is the limit",
				 trace->world->setup.name, QUEUES_MAX);
	size_t needed = (trace->queue_count + 1) * sizeof(struct queue *);
	struct queue **queues = realloc(trace->queues, needed);
	trace->queues = queues ? queues : trace->queues;
	struct queue *queue = queues ? malloc(sizeof(*queue)) : NULL;
	if (!queue)
		return error_no_memory();
	*queue = (struct queue){.public = {.world = trace->world,
					   .cpu = trace->is_per_thread ? PERF_NONE : cpu,
					   .tid = trace->is_per_thread ? tid : PERF_NONE},
				.key = key};
	memmove(queues + at + 1, queues + at, (trace->queue_count++ - at) * sizeof(struct queue *));
	*out = queues[at] = queue;
	if (trace->decoder->kind->add_queue)
		trace->decoder->kind->add_queue(trace->decoder, &queue->public);
	return NULL;
}

struct trail_error *perf_trace_add_data(struct perf_trace *trace,
					const struct perf_auxtrace_record *record,
					struct perf_trace_data data)
{
	if (!trace->has_data && !trace->queue_count)
		trace->is_per_thread = record->cpu < 0;
	trace->has_data = true;
	uint32_t tid = record->tid > 0 ? (uint32_t)record->tid : PERF_NONE;
	uint32_t cpu = record->cpu < 0 ? record->index : (uint32_t)record->cpu;
	struct queue *queue = NULL;
	struct trail_error *err =
		cpu < PERF_CPUS_MAX || trace->is_per_thread
			? find_queue(trace, cpu, tid == PERF_NONE ? record->index : tid, &queue)
			: error_new(TRAIL_ERROR_CORRUPT, "a trace is of an impossible CPU");
	if (!queue) {
		free(data.bytes);
		return err;
	}
	queue->public.tid = tid;
	return perf_buffers_add(&queue->buffers,
				(struct perf_buffer){data, record->offset, record->reference,
						     .round = trace->round});
}

bool perf_trace_has_data(const struct perf_trace *trace)
{
	return trace->has_data;
}

struct trail_error *perf_trace_prepare(struct perf_trace *trace, struct writer_header *header)
{
	const struct perf_event *event =
		perf_facts_event_of_type(trace->world->facts, trace->decoder->pmu_type);
	if (!event)
		return error_new(TRAIL_ERROR_CORRUPT, "%s lacks the event that its trace is of",
				 trace->world->setup.name);
	trace->has_kernel = !event->attr.exclude_kernel;
	if (!trace->has_data)
		trace->is_per_thread = !(event->attr.sample_type & PERF_SAMPLE_CPU);
	trace->world->is_timeless = !header->timed;

	const struct perf_buffer *first = NULL;
	for (size_t i = 0; i < trace->queue_count && !first; i++)
		first = perf_buffers_peek(&trace->queues[i]->buffers);
	size_t size = first ? MIN(first->data.size, HEAD_BYTES) : 0;
	AUTO_FREE uint8_t *head = malloc(size + 1);
	struct trail_error *err = head ? NULL : error_no_memory();
	if (!err && first)
		err = perf_trace_data_read(&first->data, 0, head, size);
	return err ? err
		   : trace->decoder->kind->prepare(trace->decoder,
						   (struct bytes_in){head, size, false},
						   first ? first->reference : 0, header);
}

static uint64_t time_now(const struct perf_trace *trace)
{
	return trace->world->is_timeless ? 0 : trace->world->now;
}

/* The thread runs from then on. `renews` is for one whose name or program has changed. */
static struct trail_error *run(struct perf_trace *trace, struct queue *queue, uint64_t time,
			       struct perf_thread *thread, bool renews)
{
	struct perf_schedule *schedule = &queue->public.schedule;
	uint32_t tid = thread ? thread->tid : PERF_NONE;
	struct trail_error *err = renews || !schedule->has_begun || schedule->running != tid
					  ? perf_schedule_switch(schedule, time, tid)
					  : NULL;
	if (thread && queue->public.stream)
		thread->process->is_traced = true;
	while (trace->world->setup.is_live && !queue->public.stream && !queue->has_fragments &&
	       schedule->end - schedule->first > IDLE_TURNS_MAX)
		perf_schedule_drop(schedule);
	return err || !thread ? err
			      : perf_tasks_tell(trace->world->tasks, thread,
						perf_schedule_add_event, schedule);
}

static struct trail_error *run_id(struct perf_trace *trace, struct queue *queue, uint64_t time,
				  uint32_t pid, uint32_t tid)
{
	struct perf_thread *thread = NULL;
	struct trail_error *err = tid == PERF_NONE || !tid
					  ? NULL
					  : perf_tasks_get(trace->world->tasks, pid, tid, &thread);
	return err ? err : run(trace, queue, time, thread, false);
}

/* The kernel writes the record of a switch out before it stops the trace, and that of a switch in
 * after it starts it. Only a trace of the kernel has instructions between. */
static struct trail_error *take_switch(struct perf_trace *trace, struct queue *queue,
				       const struct perf_record *record)
{
	struct perf_schedule *schedule = &queue->public.schedule;
	struct bytes_in in = record->body;
	bool names_next = record->type == PERF_RECORD_SWITCH_CPU_WIDE;
	uint64_t now = time_now(trace);
	queue->public.has_switches = true;
	if (record->misc & PERF_RECORD_MISC_SWITCH_OUT) {
		struct trail_error *err =
			schedule->has_begun ? NULL
					    : run_id(trace, queue, 0, record->pid, record->tid);
		uint32_t pid = names_next ? get_u32(&in) : PERF_NONE;
		uint32_t tid = names_next ? get_u32(&in) : PERF_NONE;
		schedule->left_at = now;
		schedule->left_index = schedule->added;
		return err || (trace->has_kernel && !names_next)
			       ? err
			       : run_id(trace, queue, now, pid, tid);
	}

	uint64_t left_at = schedule->left_at;
	uint64_t early =
		trace->has_kernel && left_at ? MIN((now - left_at) / 2, SWITCH_NANOSECONDS) : 0;
	schedule->left_at = 0;
	if (early && names_next)
		perf_schedule_delay(schedule, schedule->left_index, now - early);
	struct trail_error *err =
		left_at && !names_next ? run(trace, queue, now - early, NULL, false) : NULL;
	return err ? err : run_id(trace, queue, now - early, record->pid, record->tid);
}

static struct trail_error *take_tracepoint(struct perf_trace *trace, struct queue *queue,
					   const struct perf_record *record)
{
	struct perf_sample sample;
	if (!perf_sample_parse(&trace->world->facts->events[record->event].attr, record->body,
			       &sample))
		return NULL;
	get_bytes(&sample.raw, NEXT_PID_OFFSET);
	uint32_t tid = get_u32(&sample.raw);
	if (sample.raw.failed)
		return NULL;
	queue->public.has_switches = true;
	/* The sample itself is of the thread that leaves. */
	struct trail_error *err = queue->public.schedule.has_begun
					  ? NULL
					  : run_id(trace, queue, 0, record->pid, record->tid);
	return err ? err : run_id(trace, queue, time_now(trace), PERF_NONE, tid);
}

static struct trail_error *take_fragment(struct perf_trace *trace, struct queue *queue,
					 const struct perf_record *record)
{
	struct bytes_in in = record->body;
	struct fragment fragment = {
		{record->time && !trace->world->is_timeless ? trace->world->now : UINT64_MAX,
		 .tid = record->tid, .follows_lost_records = queue->has_lost_records},
		queue,
		.offset = get_u64(&in),
	};
	fragment.size = get_u64(&in);
	fragment.public.flags = get_u64(&in);
	queue->public.flags |= fragment.public.flags & PERF_AUX_FLAG_PMU_FORMAT_TYPE_MASK;
	if (in.failed || trace->decoder->is_snapshot ||
	    fragment.size > UINT64_MAX - fragment.offset)
		return NULL;
	if (fragment.size)
		perf_tasks_mark_traced(trace->world->tasks, record->tid);
	queue->has_fragments = true;
	queue->has_lost_records = false;
	queue->is_owed_trace |= fragment.size || (fragment.public.flags & PERF_AUX_FLAG_TRUNCATED);
	put_bytes(&trace->fragments, &fragment, sizeof(fragment));
	return trace->fragments.failed ? error_no_memory() : NULL;
}

struct trail_error *perf_trace_take(struct perf_trace *trace, const struct perf_record *record)
{
	struct bytes_in in = record->body;
	if (record->type == PERF_RECORD_AUX_OUTPUT_HW_ID && trace->decoder->kind->take_id)
		trace->decoder->kind->take_id(trace->decoder, record->cpu, get_u64(&in));
	struct queue *queue = NULL;
	struct trail_error *err = find_queue(trace, record->cpu, record->tid, &queue);
	if (!queue)
		return err;
	queue->has_lost_records |= record->type == PERF_RECORD_LOST;
	if (record->type == PERF_RECORD_AUX)
		return take_fragment(trace, queue, record);
	if (trace->is_per_thread)
		return record->type == PERF_RECORD_ITRACE_START
			       ? run_id(trace, queue, time_now(trace), record->pid, record->tid)
			       : NULL;

	uint32_t pid = get_u32(&in);
	switch (record->type) {
	case PERF_RECORD_ITRACE_START:
		return run_id(trace, queue, time_now(trace), pid, get_u32(&in));
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return take_switch(trace, queue, record);
	case PERF_RECORD_EXIT:
		if (pid == trace->world->setup.pid) {
			trace->exit_queue = queue;
			get_u32(&in);
			trace->exit_tid = get_u32(&in);
		}
		return NULL;
	case PERF_RECORD_SAMPLE:
		return take_tracepoint(trace, queue, record);
	case PERF_RECORD_LOST:
		/* The loss came at some time since the last record. Any switch may be among it. */
		return run(trace, queue, queue->public.schedule.latest, NULL, false);
	default:
		return NULL;
	}
}

/* A record that the kernel wrote for a thread itself also shows that it was running on that CPU. */
struct trail_error *perf_trace_note_change(struct perf_trace *trace,
					   const struct perf_record *record,
					   struct perf_thread *thread)
{
	bool is_own =
		record->type != PERF_RECORD_FORK && record->time && record->tid == thread->tid;
	if (!is_own && !(trace->is_per_thread && record->type != PERF_RECORD_FORK))
		return NULL;
	struct queue *queue = NULL;
	struct trail_error *err = find_queue(trace, record->cpu, thread->tid, &queue);
	if (!queue || (!trace->is_per_thread && queue->public.schedule.has_begun &&
		       queue->public.schedule.running != thread->tid && queue->public.has_switches))
		return err;
	return run(trace, queue, time_now(trace), thread, record->type == PERF_RECORD_COMM);
}

struct trail_error *perf_trace_add_exit(struct perf_trace *trace, struct trail_event event)
{
	if (!trace->exit_queue)
		return NULL;
	struct perf_schedule *schedule = &trace->exit_queue->public.schedule;
	struct trail_error *err =
		schedule->has_begun && schedule->running == trace->exit_tid
			? NULL
			: perf_schedule_switch(schedule, event.time, trace->exit_tid);
	return err ? err : perf_schedule_add_event(schedule, event);
}

struct trail_error *perf_trace_add_cut(struct perf_trace *trace)
{
	struct trail_event gap = {.kind = TRAIL_EVENT_GAP,
				  .time = time_now(trace) + 1,
				  .text = "the capture is cut short",
				  .gap.reason = TRAIL_GAP_LOST};
	struct trail_error *err = NULL;
	for (size_t i = 0; i < trace->queue_count && !err; i++)
		err = perf_schedule_add_event(&trace->queues[i]->public.schedule, gap);
	return err;
}

static void number_stream(struct perf_trace *trace, struct queue *queue)
{
	bool by_cpu = trace->world->setup.is_live && !trace->is_per_thread;
	queue->public.stream = by_cpu ? queue->key + 1 : ++trace->stream_count;
}

/* With all the trace at hand, streams are numbered with none left out. */
static void number_streams(struct perf_trace *trace)
{
	for (size_t i = 0; i < trace->queue_count; i++) {
		struct queue *queue = trace->queues[i];
		if (queue->public.stream ||
		    !(queue->is_owed_trace || perf_buffers_peek(&queue->buffers)))
			continue;
		number_stream(trace, queue);
		perf_schedule_mark_traced(&queue->public.schedule, trace->world->tasks);
	}
}

/* A fragment's record is written before its trace can be read, so it may have to wait for that. */
static struct trail_error *decode_fragments(struct perf_trace *trace, bool is_end)
{
	struct fragment *all = (void *)trace->fragments.data;
	size_t count = trace->fragments.size / sizeof(*all);
	size_t done = 0;
	struct trail_error *err = NULL;
	for (; done < count && !err; done++) {
		struct queue *queue = all[done].queue;
		if (!is_end &&
		    !perf_buffers_reach(&queue->buffers, all[done].offset + all[done].size,
					trace->decoder->kind->unit))
			break;
		if (queue->public.stream)
			err = perf_buffers_decode_fragment(&queue->buffers, trace->decoder,
							   &queue->public, &all[done].public,
							   all[done].offset, all[done].size);
	}
	trace->fragments.size -= done * sizeof(*all);
	if (done)
		memmove(all, all + done, trace->fragments.size);
	return err;
}

/* As after `perf record -C`. Gives how many CPUs were traced, or 0 unless that is too few. */
static size_t few_cpus(const struct perf_trace *trace)
{
	const struct perf_facts *facts = trace->world->facts;
	const struct perf_event *event = perf_facts_event_of_type(facts, trace->decoder->pmu_type);
	return !trace->is_per_thread && event->id_count < facts->online_cpus ? event->id_count : 0;
}

/* A process may exec, map a file or exit on a CPU that never has any trace. */
static struct trail_error *keep_lone_events(struct perf_trace *trace, struct queue *queue)
{
	const struct perf_decoder_kind *kind = trace->decoder->kind;
	if (queue->public.stream || trace->is_per_thread || trace->world->is_timeless ||
	    kind->mixes_cpus)
		return NULL;
	struct trail_error *err =
		perf_schedule_keep_events(&queue->public.schedule, trace->world->tasks,
					  few_cpus(trace) ? PERF_NO_TRACE : NULL);
	if (err || !perf_schedule_peek(&queue->public.schedule))
		return err;
	number_stream(trace, queue);
	struct perf_fragment empty = {UINT64_MAX, PERF_NONE, .flags = queue->public.flags};
	err = kind->begin(trace->decoder, &queue->public, &empty);
	return err ? err : kind->end(trace->decoder, &queue->public, &empty, NULL);
}

static struct trail_error *finish(struct perf_trace *trace)
{
	const struct perf_decoder_kind *kind = trace->decoder->kind;
	struct trail_error *err = NULL;
	bool lacks_data = !trace->has_data;
	for (size_t i = 0; i < trace->queue_count && !err; i++) {
		struct queue *queue = trace->queues[i];
		lacks_data |= queue->is_owed_trace && !queue->buffers.count;
		err = keep_lone_events(trace, queue);
		if (queue->has_lost_records)
			queue->public.loss = PERF_LOST_RECORDS;
		err = err ? err : kind->finish(trace->decoder, &queue->public);
	}
	if (lacks_data)
		import_warn(trace->world->import, "%s lacks %s", trace->world->setup.name,
			    trace->has_data ? "all the trace of some CPUs" : "any trace");
	if (few_cpus(trace))
		import_warn(trace->world->import,
			    "%s traced only %zu of %u CPUs, so a thread that moved to another may "
			    "lack instructions with no gap; pin it with taskset, or trace all CPUs",
			    trace->world->setup.name, few_cpus(trace),
			    trace->world->facts->online_cpus);
	return err ? err : kind->finish(trace->decoder, NULL);
}

struct trail_error *perf_trace_decode(struct perf_trace *trace, enum perf_moment moment)
{
	bool is_end = moment == PERF_MOMENT_END;
	number_streams(trace);
	struct trail_error *err = decode_fragments(trace, is_end);

	/* With no such records to go by, trace waits until those that could precede it are in. */
	uint64_t before =
		moment == PERF_MOMENT_ROUND ? trace->round - MIN(trace->round, 1) : UINT64_MAX;
	trace->round += moment == PERF_MOMENT_ROUND;
	for (bool went_on = true; went_on && !err;) {
		went_on = false;
		for (size_t i = 0; i < trace->queue_count && !err; i++) {
			struct queue *queue = trace->queues[i];
			const struct perf_buffer *buffer = perf_buffers_peek(&queue->buffers);
			if (!buffer || buffer->round >= before || (queue->has_fragments && !is_end))
				continue;
			/* What follows a CPU's last record is padding, or of no known thread. */
			if (queue->has_fragments && !trace->is_per_thread &&
			    !trace->decoder->kind->has_times)
				perf_buffers_drop(&queue->buffers);
			else
				err = perf_buffers_decode_next(&queue->buffers, trace->decoder,
							       &queue->public);
			went_on = true;
		}
	}
	return err || !is_end ? err : finish(trace);
}

struct trail_error *perf_trace_flush(struct perf_trace *trace)
{
	return trace->decoder->kind->flush(trace->decoder);
}
