#include "replay/search.h"

#include "replay/windows.h"

struct search {
	struct trail_replay *replay;
	const struct point_table *points;
	bool is_forwards;
	uint64_t from;
	uint64_t limit;
	struct search_stop stop;
};

static bool find_touch(const struct search *search, uint64_t start, uint64_t size, uint32_t access,
		       struct search_stop *stop)
{
	const struct watched_range *range =
		point_table_find_range(search->points, start, size, access);
	if (range) {
		stop->range = *range;
		stop->address = start > range->address ? start : range->address;
	}
	return range;
}

static bool instruction_touches(const struct search *search, const struct note *note,
				struct search_stop *stop)
{
	struct isa_accesses accesses;
	if (!note_accesses(note, &accesses))
		return find_touch(search, 0, UINT64_MAX, RANGE_WRITE, stop);
	for (const struct isa_access *access = accesses.items;
	     access < accesses.items + accesses.count; access++) {
		uint32_t kinds = (access->flags & ACCESS_WRITE ? RANGE_WRITE : 0u) |
				 (access->flags & ACCESS_READ ? RANGE_READ : 0u);
		if (find_touch(search, access->address, access->size, kinds, stop))
			return true;
	}
	return false;
}

/* An entry, or the first part of a `rep` instruction, comes between the instruction before its
 * clock and the one at it. */
static bool describe(const struct search *search, const struct note *note, struct search_stop *stop)
{
	const struct watch_note *head = note->head;
	*stop = (struct search_stop){SEARCH_WATCHPOINT, head->clock, .stream = head->stream};
	switch (head->kind) {
	case NOTE_BREAKPOINT:
		stop->result = SEARCH_BREAKPOINT;
		return head->clock != search->from;
	case NOTE_INSTRUCTION:
		stop->clock += search->is_forwards;
		return instruction_touches(search, note, stop);
	case NOTE_PARTIAL_REPEAT:
		stop->clock -= !search->is_forwards;
		return head->clock && instruction_touches(search, note, stop);
	case NOTE_ENTRY:
		stop->clock -= !search->is_forwards;
		return head->clock && head->entry_kind == STATE_WRITE &&
		       find_touch(search, head->fields[0], head->fields[2], RANGE_WRITE, stop);
	default:
		return false;
	}
}

static bool has_stop(void *context, uint64_t clock)
{
	const struct search *search = context;
	(void)clock;
	return search->is_forwards && search->stop.result;
}

static struct trail_error *take_note(void *context, const struct note *note)
{
	struct search *search = context;
	struct search_stop stop;
	if (!has_stop(search, 0) && describe(search, note, &stop) &&
	    (search->is_forwards ? stop.clock <= search->limit : stop.clock >= search->limit))
		search->stop = stop;
	return NULL;
}

static struct trail_error *search_stretch(void *context, const struct session *start,
					  struct goal goal, uint64_t notes_max,
					  struct pass_outcome *out)
{
	struct search *search = context;
	struct note_pass pass = {0, notes_max, take_note, has_stop, search};
	search->stop.result = SEARCH_NOTHING;
	struct trail_error *err = note_pass_run(&search->replay->replayer, start, goal, &pass, out);
	out->has_hit = search->stop.result;
	return err;
}

static struct trail_error *search_forwards(struct search *search, uint64_t *clear_until)
{
	struct pass_outcome outcome;
	struct goal goal = GOAL_NONE;
	goal.clock = search->limit + (search->limit != UINT64_MAX);
	struct trail_error *err =
		search_stretch(search, &search->replay->now, goal, UINT64_MAX, &outcome);
	/* A breakpoint just where it was cancelled would be skipped by the next search. */
	*clear_until = outcome.clock - (outcome.clock > search->from);
	if (err && search->stop.result && trail_error_code(err) == TRAIL_ERROR_CANCELLED) {
		trail_error_destroy(err);
		return NULL;
	}
	return err;
}

static struct trail_error *search_backwards(struct search *search, uint64_t *clear_from)
{
	struct windows windows = {search->replay->now.schedule.image, GOAL_NONE, search->limit,
				  search_stretch, .context = search};
	windows.goal.clock = search->from;
	struct trail_error *err = windows_search(search->replay, &windows);
	*clear_from = windows.clear_from;
	return err;
}

static struct trail_error *go(struct trail_replay *replay, const struct replay_image *image,
			      uint64_t clock)
{
	struct goal goal = GOAL_NONE;
	enum arrival arrival;
	goal.clock = clock;
	return replay_go(replay, image, goal, &arrival);
}

struct trail_error *replay_go_to_clock(struct trail_replay *replay, uint64_t clock)
{
	return replay->now.machine ? go(replay, replay->now.schedule.image, clock)
				   : replay_nowhere();
}

/* After a cancellation, it goes towards the clock only as far as checkpoints make quick. */
static struct trail_error *give_up(struct search *search, const struct replay_image *image,
				   uint64_t clock)
{
	struct trail_replay *replay = search->replay;
	struct trail_replay_options *options = &replay->replayer.options;
	trail_replay_progress *progress = options->progress;
	uint64_t known = replay->checkpoints[replay->checkpoint_count - 1].session.schedule.clock;
	known = known > search->from ? known : search->from;
	if (known < clock) {
		search->stop.result = SEARCH_NOTHING;
		clock = known;
	}
	options->progress = NULL;
	struct trail_error *err = go(replay, image, clock);
	options->progress = progress;
	return err;
}

struct trail_error *replay_search(struct trail_replay *replay, const struct point_table *points,
				  enum search_direction direction, uint64_t limit,
				  struct search_stop *out)
{
	if (!replay->now.machine)
		return replay_nowhere();
	const struct replay_image *image = replay->now.schedule.image;
	struct search search = {replay, points, direction == SEARCH_FORWARDS, replay_clock(replay),
				.limit = limit};
	struct trail_error *err = NULL;
	uint64_t clear = limit;
	point_table_copy(note_points(&replay->replayer), points);
	if ((points->breakpoint_count || points->range_count) &&
	    (search.is_forwards ? limit >= search.from : limit < search.from))
		err = (search.is_forwards ? search_forwards : search_backwards)(&search, &clear);
	if (err) {
		search.stop.result = SEARCH_NOTHING;
	} else {
		clear = search.stop.result ? search.stop.clock : limit;
		err = go(replay, image, clear);
	}
	if (err && trail_error_code(err) == TRAIL_ERROR_CANCELLED) {
		trail_error_destroy(err);
		err = give_up(&search, image, clear);
	}
	search.stop.clock = replay_clock(replay);
	if (!err)
		*out = search.stop;
	return err;
}
