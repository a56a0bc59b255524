/* Cutting CPUs into segments, and joining those into threads. It needs only the landmarks. */
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/event_codec.h"
#include "trail/search.h"
#include "trail/thread_view.h"

#define THREAD_ID_STEP 1000u

/* A thread, as a part of the sorted list of all segments. */
struct chain {
	struct cpu_segment **segments;
	size_t count;
};

static const struct trail_event nobody = {.kind = TRAIL_EVENT_CONTEXT, .text = ""};

static const struct trail_event *context_of(const struct cpu_segment *segment)
{
	return segment->facts.context ? segment->facts.context : &nobody;
}

static bool is_anonymous(const struct cpu_segment *segment)
{
	return context_compare_tasks(context_of(segment), &nobody) == 0;
}

static bool starts_segment(const struct trail_event *event, const struct trail_event *context)
{
	return event->kind == TRAIL_EVENT_CONTEXT &&
	       (!context || context_compare_tasks(event, context) != 0);
}

/* Ends the segment, and starts the one after it. */
static void cut_segment(struct cpu_segment *segment, size_t landmark)
{
	const struct trail_event *event = segment->cpu->landmarks[landmark];
	uint64_t time = MAX(event->time, segment->facts.start_time);
	segment->facts.instructions = event->position.index - segment->facts.on_cpu.index;
	segment->facts.end_time = time;
	segment->end_landmark = landmark;
	segment->next_on_cpu = segment + 1;
	segment[1] = (struct cpu_segment){
		.facts = {.on_cpu = event->position, .start_time = time, .context = event},
		.cpu = segment->cpu,
		.earlier_here = segment->facts.context && !segment->facts.instructions
					? segment->earlier_here + 1
					: 0,
		.first_landmark = landmark,
	};
}

/* The first segment is what comes before any context: usually only the CPU's START. */
static bool cut_cpu(struct trail *trail, struct stream *cpu)
{
	size_t count = 1;
	const struct trail_event *context = NULL;
	for (size_t i = 0; i < cpu->facts.landmark_count; i++) {
		if (starts_segment(cpu->landmarks[i], context)) {
			context = cpu->landmarks[i];
			count++;
		}
	}
	struct cpu_segment *segment = reader_allocate(trail, count, sizeof(*segment));
	cpu->segments = reader_allocate(trail, count, sizeof(struct cpu_segment *));
	if (!segment || !cpu->segments)
		return false;
	for (; cpu->segment_count < count; cpu->segment_count++)
		cpu->segments[cpu->segment_count] = segment + cpu->segment_count;

	*segment = (struct cpu_segment){.facts = {.on_cpu = {cpu->facts.id, cpu->facts.first},
						  .start_time = cpu->facts.start_time},
					.cpu = cpu};
	for (size_t i = 0; i < cpu->facts.landmark_count; i++)
		if (starts_segment(cpu->landmarks[i], segment->facts.context))
			cut_segment(segment++, i);
	segment->facts.instructions = cpu->facts.end - segment->facts.on_cpu.index;
	segment->facts.end_time = MAX(cpu->facts.end_time, segment->facts.start_time);
	segment->end_landmark = cpu->facts.landmark_count;
	return true;
}

static bool has_landmark(const struct cpu_segment *segment, enum trail_event_kind kind)
{
	for (size_t i = segment->first_landmark; i < segment->end_landmark; i++)
		if (segment->cpu->landmarks[i]->kind == kind)
			return true;
	return false;
}

static bool is_idle(const struct cpu_segment *segment)
{
	return is_anonymous(segment) && !segment->facts.instructions &&
	       !has_landmark(segment, TRAIL_EVENT_GAP) &&
	       !has_landmark(segment, TRAIL_EVENT_SIGNAL);
}

/* Each CPU has its own nameless thread. */
static int compare_tasks(const struct cpu_segment *a, const struct cpu_segment *b)
{
	int order = context_compare_tasks(context_of(a), context_of(b));
	return order || !is_anonymous(a) ? order : COMPARE(a->cpu->facts.id, b->cpu->facts.id);
}

