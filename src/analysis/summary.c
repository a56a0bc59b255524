#include "analysis/summary.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/chunks.h"
#include "trail/threads.h"

uint64_t summary_instructions(const struct trail *trail, struct selection_range range)
{
	size_t count = 0;
	const struct flow_chunk *chunks = trail_flow_chunks(trail, range.stream, &count);
	uint64_t total = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t from = MAX(chunks[i].first.index, range.from);
		uint64_t to = MIN(chunks[i].first.index + chunks[i].instructions, range.to);
		total += from < to ? to - from : 0;
	}
	return total;
}

const struct trail_event *summary_next_gap(const struct trail *trail, struct selection_range range,
					   size_t *cursor)
{
	const struct trail_stream *stream = trail_stream_find(trail, range.stream);
	const struct trail_event *event;
	while ((event = trail_landmark_at(stream, (*cursor)++))) {
		uint64_t index = event->position.index;
		if (event->kind == TRAIL_EVENT_GAP && index >= range.from &&
		    (index < range.to || range.to == stream->end))
			return event;
	}
	return NULL;
}

/* The gap that the stream ends in. In an incomplete trail, more may have followed that. */
static const struct trail_event *parting_of(const struct trail *trail,
					    const struct trail_stream *stream)
{
	const struct trail_event *last = trail_landmark_at(stream, stream->landmark_count - 1);
	bool parted =
		trail_info(trail)->complete && last && last->kind == TRAIL_EVENT_GAP &&
		last->position.index == stream->end &&
		(last->gap.reason == TRAIL_GAP_FILTERED || last->gap.reason == TRAIL_GAP_UNTRACED);
	return parted ? last : NULL;
}

static const struct trail_event *later_of(const struct trail_event *a, const struct trail_event *b)
{
	return !a || (b && b->time > a->time) ? b : a;
}

static const struct trail_event *first_process_parting(const struct trail *trail)
{
	const struct trail_event *parting = NULL;
	const struct trail_stream *stream;
	if (trail_info(trail)->exit || trail_has_cpus(trail))
		return NULL;
	for (size_t i = 0; (stream = trail_stream_at(trail, i)); i++)
		if (stream->pid == trail_stream_at(trail, 0)->pid)
			parting = later_of(parting, parting_of(trail, stream));
	return parting;
}

static int compare_id_to_thread(const void *id, const void *thread)
{
	return COMPARE(*(const uint32_t *)id, ((const struct summary_thread *)thread)->stream->id);
}

/* Process ids are reused, so it goes by who created whom. `owners` follows the threads so far. */
static struct summary_process *creator_of(const struct summary *summary,
					  struct summary_process **owners,
					  const struct trail_stream *stream)
{
	const struct summary_thread *parent =
		bsearch(&stream->parent.stream, summary->threads, summary->thread_count,
			sizeof(*parent), compare_id_to_thread);
	if (parent)
		return owners[parent - summary->threads];

	uint32_t pid = stream->origin == TRAIL_ORIGIN_FORK ? stream->parent_pid : stream->pid;
	for (size_t i = summary->thread_count; pid && i-- > 0;) {
		if (summary->threads[i].stream->pid == pid)
			return owners[i];
	}
	return NULL;
}

static struct summary_process *process_of(struct summary *summary, struct summary_process **owners,
					  const struct trail_stream *stream)
{
	struct summary_process *creator = creator_of(summary, owners, stream);
	if (creator && creator->threads->stream->pid == stream->pid &&
	    stream->origin != TRAIL_ORIGIN_FORK)
		return creator;

	struct summary_process *process = &summary->processes[summary->process_count++];
	*process = (struct summary_process){
		.threads = &summary->threads[summary->thread_count],
		.program = "",
		.parent = creator,
		.depth = creator ? creator->depth + 1 : 0,
	};
	return process;
}

static void add_thread(const struct trail *trail, struct summary *summary,
		       struct summary_process **owners, const struct trail_stream *stream)
{
	summary->threads[summary->thread_count].stream = stream;
	struct summary_process *process = process_of(summary, owners, stream);
	owners[summary->thread_count++] = process;
	process->thread_count++;
	if (*stream->program)
		process->program = stream->program;
	if (stream->exit && stream->exit->exit.process && !process->exit)
		process->exit = stream->exit;
	process->parting =
		process->exit ? NULL : later_of(process->parting, parting_of(trail, stream));
}

/* Backwards, so that each list comes out in order of creation. */
static void link_lists(struct summary *summary, struct summary_process **owners)
{
	for (size_t i = 0; i < summary->process_count; i++) {
		struct summary_process *process = &summary->processes[i];
		process->threads = NULL;
		if (!*process->program && process->parent)
			process->program = process->parent->program;
	}
	for (size_t i = summary->thread_count; i-- > 0;) {
		summary->threads[i].next = owners[i]->threads;
		owners[i]->threads = &summary->threads[i];
	}
	struct summary_process *roots = NULL;
	for (size_t i = summary->process_count; i-- > 0;) {
		struct summary_process *process = &summary->processes[i];
		struct summary_process **list =
			process->parent ? &process->parent->first_child : &roots;
		process->next_sibling = *list;
		*list = process;
	}
}

struct trail_error *summary_create(const struct trail *trail, const struct selection *selection,
				   struct summary *out)
{
	size_t room = selection->count + 1;
	AUTO_FREE struct summary_process **owners = calloc(room, sizeof(struct summary_process *));
	struct summary summary = {
		.threads = calloc(room, sizeof(*summary.threads)),
		.processes = calloc(room, sizeof(*summary.processes)),
	};
	if (!owners || !summary.threads || !summary.processes) {
		summary_release(&summary);
		return error_no_memory();
	}

	for (size_t i = 0; i < selection->count; i++) {
		struct selection_range range = selection->ranges[i];
		if (i == 0 || range.stream != selection->ranges[i - 1].stream)
			add_thread(trail, &summary, owners, trail_stream_find(trail, range.stream));
		uint64_t instructions = summary_instructions(trail, range);
		summary.threads[summary.thread_count - 1].instructions += instructions;
		owners[summary.thread_count - 1]->instructions += instructions;
		summary.instructions += instructions;

		struct gap_counts gaps;
		struct trail_error *err = trail_count_gaps(
			trail, (struct trail_position){range.stream, range.from}, range.to, &gaps);
		if (err) {
			summary_release(&summary);
			return err;
		}
		summary.gaps += gaps.all;
		summary.passages += gaps.passages;
	}
	summary.parting = first_process_parting(trail);
	link_lists(&summary, owners);
	*out = summary;
	return NULL;
}

void summary_release(struct summary *summary)
{
	free(summary->threads);
	free(summary->processes);
}

const struct summary_process *summary_next(const struct summary_process *process)
{
	if (process->first_child)
		return process->first_child;
	while (process && !process->next_sibling)
		process = process->parent;
	return process ? process->next_sibling : NULL;
}
