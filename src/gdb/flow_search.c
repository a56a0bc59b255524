/* A chunk lists its distinct runs apart from its path. So a long search reads only those lists, and
 * walks a chunk only if one of its runs passes over a breakpoint, or a signal falls in it. */
#include "gdb/flow_search.h"

#include <string.h>

#include "analysis/stack_pieces.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/flow_image.h"
#include "gdb/flow_walk.h"
#include "trail/reader.h"
#include "trail/search.h"

/* Blocks with higher numbers are looked at afresh in each chunk. */
#define REMEMBERED_BLOCKS (1u << 22)
#define REACH_NEVER (TRAIL_BLOCK_INSTRUCTIONS_MAX + 1)

struct flow_search {
	const struct trail *trail;
	struct trail_cursor *cursor;
	struct trail_events *events;
	struct space_code *code;
	struct flow flow;
	struct flow_image *image; /* may be NULL */
	bool looks_for_hidden;

	uint64_t *breakpoints; /* ascending */
	size_t breakpoint_count;
	size_t breakpoint_capacity;

	/* For each block of one space: how long a run must be to meet a breakpoint; 0 if unknown.
	 */
	uint16_t *reaches;
	uint32_t reaches_space;
};

struct sweep {
	struct flow_search *search;
	const struct flow_span *span;
	const struct resumption *how;
	struct gdb_client *client;
	const struct flow_chunk *chunks;
	size_t chunk_count;
	struct flow_arrival arrival;
	bool has_arrived;
};

struct trail_error *flow_search_create(const struct trail *trail, struct flow_search **out)
{
	struct flow_search *search = calloc(1, sizeof(*search));
	if (!search)
		return error_no_memory();
	search->trail = trail;
	*out = search;
	return NULL;
}

void flow_search_destroy(struct flow_search *search)
{
	if (!search)
		return;
	trail_cursor_destroy(search->cursor);
	trail_events_destroy(search->events);
	space_code_close(search->code);
	flow_release(&search->flow);
	free(search->breakpoints);
	free(search->reaches);
	free(search);
}

void flow_search_heed_image(struct flow_search *search, struct flow_image *image)
{
	search->image = image;
}

static struct stack_place place_of(const struct trail_block *block)
{
	return (struct stack_place){block->address, block_offset(block), block->module};
}

static bool is_hidden(const struct flow_search *search, const struct trail_block *block)
{
	return search->looks_for_hidden && flow_image_hides(search->image, place_of(block));
}

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool take_breakpoints(struct flow_search *search, const struct stop_points *points)
{
	if (!ARRAY_RESERVE(search->breakpoints, search->breakpoint_capacity, points->count + 1))
		return false;
	search->breakpoint_count = 0;
	for (size_t i = 0; i < points->count; i++)
		if (!point_is_watch(&points->items[i]))
			search->breakpoints[search->breakpoint_count++] = points->items[i].address;
	qsort(search->breakpoints, search->breakpoint_count, sizeof(uint64_t), compare_addresses);
	search->reaches_space = 0;
	return true;
}

static bool has_breakpoint(const struct flow_search *search, uint64_t address, uint64_t size)
{
	size_t below = COUNT_LEADING(search->breakpoint_count, search->breakpoints[i] < address);
	return below < search->breakpoint_count && search->breakpoints[below] - address < size;
}

static uint16_t block_reach(const struct flow_search *search, const struct trail_block *block)
{
	if (is_hidden(search, block))
		return 1;
	if (!has_breakpoint(search, block->address, block->size))
		return REACH_NEVER;
	uint64_t address = block->address;
	for (uint16_t i = 0; i < block->count; address += block->lengths[i++])
		if (has_breakpoint(search, address, 1))
			return (uint16_t)(i + 1);
	return REACH_NEVER;
}

static struct trail_error *read_runs(struct flow_search *search, const struct flow_chunk *chunk)
{
	if (search->reaches_space != chunk->space) {
		/* Fresh pages cost nothing until they are used. */
		free(search->reaches);
		search->reaches = calloc(REMEMBERED_BLOCKS, sizeof(*search->reaches));
		search->reaches_space = search->reaches ? chunk->space : 0;
	}
	if (!search->reaches)
		return error_no_memory();
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(search->trail, chunk->stored, &payload);
	if (!err)
		err = flow_decode_runs(&search->flow, payload, chunk->stored->raw_size);
	return err ? err : flow_enter_space(search->trail, &search->code, chunk->space);
}