static int compare_starts(const struct cpu_segment *a, const struct cpu_segment *b)
{
	if (a->facts.start_time != b->facts.start_time)
		return COMPARE(a->facts.start_time, b->facts.start_time);
	return a->cpu != b->cpu ? COMPARE(a->cpu->facts.id, b->cpu->facts.id) : COMPARE(a, b);
}

static int compare_segments(const void *left, const void *right)
{
	const struct cpu_segment *a = *(struct cpu_segment *const *)left;
	const struct cpu_segment *b = *(struct cpu_segment *const *)right;
	int order = compare_tasks(a, b);
	return order ? order : compare_starts(a, b);
}

static int compare_chains(const void *left, const void *right)
{
	return compare_starts(*((const struct chain *)left)->segments,
			      *((const struct chain *)right)->segments);
}

/* Thread ids are reused. */
static bool continues(const struct cpu_segment *before, const struct cpu_segment *segment)
{
	return compare_tasks(before, segment) == 0 && !has_landmark(before, TRAIL_EVENT_EXIT) &&
	       !has_landmark(segment, TRAIL_EVENT_START);
}

static void place_segments(struct stream *thread)
{
	struct trail_stream *facts = &thread->facts;
	facts->start_time = facts->end_time = thread->segments[0]->facts.start_time;
	uint64_t off_cpu = 0;
	for (size_t i = 0; i < thread->segment_count; i++) {
		struct cpu_segment *segment = thread->segments[i];
		if (segment->facts.start_time > facts->end_time)
			off_cpu += segment->facts.start_time - facts->end_time;
		segment->off_cpu = off_cpu;
		segment->facts.in_thread = (struct trail_position){facts->id, facts->end};
		facts->end += segment->facts.instructions;
		facts->end_time = MAX(facts->end_time, segment->facts.end_time);
	}
}

/* A chunk of the thread's goes on for as long as its instructions lie in one stored chunk. */
static void add_slices(const struct cpu_segment *segment, struct bytes_out *chunks,
		       struct bytes_out *slices)
{
	const struct stream *cpu = segment->cpu;
	uint64_t from = segment->facts.on_cpu.index;
	uint64_t to = from + segment->facts.instructions;
	size_t at = COUNT_LEADING(cpu->chunk_count,
				  cpu->chunks[i].first.index + cpu->chunks[i].instructions <= from);
	for (; from < to && at < cpu->chunk_count && cpu->chunks[at].first.index < to; at++) {
		const struct flow_chunk *whole = &cpu->chunks[at];
		uint64_t start = MAX(from, whole->first.index);
		struct flow_slice slice = {start - whole->first.index,
					   MIN(to, whole->first.index + whole->instructions) -
						   start};
		struct trail_position first = segment->facts.in_thread;
		first.index += start - from;

		struct flow_chunk *last =
			chunks->size ? (struct flow_chunk *)(chunks->data + chunks->size) - 1
				     : NULL;
		if (!last || last->whole != whole ||
		    last->first.index + last->instructions != first.index) {
			if (!(last = (void *)bytes_room(chunks, sizeof(*last))))
				return;
			chunks->size += sizeof(*last);
			*last = (struct flow_chunk){
				.first = first,
				.space = whole->space,
				.start_time = MAX(whole->start_time, segment->facts.start_time),
				.stored = whole->stored,
				.whole = whole,
			};
		}
		last->instructions += slice.count;
		last->end_time =
			MAX(last->start_time, MIN(whole->end_time, segment->facts.end_time));
		last->slice_count++;
		put_bytes(slices, &slice, sizeof(slice));
	}
}

