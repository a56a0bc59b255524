#include "extract/interference.h"

#include <inttypes.h>

#include "replay/notes.h"

struct check {
	const struct page_history *history;
	const struct foreign_write *writes; /* one for each watched range */
	size_t count;
};

static struct trail_error *check_read(const struct check *check, const struct watch_note *note,
				      const struct isa_access *access)
{
	for (const struct foreign_write *write = check->writes;
	     write < check->writes + check->count; write++) {
		struct watched_range range = {write->range.address, write->range.size, RANGE_READ};
		if (note->index >= write->index &&
		    range_overlaps(&range, access->address, access->size))
			return capture_refuse(
				check->history->span,
				"at %" PRIu32 ":%" PRIu64 " it reads 0x%" PRIx64
				", which another thread (stream %" PRIu32 ") wrote meanwhile",
				note->stream, note->index, range.address, write->stream);
	}
	return NULL;
}

static struct trail_error *take_note(void *context, const struct note *note)
{
	const struct check *check = context;
	struct isa_accesses accesses;
	struct trail_error *err = NULL;
	if (note->head->kind >= NOTE_ENTRY || note->head->stream != check->history->span.stream ||
	    !note_accesses(note, &accesses))
		return NULL;
	for (size_t i = 0; !err && i < accesses.count; i++) {
		if (accesses.items[i].flags & ACCESS_READ)
			err = check_read(check, note->head, &accesses.items[i]);
	}
	return err;
}

/* Each pass watches as many of them as it can. */
#define PASSES_MAX 16

struct trail_error *interference_check(struct trail_replay *replay,
				       const struct page_history *history)
{
	struct point_table *points = note_points(&replay->replayer);
	struct goal goal = GOAL_NONE;
	goal.position = (struct trail_position){history->span.stream, history->span.end};
	goal.on_arrival = true;
	if (history->foreign_count > (size_t)PASSES_MAX * WATCHED_RANGES_MAX)
		return capture_refuse(
			history->span,
			"other threads write %zu places in its pages meanwhile, which "
			"are too many to check",
			history->foreign_count);
	struct trail_error *err = NULL;
	for (size_t done = 0; !err && done < history->foreign_count; done += points->range_count) {
		struct check check = {history, history->foreign + done, 0};
		point_table_clear(points);
		while (done + check.count < history->foreign_count &&
		       point_table_add_range(
			       points, (struct watched_range){
					       check.writes[check.count].range.address,
					       check.writes[check.count].range.size, RANGE_READ}))
			check.count++;
		struct note_pass pass = {0, UINT64_MAX, take_note, NULL, &check};
		struct pass_outcome outcome;
		err = note_pass_run(&replay->replayer, &replay->now, goal, &pass, &outcome);
	}
	return err;
}