/* What can't be read may hold one: the cursor then meets the same trouble, and deals with it. */
static bool may_hold_breakpoint(struct flow_search *search, const struct flow_chunk *chunk)
{
	if (search->breakpoint_count == 0 && !search->looks_for_hidden)
		return false;
	struct trail_error *err = read_runs(search, chunk);
	bool found = false;
	for (uint32_t i = 0; !err && !found && i < search->flow.run_count; i++) {
		struct flow_run run = search->flow.runs[i];
		uint16_t unkept = 0;
		uint16_t *reach =
			run.block < REMEMBERED_BLOCKS ? &search->reaches[run.block] : &unkept;
		const struct trail_block *block = NULL;
		if (!*reach && !(err = space_code_block(search->code, run.block, &block)))
			*reach = block_reach(search, block);
		found = run.count >= *reach;
	}
	bool failed = err;
	trail_error_destroy(err);
	return found || failed;
}

static bool stops_for(const struct sweep *sweep, const struct trail_event *event)
{
	if (!flow_is_placed_signal(event))
		return false;
	uint32_t bit = (uint32_t)event->signal.number - 1;
	return sweep->how->steps || !event->signal.handler || bit >= 64 ||
	       !(sweep->how->points->passed_signals >> bit & 1);
}

static bool may_hold_signal(const struct sweep *sweep, const struct flow_chunk *chunk)
{
	struct flow_search *search = sweep->search;
	struct trail_error *err =
		search->events
			? trail_events_seek(search->events, chunk->first, TRAIL_BEFORE_EVENTS)
			: trail_events_create(search->trail, chunk->first, TRAIL_BEFORE_EVENTS,
					      &search->events);
	const struct trail_event *event = NULL;
	bool found = false;
	while (!err && !found && !(err = trail_events_next(search->events, &event)) && event &&
	       event->position.index <= flow_chunk_limit(chunk))
		found = stops_for(sweep, event);
	bool failed = err;
	trail_error_destroy(err);
	return found || failed;
}

static void arrive(struct sweep *sweep, struct flow_place place, enum stop_kind kind)
{
	sweep->arrival.place = place;
	sweep->arrival.kind = kind;
	sweep->has_arrived = true;
}

static void arrive_at_edge(struct sweep *sweep)
{
	if (sweep->how->backwards)
		arrive(sweep, (struct flow_place){.index = sweep->span->first}, STOP_HISTORY_BEGIN);
	else
		arrive(sweep, sweep->span->last, STOP_HISTORY_END);
}

static bool is_outside(const struct flow_span *span, struct flow_place place)
{
	if (place.index == span->last.index && span->last.at_signal && !place.at_signal)
		return true;
	return place.index < span->first || place.index > span->last.index;
}

static void arrive_inside(struct sweep *sweep, struct flow_place place, enum stop_kind kind)
{
	if (is_outside(sweep->span, place))
		arrive_at_edge(sweep);
	else
		arrive(sweep, place, kind);
}

/* The chunk that a move from `index` reads first; NULL at a hole or the stream's edge. */
static const struct flow_chunk *chunk_ahead(const struct sweep *sweep, uint64_t index)
{
	uint64_t instruction = index - sweep->how->backwards;
	size_t through = flow_chunks_through(sweep->chunks, sweep->chunk_count, instruction);
	const struct flow_chunk *chunk = through ? &sweep->chunks[through - 1] : NULL;
	return chunk && instruction < flow_chunk_limit(chunk) ? chunk : NULL;
}

static uint64_t far_edge(const struct sweep *sweep, const struct flow_chunk *chunk)
{
	return sweep->how->backwards ? chunk->first.index : flow_chunk_limit(chunk);
}

/* The cursor has just passed a chunk's last run in this direction, and stands at `index`. */
static struct trail_error *skip_chunks(struct sweep *sweep, uint64_t index)
{
	uint64_t start = index;
	for (const struct flow_chunk *chunk; (chunk = chunk_ahead(sweep, index));) {
		struct flow_place here = {.index = index};
		if (!is_outside(sweep->span, here) && client_interrupted(sweep->client)) {
			arrive(sweep, here, STOP_INTERRUPTED);
			return NULL;
		}
		if (sweep->how->steps || may_hold_breakpoint(sweep->search, chunk) ||
		    may_hold_signal(sweep, chunk))
			break;
		sweep->arrival.chunks_skipped++;
		index = far_edge(sweep, chunk);
		if (is_outside(sweep->span, (struct flow_place){index, .at_signal = true}))
			break;
	}
	if (index == start)
		return NULL;
	return trail_cursor_seek(sweep->search->cursor,
				 (struct trail_position){sweep->span->stream, index},
				 sweep->how->backwards ? TRAIL_AFTER_EVENTS : TRAIL_BEFORE_EVENTS);
}