static bool list_flow(struct trail *trail, struct stream *thread)
{
	AUTO_BYTES struct bytes_out chunks = {0};
	AUTO_BYTES struct bytes_out slices = {0};
	for (size_t i = 0; i < thread->segment_count; i++)
		add_slices(thread->segments[i], &chunks, &slices);
	if (chunks.failed || slices.failed || !chunks.size)
		return !chunks.failed && !slices.failed;

	const struct flow_slice *slice = reader_copy(trail, slices.data, slices.size);
	thread->chunks = reader_copy(trail, chunks.data, chunks.size);
	if (!slice || !thread->chunks)
		return false;
	thread->chunk_count = chunks.size / sizeof(struct flow_chunk);
	for (size_t i = 0; i < thread->chunk_count; i++) {
		thread->chunks[i].slices = slice;
		slice += thread->chunks[i].slice_count;
		thread->facts.instructions += thread->chunks[i].instructions;
	}
	return true;
}

/* Leaves out the context of each later segment, unless it has a new name. */
static bool list_landmarks(struct trail *trail, struct stream *thread)
{
	AUTO_BYTES struct bytes_out copies = {0};
	const char *name = NULL;
	for (size_t i = 0; i < thread->segment_count; i++) {
		const struct cpu_segment *segment = thread->segments[i];
		for (size_t j = segment->first_landmark; j < segment->end_landmark; j++) {
			struct trail_event event = *segment->cpu->landmarks[j];
			if (event.kind == TRAIL_EVENT_CONTEXT) {
				if (name && strcmp(name, event.text) == 0)
					continue;
				name = event.text;
			}
			event.position = thread_position_of(&segment->facts, event.position.index);
			put_bytes(&copies, &event, sizeof(event));
		}
	}
	if (copies.failed || !copies.size)
		return !copies.failed;

	size_t count = copies.size / sizeof(struct trail_event);
	const struct trail_event *events = reader_copy(trail, copies.data, copies.size);
	thread->landmarks = reader_allocate(trail, count, sizeof(const struct trail_event *));
	for (size_t i = 0; events && thread->landmarks && i < count; i++)
		stream_add_landmark(thread, &events[i]);
	return events && thread->landmarks;
}

static bool make_threads(struct trail *trail, const struct chain *chains, size_t count,
			 uint32_t first_id)
{
	trail->threads = reader_allocate(trail, count, sizeof(*trail->threads));
	if (!trail->threads)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct stream *thread = &trail->threads[trail->thread_count++];
		*thread = (struct stream){
			.facts = {.id = first_id + (uint32_t)i,
				  .name = "",
				  .program = "",
				  .first = 1,
				  .end = 1},
			.segments = chains[i].segments,
			.segment_count = chains[i].count,
			.is_view = true,
		};
		place_segments(thread);
		if (!list_flow(trail, thread) || !list_landmarks(trail, thread))
			return false;
	}
	for (size_t i = 0; i < trail->thread_count; i++)
		trail->threads[i].facts.parent =
			trail_position_in_thread(trail, trail->threads[i].facts.parent);
	return true;
}

/* A START inside a segment is a thread's, and says nothing of the CPU. */
static void forget_threads_facts(struct trail_stream *cpu)
{
	cpu->origin = TRAIL_ORIGIN_UNKNOWN;
	cpu->parent = (struct trail_position){0};
	cpu->parent_pid = 0;
}

struct trail_error *threads_assemble(struct trail *trail)
{
	size_t total = 0;
	uint64_t length = 0;
	for (size_t i = 0; i < trail->stream_count; i++) {
		struct stream *cpu = &trail->streams[i];
		if (!cut_cpu(trail, cpu))
			return error_no_memory();
		forget_threads_facts(&cpu->facts);
		total += cpu->segment_count;
		length = MIN(length + (cpu->facts.end - cpu->facts.first), POSITION_MAX);
	}
	uint64_t last_id = total ? trail->streams[trail->stream_count - 1].facts.id : 0;
	uint64_t first_id = (last_id / THREAD_ID_STEP + 1) * THREAD_ID_STEP + 1;
	if (first_id + total > UINT32_MAX || length == POSITION_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s leaves no stream numbers or positions for its threads",
				 trail->info.path);

