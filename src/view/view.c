#include <sys/param.h>

#include "base/cleanup.h"
#include "view/tracks.h"

/* The summary's grid has about this many lines on each axis. */
#define SUMMARY_LINES (1u << 17)

/* Its cells are no longer than this, if memory allows, so that what is finer is quick to decode. */
#define SUMMARY_SHIFT_MAX 16u

void view_drop_damage(void *context, struct trail_error *error)
{
	(void)context;
	trail_error_destroy(error);
}

void view_note_damage(void *context, struct trail_error *error)
{
	struct view *view = context;
	view->is_damaged = true;
	view->source.damage(view->source.context, error);
}

struct trail_error *view_play(struct view *view, struct profiler *profiler,
			      const struct selection *ranges, struct pass_client client)
{
	if (view->is_sampled) {
		client.observer.context = profiler;
		for (size_t i = 0; i < ranges->count; i++)
			sampled_tracks_play(view, ranges->ranges[i], &profiler->watch,
					    &client.observer);
		return TAKE(profiler->error);
	}
	struct profile_request request = {ranges, .context = view,
					  .damage = view->source.damage ? view_note_damage
									: view_drop_damage};
	profiler->request = &request;
	client.prepare = profiler_prepare;
	struct trail_error *error = profiler_run(profiler, client);
	profiler->request = NULL;
	return error;
}

struct trail_error *view_select_all(const struct view *view, struct selection *out)
{
	struct selection_range *ranges = calloc(view->track_count + 1, sizeof(*ranges));
	if (!ranges)
		return error_no_memory();
	for (size_t i = 0; i < view->track_count; i++)
		ranges[i] = view->tracks[i].range;
	*out = (struct selection){ranges, view->track_count};
	return NULL;
}

uint64_t view_time_at(struct view *view, const struct view_track *track, uint64_t position)
{
	if (view->is_sampled)
		return position < track->range.to
			       ? track->samples[position - 1].time
			       : track->samples[position - 2].time + track->sample_interval;

	/* The clock reports each damaged chunk once, and then estimates. */
	struct trail_position at = {track->range.stream, position};
	struct trail_moment moment = {.time = track->start_time};
	for (bool again = true; again;) {
		struct trail_error *error =
			trail_clock_read(view->clock, at, TRAIL_AFTER_EVENTS, &moment);
		again = error && trail_error_code(error) == TRAIL_ERROR_CORRUPT;
		trail_error_destroy(error);
	}
	return moment.time;
}

static struct trail_error *make_tracks(struct view *view)
{
	const struct selection *threads = view->source.threads;
	view->tracks = calloc(threads->count + 1, sizeof(*view->tracks));
	if (!view->tracks)
		return error_no_memory();
	for (size_t i = 0; i < threads->count; i++) {
		struct selection_range range = threads->ranges[i];
		const struct trail_stream *thread =
			trail_stream_find(view->source.trail, range.stream);
		if (range.from < range.to)
			view->tracks[view->track_count++] =
				(struct view_track){range, thread->pid, thread->tid, thread->name,
						    .start_time = thread->start_time};
	}
	return NULL;
}

static void choose_grid(struct view *view)
{
	uint64_t positions = 0;
	uint64_t time = 0;
	for (size_t i = 0; i < view->track_count; i++) {
		struct view_track *track = &view->tracks[i];
		track->start_time = view_time_at(view, track, track->range.from);
		track->end_time = view_time_at(view, track, track->range.to);
		track->end_time = MAX(track->end_time, track->start_time);
		positions += track->range.to - track->range.from;
		time += track->end_time - track->start_time;
	}
	unsigned shift = grid_shift(positions, SUMMARY_LINES);
	view->grid = (struct grid){MIN(shift, SUMMARY_SHIFT_MAX), grid_shift(time, SUMMARY_LINES)};
}

static struct trail_error *find_crash(struct view *view)
{
	const struct view_source *source = &view->source;
	const struct selection_range *range = crash_find(source->trail, source->threads);
	if (!range || range->to < trail_stream_find(source->trail, range->stream)->end)
		return NULL;
	struct history_sources sources = {source->trail, source->symbols, view->stacks, NULL};
	struct trail_error *error = crash_analyse(&sources, range->stream, &view->crash);
	if (error && trail_error_code(error) == TRAIL_ERROR_CORRUPT)
		view_note_damage(view, TAKE(error));
	return error;
}

static struct trail_error *summarise(struct view *view)
{
	if (!view->track_count)
		return error_new(TRAIL_ERROR_RANGE,
				 "there are no instructions or samples to show; 'backtrail info' "
				 "says what the trail holds");
	choose_grid(view);
	struct trail_error *error = calls_summarise(view);
	if (view->is_sampled)
		return error;
	for (size_t i = 0; i < view->track_count && !error; i++) {
		struct view_track *track = &view->tracks[i];
		error = marks_find(view, track->range, view->grid, &track->marks);
		for (size_t j = 0; j < track->marks.count; j++)
			view->event_count += track->marks.items[j].count;
	}
	return error ? error : find_crash(view);
}

struct trail_error *view_create(const struct view_source *source, struct view **out)
{
	struct view *view = calloc(1, sizeof(*view));
	if (!view)
		return error_no_memory();
	const struct trail *trail = source->trail;
	const struct trail_info *info = trail_info(trail);
	view->source = *source;
	view->is_damaged = info->damaged;
	view->is_sampled = !info->instructions && (info->parts & TRAIL_PART_SAMPLES);

	struct trail_error *error =
		stacks_create(trail, source->symbols, source->progress, &view->stacks);
	error = error ? error : stacks_create(trail, source->symbols, NULL, &view->totals_stacks);
	error = error ? error : trail_clock_create(trail, &view->clock);
	error = error ? error : (view->is_sampled ? sampled_tracks_make : make_tracks)(view);
	error = error ? error : summarise(view);
	view->function_count = symbols_function_count(source->symbols);
	if (!error && !(view->has_run = calloc(view->function_count + 1, sizeof(bool))))
		error = error_no_memory();
	if (error) {
		view_destroy(view);
		return error;
	}
	view->source.damage = NULL;
	view->stacks->progress = NULL;
	*out = view;
	return NULL;
}

void view_destroy(struct view *view)
{
	if (!view)
		return;
	for (size_t i = 0; i < view->track_count; i++) {
		free(view->tracks[i].calls.items);
		free(view->tracks[i].samples);
		marks_release(&view->tracks[i].marks);
	}
	free(view->tracks);
	free(view->milestones);
	free(view->has_run);
	free(view->sampled_stacks);
	crash_release(&view->crash);
	code_counts_release(&view->counts);
	trail_clock_destroy(view->clock);
	stacks_destroy(view->totals_stacks);
	stacks_destroy(view->stacks);
	free(view);
}
