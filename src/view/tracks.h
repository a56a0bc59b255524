/* The inside of a view. A track is one thread's row in the chart. */
#ifndef VIEW_TRACKS_H
#define VIEW_TRACKS_H

#include "analysis/crash.h"
#include "analysis/profile_tally.h"
#include "trail/samples.h"
#include "view/view.h"

/* Lines at every multiple of a power of two, in positions and in time. A level of detail is the
 * calls that cross a line. A call's callers cross it too, and a finer grid has a coarser one's
 * lines, so levels nest. */
struct grid {
	unsigned position_shift;
	unsigned time_shift;
};

#define GRID_NO_LINES 63u

struct extent {
	uint64_t from;
	uint64_t to;
	uint64_t start_time;
	uint64_t end_time;
};

static inline bool grid_is_crossed(struct grid grid, const struct extent *extent)
{
	return ((extent->from ^ extent->to) >> grid.position_shift |
		(extent->start_time ^ extent->end_time) >> grid.time_shift) != 0;
}

/* The finest shift that cuts the length into no more than so many cells. */
static inline unsigned grid_shift(uint64_t length, uint64_t cells)
{
	unsigned shift = 0;
	while (shift < GRID_NO_LINES && length >> shift > cells)
		shift++;
	return shift;
}

/* The page has the same list. */
enum call_flag {
	CALL_INFERRED = 1 << 0,
	CALL_STARTED_EARLIER = 1 << 1,
	CALL_GOES_ON = 1 << 2,
	CALL_UNWOUND = 1 << 3,
};

/* A coroutine's call has one of these for each time that it ran. */
struct call {
	struct extent extent;
	uint32_t function;
	uint16_t depth; /* from 0 */
	uint16_t flags;
};

/* In the order of their ends. */
struct call_list {
	struct call *items;
	size_t count;
	size_t capacity;
};

enum mark_kind {
	MARK_SYSCALL,
	MARK_SIGNAL,
	MARK_GAP,
	MARK_EXCEPTION,
	MARK_NOTE,
	MARK_KINDS,
};

/* An event, which stands for the others of its kind that follow it within a cell of the grid. */
struct mark {
	struct extent extent;
	char *text;
	uint64_t count;
	enum mark_kind kind;
};

struct mark_list {
	struct mark *items;
	size_t count;
	size_t capacity;
	size_t latest[MARK_KINDS]; /* the index of each kind's last, plus 1 */
};

struct track_sample {
	uint64_t time;
	uint32_t node; /* its innermost frame, in the view's `sampled_stacks` */
};

/* In a trail of samples, a position is a sample's number in its thread, and streams are made up. */
struct view_track {
	struct selection_range range;
	uint32_t pid;
	uint32_t tid;
	const char *name;
	uint64_t start_time;
	uint64_t end_time;
	struct call_list calls; /* those that cross the view's grid */
	struct mark_list marks;

	struct track_sample *samples;
	size_t sample_capacity;
	uint64_t sample_interval; /* the median */
};

struct sampled_frame {
	uint32_t parent;
	uint32_t function;
	uint32_t depth;
};

/* There is a milestone after each so many calls. */
#define MILESTONE_CALLS (1u << 12)

struct view {
	struct view_source source;
	struct view_track *tracks;
	size_t track_count;
	struct grid grid;
	uint32_t function_count;
	uint64_t call_count;
	uint64_t event_count;
	struct trail_position *milestones;
	size_t milestone_count;
	size_t milestone_capacity;
	bool is_damaged;
	bool is_too_deep;
	struct crash crash;

	bool is_sampled;
	struct sample_event sample_event;
	struct sampled_frame *sampled_stacks; /* the first is the root */

	/* For charts. */
	struct stacks *stacks;
	struct trail_clock *clock;
	/* For totals. */
	struct stacks *totals_stacks;
	bool *has_run; /* by function, as far as totals were asked for */
	/* For listings. */
	struct code_counts counts;
	bool has_counts;
};

/* Tells the client of each change of stack in the ranges, whether the trail has flow or samples.
 * Its context is the profiler, whose `stacks` must be set. Damage counts as a gap. */
struct trail_error *view_play(struct view *view, struct profiler *profiler,
			      const struct selection *ranges, struct pass_client client);

/* Every track's range. */
struct trail_error *view_select_all(const struct view *view, struct selection *out);

/* When the track went on from that position. For charts only. */
uint64_t view_time_at(struct view *view, const struct view_track *track, uint64_t position);

/* Fills each track's `calls`, and coarsens the view's grid if they would be too many. */
struct trail_error *calls_summarise(struct view *view);

/* Adds the calls that touch the range and cross the grid, but not the view's. */
struct trail_error *calls_find_finer(struct view *view, const struct view_track *track,
				     struct selection_range range, struct grid grid,
				     struct call_list *out);

bool calls_add(struct call_list *list, const struct call *call);

/* Adds the events in the range, both edges included, merged by the grid. */
struct trail_error *marks_find(struct view *view, struct selection_range range, struct grid grid,
			       struct mark_list *out);

/* The same, from the track's own marks. */
struct trail_error *marks_coarsen(const struct view_track *track, struct selection_range range,
				  struct grid grid, struct mark_list *out);

void marks_put(const struct mark_list *list, struct json_writer *json);
void marks_release(struct mark_list *list);

/* Makes the tracks. */
struct trail_error *sampled_tracks_make(struct view *view);

void sampled_tracks_play(const struct view *view, struct selection_range range,
			 struct stopwatch *watch, const struct observer *observer);

/* As view_put_chart(), for a whole track: by the finest grid or one no finer than the view's. */
struct trail_error *view_put_track(struct view *view, const struct view_track *track,
				   struct grid grid, struct json_writer *json);

/* A callback for damage that was reported when the view was made. */
void view_drop_damage(void *context, struct trail_error *error);

/* One for damage that is new; its context is the view. */
void view_note_damage(void *context, struct trail_error *error);

#endif