	struct cpu_segment **all = reader_allocate(trail, total, sizeof(struct cpu_segment *));
	AUTO_FREE struct chain *chains = calloc(total + 1, sizeof(*chains));
	trail->slices = slice_cache_create(trail->stream_count);
	if (!all || !chains || !trail->slices)
		return error_no_memory();
	size_t count = 0;
	for (size_t i = 0; i < trail->stream_count; i++)
		for (size_t j = 0; j < trail->streams[i].segment_count; j++)
			if (!is_idle(trail->streams[i].segments[j]))
				all[count++] = trail->streams[i].segments[j];
	qsort(all, count, sizeof(struct cpu_segment *), compare_segments);

	size_t chain_count = 0;
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || !continues(all[i - 1], all[i]))
			chains[chain_count++].segments = &all[i];
		chains[chain_count - 1].count++;
	}
	qsort(chains, chain_count, sizeof(*chains), compare_chains);
	return make_threads(trail, chains, chain_count, (uint32_t)first_id) ? NULL
									    : error_no_memory();
}

bool trail_has_cpus(const struct trail *trail)
{
	return trail->info.parts & TRAIL_PART_CPUS;
}

size_t trail_thread_count(const struct trail *trail)
{
	return trail_has_cpus(trail) ? trail->thread_count : trail->stream_count;
}

const struct trail_stream *trail_thread_at(const struct trail *trail, size_t index)
{
	if (!trail_has_cpus(trail))
		return trail_stream_at(trail, index);
	return index < trail->thread_count ? &trail->threads[index].facts : NULL;
}

bool trail_is_thread_view(const struct trail *trail, uint32_t stream)
{
	return trail->thread_count && stream - trail->threads->facts.id < trail->thread_count;
}

bool trail_is_cpu(const struct trail *trail, uint32_t stream)
{
	return trail_has_cpus(trail) && !trail_is_thread_view(trail, stream);
}

const struct thread_segment *trail_segment_at(const struct trail *trail, uint32_t stream,
					      size_t index)
{
	const struct stream *found = reader_stream(trail, stream);
	return found && index < found->segment_count ? &found->segments[index]->facts : NULL;
}

size_t threads_find_segment(const struct stream *stream, uint64_t index)
{
	struct cpu_segment *const *segments = stream->segments;
	size_t started =
		COUNT_LEADING(stream->segment_count,
			      (stream->is_view ? segments[i]->facts.in_thread.index
					       : segments[i]->facts.on_cpu.index) <= index);
	return started ? started - 1 : 0;
}

size_t trail_segment_find(const struct trail *trail, struct trail_position at)
{
	const struct stream *stream = reader_stream(trail, at.stream);
	return stream ? threads_find_segment(stream, at.index) : 0;
}

struct trail_position trail_position_in_thread(const struct trail *trail, struct trail_position at)
{
	const struct stream *cpu = trail->thread_count ? reader_stream(trail, at.stream) : NULL;
	if (!cpu || cpu->is_view || at.index < cpu->facts.first || at.index > cpu->facts.end)
		return at;
	/* At the very end, the CPU may have gone idle. */
	size_t index = threads_find_segment(cpu, at.index);
	while (index > 0 && !cpu->segments[index]->facts.in_thread.stream)
		index--;
	const struct thread_segment *segment = &cpu->segments[index]->facts;
	return segment->in_thread.stream ? thread_position_of(segment, at.index) : at;
}

struct trail_position trail_position_on_cpu(const struct trail *trail, struct trail_position at)
{
	if (!trail_is_thread_view(trail, at.stream))
		return at;
	const struct stream *thread = reader_stream(trail, at.stream);
	const struct thread_segment *segment =
		&thread->segments[threads_find_segment(thread, at.index)]->facts;
	return (struct trail_position){segment->on_cpu.stream,
				       segment->on_cpu.index + at.index - segment->in_thread.index};
}

uint32_t trail_cpu_number(const struct trail *trail, uint32_t stream)
{
	const struct thread_segment *segment;
	for (size_t i = 0; (segment = trail_segment_at(trail, stream, i)); i++)
		if (segment->context && segment->context->context.cpu)
			return segment->context->context.cpu - 1;
	return stream - 1;
}
