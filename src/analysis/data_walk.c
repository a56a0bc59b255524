#include "analysis/data_walk.h"

#include <backtrail/cursor.h>
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "engine/context.h"
#include "replay/notes.h"
#include "replay/replay.h"

struct data_walk {
	const struct trail *trail;
	struct trail_replay *replay; /* NULL if the accesses are events */
	struct trail_cursor *cursor;
	struct selection_range range;
	data_visitor *visit;
	void *context;

	const struct trail_step *run; /* that holds the next instruction; or NULL */
	uint32_t done;		      /* of that run */
	uint64_t address;
	struct executed next; /* it gathers its accesses until it is visited */
	bool has_note;	      /* for it */
	bool must_look_ahead; /* for how far its string instruction got */
	uint64_t count_before;
	uint32_t elements[DATA_ACCESSES_MAX];
	bool is_downward;
};

static void add_access(struct data_walk *walk, uint64_t address, uint64_t size, bool is_write)
{
	if (walk->next.access_count < DATA_ACCESSES_MAX)
		walk->next.accesses[walk->next.access_count++] =
			(struct data_access){address, size, is_write};
}

/* Leaves `run` NULL at the stream's end. */
static struct trail_error *find_run(struct data_walk *walk)
{
	const struct trail_step *step;
	struct trail_error *err;
	walk->run = NULL;
	while (!(err = trail_cursor_next(walk->cursor, &step)) && step->event) {
		if (step->event->kind == TRAIL_EVENT_ACCESS && !walk->replay)
			add_access(walk, step->event->access.address, step->event->access.size,
				   step->event->access.is_write);
	}
	if (!err && step->kind == TRAIL_STEP_RUN) {
		walk->run = step;
		walk->done = 0;
		walk->address = step->address;
	}
	return err;
}

static struct trail_error *visit_next(struct data_walk *walk)
{
	const struct trail_block *block = walk->run->block;
	struct executed *next = &walk->next;
	uint64_t inside = walk->address - block->address;
	next->position.index = walk->run->position.index + walk->done;
	next->address = walk->address;
	next->module = block->module;
	next->offset = block->module ? block->module_offset + inside : walk->address;
	next->isa = block->isa;
	next->size = block->lengths[walk->run->first + walk->done++];
	walk->address += next->size;
	next->size = next->size < sizeof(next->bytes) ? next->size : sizeof(next->bytes);
	memcpy(next->bytes, block->bytes + inside, next->size);
	struct trail_error *err =
		next->position.index < walk->range.to ? walk->visit(walk->context, next) : NULL;
	next->position.index++;
	next->access_count = 0;
	walk->has_note = false;
	return err;
}

static struct trail_error *visit_before(struct data_walk *walk, uint64_t index)
{
	struct trail_error *err = NULL;
	while (!err && walk->next.position.index < index) {
		if (!walk->run || walk->done == walk->run->count)
			err = find_run(walk);
		if (err || !walk->run)
			break;
		err = visit_next(walk);
	}
	return err;
}

static struct trail_error *take_instruction(struct data_walk *walk, const struct note *note)
{
	struct isa_accesses accesses;
	if (!note_accesses(note, &accesses))
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "can't tell what the instruction at %" PRIu32 ":%" PRIu64
				 " touches",
				 note->head->stream, note->head->index);
	for (const struct isa_access *access = accesses.items;
	     access < accesses.items + accesses.count; access++) {
		if ((access->flags & ACCESS_AT_MOST) && access->element &&
		    note->head->kind == NOTE_INSTRUCTION &&
		    walk->next.access_count < DATA_ACCESSES_MAX) {
			walk->must_look_ahead = true;
			walk->elements[walk->next.access_count] = access->element;
			walk->count_before = note->head->registers[RCX];
			walk->is_downward = access->flags & ACCESS_DOWNWARD;
		}
		if (access->flags & ACCESS_READ)
			add_access(walk, access->address, access->size, false);
		if (access->flags & ACCESS_WRITE)
			add_access(walk, access->address, access->size, true);
	}
	return NULL;
}

/* A fault that grows the stack brings a second note of one instruction. */
static struct trail_error *take_note(void *context, const struct note *note)
{
	struct data_walk *walk = context;
	const struct watch_note *head = note->head;
	bool is_stored = head->kind == NOTE_ENTRY && head->entry_kind == STATE_WRITE &&
			 head->fields[1] == STATE_BY_INSTRUCTION;
	uint64_t index = head->index - is_stored;
	if (walk->must_look_ahead || head->stream != walk->range.stream ||
	    (head->kind >= NOTE_ENTRY && !is_stored) || index < walk->next.position.index ||
	    index >= walk->range.to)
		return NULL;
	struct trail_error *err = visit_before(walk, index);
	if (err || walk->has_note)
		return err;
	if (is_stored)
		add_access(walk, head->fields[0], head->fields[2], true);
	walk->has_note = head->kind == NOTE_INSTRUCTION;
	return is_stored ? NULL : take_instruction(walk, note);
}

