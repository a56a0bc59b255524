/* Shows samples as calls: a frame lasts for as long as it is in one sample after another. */
#include <sys/param.h>

#include "analysis/sampled.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "view/tracks.h"

/* After this many intervals with no sample, the thread was not running. */
#define IDLE_INTERVALS 4u

/* For a thread with one sample, in nanoseconds. */
#define LONE_INTERVAL 1000000u

struct loader {
	struct view *view;
	size_t track_capacity;
	struct pair_map tracks; /* by process and thread */
	struct pair_map frames; /* by parent and function */
	size_t frame_capacity;
	bool out_of_memory;
};

static struct view_track *track_of(struct loader *loader, const struct sample *sample)
{
	struct view *view = loader->view;
	struct pair key = {sample->pid, sample->tid};
	uint32_t number = pair_map_get(&loader->tracks, key);
	if (!number) {
		number = (uint32_t)view->track_count + 1;
		if (!ARRAY_RESERVE(view->tracks, loader->track_capacity, number) ||
		    !pair_map_add(&loader->tracks, key, number))
			return NULL;
		view->tracks[view->track_count++] =
			(struct view_track){{number, 1, 1}, sample->pid, sample->tid, .name = ""};
	}
	return &view->tracks[number - 1];
}

static uint32_t frame_under(struct loader *loader, uint32_t parent, uint32_t module,
			    uint64_t offset)
{
	struct view *view = loader->view;
	const struct symbol_function *found =
		symbols_function(view->source.symbols, module, offset, NULL);
	uint32_t function = found->id;
	/* Without frame pointers, a stack is often a long chain of addresses in no file. */
	if (!module && found->flags & SYMBOL_UNBOUNDED && parent &&
	    view->sampled_stacks[parent].function == function)
		return parent;
	struct pair key = {parent, function};
	uint32_t frame = pair_map_get(&loader->frames, key);
	if (frame)
		return frame;
	frame = (uint32_t)loader->frames.count + 1;
	if (!ARRAY_RESERVE(view->sampled_stacks, loader->frame_capacity, (size_t)frame + 1) ||
	    !pair_map_add(&loader->frames, key, frame)) {
		loader->out_of_memory = true;
		return parent;
	}
	view->sampled_stacks[0] = (struct sampled_frame){0};
	view->sampled_stacks[frame] =
		(struct sampled_frame){parent, function, view->sampled_stacks[parent].depth + 1};
	return frame;
}

static bool take_sample(void *context, const struct sample *sample)
{
	struct loader *loader = context;
	struct view_track *track = track_of(loader, sample);
	if (!track || !ARRAY_RESERVE(track->samples, track->sample_capacity, track->range.to)) {
		loader->out_of_memory = true;
		return false;
	}
	/* A return address may lie past the end of the function that made the call. */
	uint32_t frame = 0;
	for (uint32_t i = MIN(sample->caller_count, SAMPLE_STACK_MAX); i-- > 0;)
		frame = frame_under(loader, frame, sample->callers[i].module,
				    sample->callers[i].offset - 1);
	frame = frame_under(loader, frame, sample->place.module, sample->place.offset);
	track->samples[track->range.to++ - 1] = (struct track_sample){sample->time, frame};
	return !loader->out_of_memory;
}

static void take_damage(void *context, struct trail_error *error)
{
	view_note_damage(((struct loader *)context)->view, error);
}

static int compare_times(const void *left, const void *right)
{
	return COMPARE(((const struct track_sample *)left)->time,
		       ((const struct track_sample *)right)->time);
}

static bool put_in_order(struct view_track *track)
{
	size_t count = track->range.to - 1;
	AUTO_FREE struct track_sample *intervals = calloc(count, sizeof(*intervals));
	if (!intervals)
		return false;
	qsort(track->samples, count, sizeof(*track->samples), compare_times);
	for (size_t i = 1; i < count; i++)
		intervals[i - 1].time = track->samples[i].time - track->samples[i - 1].time;
	qsort(intervals, count - 1, sizeof(*intervals), compare_times);
	track->sample_interval = count > 1 ? intervals[(count - 2) / 2].time : LONE_INTERVAL;
	return true;
}

struct trail_error *sampled_tracks_make(struct view *view)
{
	const struct view_source *source = &view->source;
	struct loader loader = {.view = view};
	struct trail_error *error = trail_sample_event(source->trail, 0, &view->sample_event);
	if (!error && view->sample_event.id)
		error = sampled_visit(source->trail, source->narrowed ? source->threads : NULL,
				      view->sample_event.id, 0,
				      &(struct sample_visitor){&loader, take_sample, take_damage});

	const struct trail_stream *thread;
	for (size_t i = 0; (thread = trail_stream_at(source->trail, i)); i++) {
		uint32_t number =
			pair_map_get(&loader.tracks, (struct pair){thread->pid, thread->tid});
		if (number)
			view->tracks[number - 1].name = thread->name;
	}
	for (size_t i = 0; i < view->track_count && !loader.out_of_memory; i++)
		loader.out_of_memory = !put_in_order(&view->tracks[i]);
	pair_map_release(&loader.tracks);
	pair_map_release(&loader.frames);
	return !error && loader.out_of_memory ? error_no_memory() : error;
}

struct player {
	const struct sampled_frame *stacks;
	struct stopwatch *watch;
	const struct observer *observer;
	uint32_t top;
	struct frame frames[SAMPLE_STACK_MAX + 2];
};

static void move_to(struct player *player, uint32_t target, uint64_t position, uint64_t time)
{
	const struct sampled_frame *stacks = player->stacks;
	const struct observer *observer = player->observer;
	player->watch->now = (struct cost){position, time, 0};

	uint32_t entering[SAMPLE_STACK_MAX + 1];
	size_t count = 0;
	for (uint32_t shared = target; shared != player->top;) {
		uint32_t depth = stacks[player->top].depth;
		if (stacks[shared].depth > depth) {
			entering[count++] = shared;
			shared = stacks[shared].parent;
			continue;
		}
		observer->change(observer->context, STACK_LEAVE, &player->frames[depth], depth,
				 position);
		player->top = stacks[player->top].parent;
	}
	while (count) {
		const struct sampled_frame *frame = &stacks[entering[--count]];
		player->frames[frame->depth] =
			(struct frame){.entered = position, .function = frame->function};
		observer->change(observer->context, STACK_ENTER, &player->frames[frame->depth],
				 frame->depth, position);
	}
	player->top = target;
}

void sampled_tracks_play(const struct view *view, struct selection_range range,
			 struct stopwatch *watch, const struct observer *observer)
{
	const struct view_track *track = &view->tracks[range.stream - 1];
	struct player player = {view->sampled_stacks, watch, observer, .top = 0};
	watch->stream = range.stream;
	for (uint64_t position = range.from; position < range.to; position++) {
		const struct track_sample *sample = &track->samples[position - 1];
		move_to(&player, sample->node, position, sample->time);
		if (position + 1 == track->range.to ||
		    (sample[1].time - sample->time) / IDLE_INTERVALS > track->sample_interval)
			move_to(&player, 0, position + 1, sample->time + track->sample_interval);
		else if (position + 1 == range.to)
			move_to(&player, 0, position + 1, sample[1].time);
	}
}
