/* A timeline of samples: a frame lasts for as long as one sample after another has it. */
#include "base/array.h"
#include "export/sum.h"
#include "export/timeline.h"
#include "trail/threads.h"

struct sampled_thread {
	struct timeline_thread thread;
	uint64_t time;	   /* of its latest item */
	uint64_t sampled;  /* the time of its latest sample */
	uint64_t interval; /* the least between two of those, which is what the last one lasts */
	const struct symbol_function **frames;
	size_t depth, capacity;
};

struct sampled_timeline {
	const struct export_job *job;
	const struct timeline_writer *writer;
	struct sampled_thread *threads;
	size_t count, capacity;
	struct pair_map places;
	bool out_of_memory;
};

static struct sampled_thread *thread_of(struct sampled_timeline *timeline,
					const struct sample *sample)
{
	struct pair key = {sample->pid, sample->tid};
	uint32_t place = pair_map_get(&timeline->places, key);
	if (place)
		return &timeline->threads[place - 1];
	place = (uint32_t)timeline->count + 1;
	if (!ARRAY_RESERVE(timeline->threads, timeline->capacity, place) ||
	    !pair_map_add(&timeline->places, key, place))
		return NULL;
	const char *name = "";
	const struct trail_stream *stream;
	for (size_t i = 0; (stream = trail_thread_at(timeline->job->trail, i)); i++)
		if (stream->pid == sample->pid && stream->tid == sample->tid)
			name = stream->name;
	struct sampled_thread *fresh = &timeline->threads[timeline->count++];
	*fresh = (struct sampled_thread){.thread = {place, sample->pid, sample->tid, name,
						    sample->pid == sample->tid ? name : NULL}};
	timeline->writer->thread(timeline->writer->context, &fresh->thread);
	return fresh;
}

static void put(const struct sampled_timeline *timeline, struct sampled_thread *thread,
		enum timeline_phase phase, uint64_t time, const struct symbol_function *function)
{
	thread->time = time > thread->time ? time : thread->time + 1;
	timeline->writer->item(timeline->writer->context,
			       &(struct timeline_item){phase, &thread->thread, thread->time,
						       function->name,
						       .function = function->id + 1});
}

static void leave_to(const struct sampled_timeline *timeline, struct sampled_thread *thread,
		     size_t depth, uint64_t time)
{
	while (thread->depth > depth)
		put(timeline, thread, TIMELINE_END, time, thread->frames[--thread->depth]);
}

static bool add_sample(void *context, const struct sample *sample)
{
	struct sampled_timeline *timeline = context;
	struct sampled_thread *thread = thread_of(timeline, sample);
	size_t depth = (size_t)sample->caller_count + 1;
	if (!thread || !ARRAY_RESERVE(thread->frames, thread->capacity, depth)) {
		timeline->out_of_memory = true;
		return false;
	}
	if (thread->depth && sample->time > thread->sampled &&
	    (!thread->interval || sample->time - thread->sampled < thread->interval))
		thread->interval = sample->time - thread->sampled;
	thread->sampled = sample->time;

	for (size_t i = 0; i < depth; i++) {
		const struct symbol_function *function =
			export_sampled_frame(timeline->job, sample, i);
		if (i < thread->depth && thread->frames[i] == function)
			continue;
		leave_to(timeline, thread, i, sample->time);
		thread->frames[thread->depth++] = function;
		put(timeline, thread, TIMELINE_BEGIN, sample->time, function);
	}
	leave_to(timeline, thread, depth, sample->time);
	return true;
}

struct trail_error *timeline_write_samples(const struct export_job *job,
					   const struct timeline_writer *writer)
{
	struct sampled_timeline timeline = {job, .writer = writer};
	struct trail_error *err = export_visit_samples(job, add_sample, &timeline);
	for (size_t i = 0; i < timeline.count; i++) {
		struct sampled_thread *thread = &timeline.threads[i];
		leave_to(&timeline, thread, 0, thread->sampled + thread->interval);
		free(thread->frames);
	}
	free(timeline.threads);
	pair_map_release(&timeline.places);
	return !err && timeline.out_of_memory ? error_no_memory() : err;
}
