#include "hardware/perf_samples.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "hardware/perf_names.h"

#define HELD_EVENTS_MAX 65536u

/* In a branch record's flags. The first four bits are as in enum sample_branch_flag. */
#define BRANCH_FLAG_BITS 0xfu
#define BRANCH_CYCLES_SHIFT 4
#define BRANCH_SPECULATION_SHIFT 24

struct held_event {
	struct trail_event event;
	size_t text; /* its offset in `texts`, which keeps the events' order too */
};

struct thread_stream {
	uint32_t pid;
	char name[TRACK_NAME_BYTES];
};

struct perf_samples {
	struct perf_world *world;
	bool writes_streams;
	struct sample_writer *writers[PERF_EVENTS_MAX];
	uint64_t lost_in_all[PERF_EVENTS_MAX]; /* as perf sums them up when it ends */
	struct bytes_out streams;	       /* struct thread_stream */
	struct bytes_out events;	       /* struct held_event */
	struct bytes_out texts;
	struct sample_place callers[SAMPLE_STACK_MAX];
	struct sample_branch branches[SAMPLE_BRANCHES_MAX];
};

bool perf_event_is_sampled(const struct perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	return attr->sample_period && (attr->sample_type & PERF_SAMPLE_IP) &&
	       !(attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY);
}

static struct trail_error *open_event(struct perf_samples *samples, uint32_t index)
{
	if (samples->writers[index])
		return NULL;
	const struct perf_event *from = &samples->world->facts->events[index];
	struct sample_event event = {.id = index + 1,
				     .period = from->attr.freq ? 0 : from->attr.sample_period};
	const char *name = *from->name ? from->name : perf_name_of(&from->attr);
	if (name)
		snprintf(event.name, sizeof(event.name), "%s", name);
	else
		snprintf(event.name, sizeof(event.name), "%" PRIu32 ":0x%" PRIx64, from->attr.type,
			 (uint64_t)from->attr.config);
	return sample_writer_create(hardware_builder_writer(samples->world->builder), &event,
				    &samples->writers[index]);
}

struct trail_error *perf_samples_create(struct perf_world *world, bool writes_streams,
					struct perf_samples **out)
{
	struct perf_samples *samples = calloc(1, sizeof(*samples));
	if (!samples)
		return error_no_memory();
	samples->world = world;
	samples->writes_streams = writes_streams;
	/* The user asked for these, so they are listed even if they never fire. */
	struct trail_error *err = NULL;
	for (uint32_t i = 0;
	     writes_streams && world->setup.is_local && !err && i < world->facts->event_count; i++)
		err = open_event(samples, i);
	if (err)
		perf_samples_destroy(samples);
	else
		*out = samples;
	return err;
}

void perf_samples_destroy(struct perf_samples *samples)
{
	if (!samples)
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(samples->writers); i++)
		sample_writer_destroy(samples->writers[i]);
	bytes_release(&samples->streams);
	bytes_release(&samples->events);
	bytes_release(&samples->texts);
	free(samples);
}

static int compare_held(const void *left, const void *right)
{
	const struct held_event *a = left;
	const struct held_event *b = right;
	return a->event.position.stream != b->event.position.stream
		       ? COMPARE(a->event.position.stream, b->event.position.stream)
		       : COMPARE(a->text, b->text);
}

static struct trail_error *write_events(struct perf_samples *samples)
{
	struct held_event *held = (void *)samples->events.data;
	size_t count = samples->events.size / sizeof(*held);
	AUTO_FREE struct trail_event *events = calloc(count + 1, sizeof(*events));
	if (!events || samples->events.failed || samples->texts.failed)
		return error_no_memory();
	if (count)
		qsort(held, count, sizeof(*held), compare_held);
	struct trail_error *err = NULL;
	for (size_t i = 0, first = 0; i < count && !err; i++) {
		events[i] = held[i].event;
		events[i].text = (const char *)samples->texts.data + held[i].text;
		if (i + 1 < count && held[i + 1].event.position.stream == events[i].position.stream)
			continue;
		err = writer_add_events(hardware_builder_writer(samples->world->builder),
					events + first, i + 1 - first);
		first = i + 1;
	}
	samples->events.size = samples->texts.size = 0;
	return err;
}