static bool needs_replay(void *context, uint64_t clock)
{
	(void)clock;
	return ((const struct data_walk *)context)->must_look_ahead;
}

/* A repeated comparison stops early, and rcx then tells where. */
static struct trail_error *look_ahead(struct data_walk *walk)
{
	struct trail_position after = {walk->range.stream, walk->next.position.index + 1};
	const struct trail_registers *registers;
	struct trail_error *err = trail_replay_seek(walk->replay, after);
	err = err ? err : trail_replay_registers(walk->replay, after.stream, &registers);
	for (size_t i = 0; !err && i < walk->next.access_count; i++) {
		struct data_access *access = &walk->next.accesses[i];
		uint64_t size =
			(walk->count_before - registers->general[TRAIL_RCX]) * walk->elements[i];
		if (walk->elements[i] && size < access->size) {
			access->address += walk->is_downward ? access->size - size : 0;
			access->size = size;
		}
		walk->elements[i] = 0;
	}
	walk->must_look_ahead = false;
	return err ? err : visit_before(walk, after.index);
}

/* Gets to the range's end, to the next exec, or past an instruction that needs a look ahead. */
static struct trail_error *replay_stretch(struct data_walk *walk)
{
	struct trail_replay *replay = walk->replay;
	struct point_table *points = note_points(&replay->replayer);
	struct note_pass pass = {0, UINT64_MAX, take_note, needs_replay, walk};
	struct pass_outcome outcome;
	struct trail_position start = walk->next.position;
	struct trail_error *err = trail_replay_seek(replay, start);
	if (err)
		return err;
	const struct replay_image *image = replay->now.schedule.image;
	uint64_t last = image->threads[image_thread_of(image, start.stream)].last;
	struct goal goal = GOAL_NONE;
	goal.position = (struct trail_position){start.stream,
						last < walk->range.to ? last : walk->range.to};
	if (goal.position.index <= start.index)
		return error_new(TRAIL_ERROR_RANGE,
				 "the state ends at %" PRIu32 ":%" PRIu64
				 "; `backtrail verify` says why",
				 start.stream, start.index);
	point_table_clear(points);
	point_table_add_range(points,
			      (struct watched_range){0, UINT64_MAX, RANGE_READ | RANGE_WRITE});
	err = note_pass_run(&replay->replayer, &replay->now, goal, &pass, &outcome);
	return err		       ? err
	       : walk->must_look_ahead ? look_ahead(walk)
				       : visit_before(walk, goal.position.index);
}

struct trail_error *data_walk_range(struct data_walk *walk, struct selection_range range,
				    data_visitor *visit, void *context)
{
	struct trail_position start = {range.stream, range.from};
	struct trail_error *err =
		walk->cursor ? trail_cursor_seek(walk->cursor, start, TRAIL_BEFORE_EVENTS)
			     : trail_cursor_create(walk->trail, start, &walk->cursor);
	walk->range = range;
	walk->visit = visit;
	walk->context = context;
	walk->run = NULL;
	walk->next.position = start;
	walk->next.access_count = 0;
	while (!err && walk->replay && walk->next.position.index < range.to) {
		uint64_t before = walk->next.position.index;
		err = replay_stretch(walk);
		if (walk->next.position.index == before)
			break;
	}
	return err ? err : visit_before(walk, range.to);
}

/* A source that logs accesses has made some within a stream's first few events. */
bool data_is_logged(const struct trail *trail)
{
	const size_t events_tried = 10000;
	bool is_found = false;
	for (size_t i = 0; !is_found && i < trail_stream_count(trail); i++) {
		const struct trail_stream *stream = trail_stream_at(trail, i);
		struct trail_events *events = NULL;
		const struct trail_event *event;
		struct trail_error *err = trail_events_create(
			trail, (struct trail_position){stream->id, stream->first},
			TRAIL_BEFORE_EVENTS, &events);
		for (size_t tried = 0; !err && !is_found && tried < events_tried &&
				       !(err = trail_events_next(events, &event)) && event;
		     tried++)
			is_found = event->kind == TRAIL_EVENT_ACCESS;
		trail_error_destroy(err);
		trail_events_destroy(events);
	}
	return is_found;
}

struct trail_error *data_walk_create(const struct trail *trail, struct data_walk **out)
{
	AUTO_FREE struct data_walk *walk = calloc(1, sizeof(*walk));
	if (!walk)
		return error_no_memory();
	walk->trail = trail;
	struct trail_error *err = NULL;
	if (trail_info(trail)->parts & TRAIL_PART_STATE)
		err = trail_replay_create(trail, NULL, &walk->replay);
	else if (!data_is_logged(trail))
		err = error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"%s holds no data addresses; record with --state, or under QEMU with "
			"--data",
			trail_info(trail)->path);
	if (!err)
		*out = TAKE(walk);
	return err;
}

void data_walk_destroy(struct data_walk *walk)
{
	if (!walk)
		return;
	trail_cursor_destroy(walk->cursor);
	trail_replay_destroy(walk->replay);
	free(walk);
}
