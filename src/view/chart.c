/* One track's calls and events, at the level of detail that a screen can show. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "trail/search.h"
#include "view/tracks.h"

#define COLUMNS_MAX 8192u

/* A range of more of the summary's cells than this is drawn from the summary alone. */
#define DECODED_CELLS_MAX 1024u

#define CALL_FLAG_BITS 4

/* Six numbers a call, as differences, since they are most of a page's size. */
static void put_calls(const struct call_list *list, struct json_writer *json)
{
	struct extent last = {0};
	json_open_array(json, "calls");
	for (size_t i = 0; i < list->count; i++) {
		const struct call *call = &list->items[i];
		const struct extent *extent = &call->extent;
		(void)fprintf(json->out,
			      "%s%" PRId64 ",%" PRIu64 ",%" PRId64 ",%" PRId64 ",%" PRIu32 ",%d",
			      i ? "," : "", (int64_t)(extent->to - last.to),
			      extent->to - extent->from,
			      (int64_t)(extent->end_time - last.end_time),
			      (int64_t)(extent->end_time - extent->start_time), call->function,
			      call->depth << CALL_FLAG_BITS | call->flags);
		last = *extent;
	}
	json_close_array(json);
}

static struct trail_error *add_from_summary(const struct view_track *track,
					    struct selection_range range, struct grid grid,
					    struct call_list *out)
{
	const struct call *calls = track->calls.items;
	for (size_t next = COUNT_LEADING(track->calls.count, calls[i].extent.to < range.from);
	     next < track->calls.count; next++) {
		const struct call *call = &calls[next];
		if (call->extent.from <= range.to && grid_is_crossed(grid, &call->extent) &&
		    !calls_add(out, call))
			return error_no_memory();
	}
	return NULL;
}

static struct trail_error *put_range(struct view *view, const struct view_track *track,
				     struct selection_range range, struct grid grid, bool decodes,
				     struct json_writer *json)
{
	struct call_list calls = {0};
	struct mark_list marks = {0};
	struct trail_error *error = add_from_summary(track, range, grid, &calls);
	if (!error && decodes && view->grid.position_shift)
		error = calls_find_finer(view, track, range, grid, &calls);
	if (!error && !view->is_sampled)
		error = decodes ? marks_find(view, range, grid, &marks)
				: marks_coarsen(track, range, grid, &marks);
	if (!error) {
		json_open_object(json, NULL);
		json_put_unsigned(json, "from", range.from);
		json_put_unsigned(json, "to", range.to);
		json_put_unsigned(json, "start", view_time_at(view, track, range.from));
		json_put_unsigned(json, "end", view_time_at(view, track, range.to));
		put_calls(&calls, json);
		marks_put(&marks, json);
		json_close_object(json);
	}
	free(calls.items);
	marks_release(&marks);
	return error;
}

/* The first position that the track went on from at that time or later, or else its end. */
static uint64_t position_at(struct view *view, const struct view_track *track, uint64_t time)
{
	uint64_t first = track->range.from;
	if (time <= track->start_time)
		return first;
	if (time > track->end_time)
		return track->range.to;
	return first +
	       COUNT_LEADING(track->range.to - first, view_time_at(view, track, first + i) < time);
}

struct trail_error *view_put_chart(struct view *view, const struct chart_request *request,
				   struct json_writer *json)
{
	if (request->track >= view->track_count || request->from > request->to || !request->columns)
		return error_new(TRAIL_ERROR_ARGUMENT, "there is no such track or range");
	const struct view_track *track = &view->tracks[request->track];
	uint64_t columns = MIN(request->columns, COLUMNS_MAX);
	struct selection_range range = {track->range.stream, request->from, request->to};
	struct grid grid = {.time_shift = GRID_NO_LINES};
	if (request->by_time) {
		range.from = position_at(view, track, request->from) - 1;
		range.to = position_at(view, track, request->to);
		grid.time_shift = grid_shift(request->to - request->from, columns);
	}
	range.from = MIN(MAX(range.from, track->range.from), track->range.to);
	range.to = MIN(MAX(range.to, range.from), track->range.to);
	grid.position_shift = grid_shift(range.to - range.from, columns);

	bool decodes = (range.to - range.from) >> view->grid.position_shift < DECODED_CELLS_MAX &&
		       (grid.position_shift < view->grid.position_shift ||
			grid.time_shift < view->grid.time_shift);
	return put_range(view, track, range, grid, decodes, json);
}

struct trail_error *view_put_track(struct view *view, const struct view_track *track,
				   struct grid grid, struct json_writer *json)
{
	return put_range(view, track, track->range, grid, !grid.position_shift, json);
}