struct telling {
	struct perf_samples *samples;
	uint32_t stream;
};

static struct trail_error *hold_event(void *context, struct trail_event event)
{
	struct perf_samples *samples = ((struct telling *)context)->samples;
	struct held_event held = {event, samples->texts.size};
	held.event.position = (struct trail_position){((struct telling *)context)->stream, 1};
	held.event.time = samples->world->now;
	put_string(&samples->texts, event.text);
	put_bytes(&samples->events, &held, sizeof(held));
	return samples->events.size / sizeof(held) < HELD_EVENTS_MAX ? NULL : write_events(samples);
}

static struct trail_error *start_stream(struct perf_samples *samples, struct perf_thread *thread)
{
	put_bytes(&samples->streams, &(struct thread_stream){.pid = PERF_NONE},
		  sizeof(struct thread_stream));
	if (samples->streams.failed)
		return error_no_memory();
	thread->stream = (uint32_t)(samples->streams.size / sizeof(struct thread_stream));
	thread->has_started = true;
	return hold_event(
		&(struct telling){samples, thread->stream},
		(struct trail_event){.kind = TRAIL_EVENT_START,
				     .start = {thread->origin, .parent_pid = thread->parent_pid}});
}

static struct trail_error *update_stream(struct perf_samples *samples, struct perf_thread *thread)
{
	struct trail_error *err = thread->stream ? NULL : start_stream(samples, thread);
	if (err)
		return err;
	struct telling telling = {samples, thread->stream};
	struct thread_stream *stream =
		(struct thread_stream *)samples->streams.data + thread->stream - 1;
	struct task task = perf_tasks_at(samples->world->tasks, thread->tid, UINT64_MAX);
	if (stream->pid != task.pid || strcmp(stream->name, task.name) != 0) {
		stream->pid = task.pid;
		memcpy(stream->name, task.name, sizeof(task.name));
		err = hold_event(&telling, (struct trail_event){
						   .kind = TRAIL_EVENT_CONTEXT,
						   .text = task.name,
						   .context = {.pid = task.pid, .tid = task.tid}});
	}
	return err ? err : perf_tasks_tell(samples->world->tasks, thread, hold_event, &telling);
}

/* The program that was asked for has the first stream, sampled or not. */
struct trail_error *perf_samples_note_change(struct perf_samples *samples,
					     struct perf_thread *thread)
{
	const struct perf_session_setup *setup = &samples->world->setup;
	return samples->writes_streams &&
			       (thread->stream || (setup->pid && thread->tid == setup->pid))
		       ? update_stream(samples, thread)
		       : NULL;
}

struct trail_error *perf_samples_add_event(struct perf_samples *samples, struct perf_thread *thread,
					   struct trail_event event)
{
	struct trail_error *err = update_stream(samples, thread);
	return err ? err : hold_event(&(struct telling){samples, thread->stream}, event);
}

/* A chain starts with the sampled address itself, and marks where it leaves the kernel. */
static struct trail_error *add_callers(struct perf_samples *samples, struct space *space,
				       struct bytes_in chain, struct sample *sample)
{
	struct trail_error *err = NULL;
	sample->callers = samples->callers;
	for (bool is_first = true; chain.left && !err && sample->caller_count < SAMPLE_STACK_MAX;) {
		uint64_t address = get_u64(&chain);
		if (address >= (uint64_t)PERF_CONTEXT_MAX)
			continue;
		if (address && !(is_first && address == sample->place.address))
			err = perf_images_place(samples->world->images, space, address,
						&samples->callers[sample->caller_count++]);
		is_first = false;
	}
	return err;
}