static void take_run(struct sweep *sweep, const struct trail_step *run)
{
	const struct resumption *how = sweep->how;
	if (is_hidden(sweep->search, run->block)) {
		uint64_t index = run->position.index + (how->backwards ? run->count : 0);
		sweep->arrival.hidden = place_of(run->block);
		arrive_inside(sweep, (struct flow_place){.index = index}, STOP_LIBRARIES);
		return;
	}
	if (!how->steps && !has_breakpoint(sweep->search, run->block->address, run->block->size))
		return;
	for (uint32_t seen = 0; seen < run->count && !sweep->has_arrived; seen++) {
		uint32_t i = how->backwards ? run->count - 1 - seen : seen;
		uint64_t address = run->address + flow_run_size(run, i);
		struct flow_place place = {.index = run->position.index + i};
		if (how->steps && (address < how->range_start || address >= how->range_end))
			arrive_inside(sweep, place, STOP_STEPPED);
		else if (has_breakpoint(sweep->search, address, 1))
			arrive_inside(sweep, place, STOP_BREAKPOINT);
	}
}

static void take_event(struct sweep *sweep, const struct trail_event *event)
{
	const struct resumption *how = sweep->how;
	if (event->kind == TRAIL_EVENT_GAP && how->steps && !event->gap.passage)
		client_print(sweep->client, "[Crossed a gap: %s]", flow_gap_text(event));
	if (!stops_for(sweep, event))
		return;
	/* Told of a signal during a step, GDB would wait for its handler to return. */
	sweep->arrival.signal = event->signal.number;
	arrive_inside(sweep, (struct flow_place){event->position.index, .at_signal = true},
		      how->steps && how->backwards ? STOP_STEPPED : STOP_SIGNAL);
}

static struct trail_error *sweep_on(struct sweep *sweep)
{
	bool backwards = sweep->how->backwards;
	uint64_t edge = 0; /* of the chunk that it is in; 0 if that is unknown */
	struct trail_error *err = NULL;
	while (!err && !sweep->has_arrived) {
		const struct trail_step *step = NULL;
		if ((err = flow_walk_move(sweep->search->cursor, backwards, &step)))
			break;
		uint64_t index = step->position.index;
		if (step->kind == TRAIL_STEP_END ||
		    (backwards ? index + step->count < sweep->span->first
			       : index > sweep->span->last.index)) {
			arrive_at_edge(sweep);
		} else if (step->kind != TRAIL_STEP_RUN) {
			take_event(sweep, step->event);
			edge = 0;
		} else {
			take_run(sweep, step);
			if (!edge)
				edge = far_edge(sweep, chunk_ahead(sweep, index + backwards));
			if (!sweep->has_arrived && edge == index + (backwards ? 0 : step->count)) {
				err = skip_chunks(sweep, edge);
				edge = 0;
			}
		}
	}
	return err;
}

struct trail_error *flow_search_run(struct flow_search *search, const struct flow_span *span,
				    struct flow_place from, const struct resumption *how,
				    struct gdb_client *client, struct flow_arrival *out)
{
	if (!take_breakpoints(search, how->points))
		return error_no_memory();
	search->looks_for_hidden =
		!how->steps && search->image && flow_image_hides_any(search->image);
	struct sweep sweep = {.search = search, .span = span, .how = how, .client = client};
	sweep.chunks = trail_flow_chunks(search->trail, span->stream, &sweep.chunk_count);

	bool leaves_instruction =
		(how->steps || how->passes_breakpoint) && !how->backwards && !from.at_signal;
	bool before_events = leaves_instruction || (how->backwards && from.at_signal);
	struct trail_position start = {span->stream, from.index + leaves_instruction};
	struct trail_error *err =
		flow_walk_seek(search->trail, &search->cursor, start,
			       before_events ? TRAIL_BEFORE_EVENTS : TRAIL_AFTER_EVENTS);
	if (!err && !(err = sweep_on(&sweep)))
		*out = sweep.arrival;
	return err;
}