static struct trail_error *add_branches(struct perf_samples *samples, struct space *space,
					struct bytes_in entries, struct sample *sample)
{
	struct perf_images *images = samples->world->images;
	struct trail_error *err = NULL;
	sample->branches = samples->branches;
	while (entries.left && !err && sample->branch_count < SAMPLE_BRANCHES_MAX) {
		struct sample_branch *branch = &samples->branches[sample->branch_count++];
		err = perf_images_place(images, space, get_u64(&entries), &branch->from);
		err = err ? err : perf_images_place(images, space, get_u64(&entries), &branch->to);
		uint64_t flags = get_u64(&entries);
		bool is_wrong = (flags >> BRANCH_SPECULATION_SHIFT & 3) == PERF_BR_SPEC_WRONG_PATH;
		branch->flags =
			(uint32_t)(flags & BRANCH_FLAG_BITS) | (is_wrong ? SAMPLE_WRONG_PATH : 0);
		branch->cycles = (uint16_t)(flags >> BRANCH_CYCLES_SHIFT);
	}
	return err;
}

static enum trail_privilege privilege_of(const struct perf_record *record)
{
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	if (mode == PERF_RECORD_MISC_USER)
		return TRAIL_PRIVILEGE_USER;
	return mode == PERF_RECORD_MISC_KERNEL ? TRAIL_PRIVILEGE_KERNEL : TRAIL_PRIVILEGE_UNKNOWN;
}

static struct trail_error *take_sample(struct perf_samples *samples,
				       const struct perf_record *record)
{
	struct perf_world *world = samples->world;
	struct perf_sample fields;
	if (!perf_sample_parse(&world->facts->events[record->event].attr, record->body, &fields))
		return error_new(TRAIL_ERROR_CORRUPT, "a sample is shorter than its fields");
	struct perf_thread *thread = NULL;
	struct trail_error *err = perf_tasks_get(
		world->tasks, record->pid, record->tid == PERF_NONE ? 0 : record->tid, &thread);
	if (!thread ||
	    (samples->writes_streams && !thread->stream && (err = update_stream(samples, thread))))
		return err;

	struct space *space = thread->process->space;
	struct sample sample = {
		.pid = thread->pid,
		.tid = thread->tid,
		.cpu = record->cpu + 1,
		.privilege = privilege_of(record),
		.time = world->now,
		.weight = fields.period,
	};
	err = perf_images_place(world->images, space, fields.ip, &sample.place);
	err = err ? err : add_callers(samples, space, fields.chain, &sample);
	err = err ? err : add_branches(samples, space, fields.branches, &sample);
	world->import->totals.samples += !err;
	return err ? err : sample_writer_add(samples->writers[record->event], &sample);
}

static void lose(struct perf_samples *samples, size_t event, uint64_t count)
{
	sample_writer_lose(samples->writers[event], count);
	samples->world->import->totals.lost_samples += count;
}

struct trail_error *perf_samples_take(struct perf_samples *samples,
				      const struct perf_record *record)
{
	struct trail_error *err = open_event(samples, record->event);
	if (err || record->type == PERF_RECORD_SAMPLE)
		return err ? err : take_sample(samples, record);

	struct bytes_in in = record->body;
	if (record->type == PERF_RECORD_LOST)
		get_u64(&in);
	if (record->type == PERF_RECORD_LOST || record->time)
		lose(samples, record->event, get_u64(&in));
	else
		samples->lost_in_all[record->event] += get_u64(&in);
	return NULL;
}

/* The sums include what the kernel's own records have told of, which may be less. */
struct trail_error *perf_samples_finish(struct perf_samples *samples)
{
	uint64_t told = samples->world->import->totals.lost_samples;
	for (size_t i = 0; i < samples->world->facts->event_count; i++) {
		uint64_t known = MIN(told, samples->lost_in_all[i]);
		told -= known;
		if (samples->lost_in_all[i] > known)
			lose(samples, i, samples->lost_in_all[i] - known);
	}
	return perf_samples_flush(samples);
}

struct trail_error *perf_samples_flush(struct perf_samples *samples)
{
	struct trail_error *err = perf_images_flush(samples->world->images);
	err = err ? err : write_events(samples);
	for (size_t i = 0; i < samples->world->facts->event_count && !err; i++)
		err = samples->writers[i] ? sample_writer_flush(samples->writers[i]) : NULL;
	return err;
}
