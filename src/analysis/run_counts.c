#include "analysis/run_counts.h"

#include <backtrail/cursor.h>
#include <string.h>

#include "analysis/pair_map.h"
#include "analysis/run_scan.h"
#include "base/array.h"

/* Most steps are between two of the chunk's runs that have followed each other just before. */
#define RECENT_LINKS (1u << 15)

struct recent_link {
	uint32_t steps; /* the earlier in the high half */
	uint32_t count; /* 0 if it is unused */
};

struct counter {
	const struct code_counts_request *request;
	struct run_counts *counts;
	struct run_scan scan;
	struct pair_map run_numbers;
	struct pair_map link_places; /* from 1 */
	size_t run_capacity, link_capacity, code_size, code_capacity;
	uint32_t last; /* the run that came before */
	uint64_t table;
	uint32_t numbers[FLOW_RUNS_MAX]; /* of that table's pieces; 0 until needed */
	struct recent_link recent[RECENT_LINKS];
};

/* 0 if memory runs out. */
static uint32_t number_of(struct counter *counter, const struct run_piece *piece)
{
	struct run_counts *counts = counter->counts;
	const struct trail_block *block = piece->block;
	uint64_t address = run_piece_address(piece, 0);
	size_t size = run_piece_address(piece, piece->count) - address;
	uint64_t offset =
		block->module ? block->module_offset + (address - block->address) : address;
	uint8_t ending = piece->first + piece->count == block->count ? block->ending : 0;
	struct pair key = {offset, (uint64_t)block->module << 32 | size << 16 |
					   (size_t)ending << 8 | piece->count};
	uint32_t number = pair_map_get(&counter->run_numbers, key);
	if (number)
		return number;
	if (!ARRAY_RESERVE(counts->runs, counter->run_capacity, counts->run_count + 1) ||
	    !ARRAY_RESERVE(counts->code, counter->code_capacity,
			   counter->code_size + piece->count + size) ||
	    !pair_map_add(&counter->run_numbers, key, (uint32_t)counts->run_count))
		return 0;
	counts->runs[counts->run_count] = (struct distinct_run){
		offset,	    address, counter->code_size, block->module, (uint8_t)piece->count,
		block->isa, ending};
	uint8_t *code = mempcpy(counts->code + counter->code_size, block->lengths + piece->first,
				piece->count);
	memcpy(code, block->bytes + (address - block->address), size);
	counter->code_size += piece->count + size;
	return (uint32_t)counts->run_count++;
}

static uint32_t number_in(struct counter *counter, const struct run_slice *slice, size_t piece)
{
	if (!slice->steps)
		return number_of(counter, slice->pieces);
	if (!counter->numbers[piece])
		counter->numbers[piece] = number_of(counter, &slice->pieces[piece]);
	return counter->numbers[piece];
}

/* Code that was left out came between, if the piece has a passage. */
static bool add_link(struct counter *counter, const struct run_slice *slice, uint32_t from,
		     size_t piece, uint64_t count)
{
	struct run_counts *counts = counter->counts;
	struct pair key = {slice->passages && slice->passages[piece] ? 0 : from,
			   number_in(counter, slice, piece)};
	uint32_t place = pair_map_get(&counter->link_places, key);
	if (place) {
		counts->links[place - 1].count += count;
		return true;
	}
	if (!key.second ||
	    !ARRAY_RESERVE(counts->links, counter->link_capacity, counts->link_count + 1))
		return false;
	counts->links[counts->link_count++] =
		(struct run_link){(uint32_t)key.first, (uint32_t)key.second, count};
	return pair_map_add(&counter->link_places, key, (uint32_t)counts->link_count);
}

static bool retire(struct counter *counter, const struct run_slice *slice, struct recent_link *link)
{
	struct recent_link old = *link;
	link->count = 0;
	if (!old.count)
		return true;
	uint32_t from = number_in(counter, slice, old.steps >> 16);
	return from && add_link(counter, slice, from, old.steps & UINT16_MAX, old.count);
}

static struct recent_link *recent_for(struct counter *counter, uint32_t steps)
{
	return &counter->recent[(steps * 0x9e3779b1u) / (UINT32_MAX / RECENT_LINKS + 1)];
}

static struct trail_error *count_slice(void *context, const struct run_slice *slice)
{
	struct counter *counter = context;
	const uint16_t *steps = slice->steps;
	if (steps && counter->table != slice->table) {
		memset(counter->numbers, 0, slice->piece_count * sizeof(*counter->numbers));
		counter->table = slice->table;
	}
	bool is_whole = add_link(counter, slice, counter->last, steps ? *steps : 0, 1);
	for (size_t i = 1; steps && i < slice->step_count; i++) {
		uint32_t pair = (uint32_t)steps[i - 1] << 16 | steps[i];
		struct recent_link *link = recent_for(counter, pair);
		if (__builtin_expect(link->steps != pair, 0)) {
			is_whole &= retire(counter, slice, link);
			link->steps = pair;
		}
		link->count++;
	}
	bool is_short = slice->step_count < RECENT_LINKS;
	for (size_t i = is_short; steps && i < (is_short ? slice->step_count : RECENT_LINKS); i++)
		is_whole &= retire(
			counter, slice,
			is_short ? recent_for(counter, (uint32_t)steps[i - 1] << 16 | steps[i])
				 : &counter->recent[i]);
	counter->last = number_in(counter, slice, steps ? steps[slice->step_count - 1] : 0);
	return is_whole ? NULL : error_no_memory();
}

static bool breaks_flow(const struct trail_event *event)
{
	return event->kind == TRAIL_EVENT_SIGNAL || event->kind == TRAIL_EVENT_SIGNAL_RETURN ||
	       event->kind == TRAIL_EVENT_EXCEPTION ||
	       event->kind == TRAIL_EVENT_EXCEPTION_RETURN || event->kind == TRAIL_EVENT_GAP ||
	       event->kind == TRAIL_EVENT_EXEC;
}

static struct trail_error *get_past(const struct code_counts_request *request,
				    struct trail_error *err)
{
	if (!err || !request->damage || trail_error_code(err) != TRAIL_ERROR_CORRUPT)
		return err;
	request->damage(request->context, err);
	return NULL;
}

static struct trail_error *find_break(const struct counter *counter, struct trail_events *events,
				      uint64_t *out)
{
	for (const struct trail_event *event = NULL;;) {
		struct trail_error *err = trail_events_next(events, &event);
		if (err) {
			err = get_past(counter->request, err);
			if (err || !trail_events_skip(events))
				return err;
		} else if (!event || breaks_flow(event)) {
			*out = event ? event->position.index : UINT64_MAX;
			return NULL;
		}
	}
}

static struct trail_error *count_chunk(struct counter *counter, struct region_span part,
				       struct trail_events *events, uint64_t *next_break)
{
	struct trail_error *err = NULL;
	while (!err && part.first < part.end) {
		if (*next_break <= part.first) {
			counter->last = 0;
			*next_break = UINT64_MAX;
			err = find_break(counter, events, next_break);
			continue;
		}
		struct region_span span = {part.stream, part.first,
					   *next_break < part.end ? *next_break : part.end};
		err = run_scan_span(&counter->scan, span, count_slice, counter);
		part.first = span.end;
	}
	if (err)
		counter->last = 0;
	return get_past(counter->request, err);
}

static struct trail_error *count_range(struct counter *counter, struct selection_range range)
{
	const struct code_counts_request *request = counter->request;
	struct trail_events *events = NULL;
	uint64_t next_break = 0;
	size_t count;
	const struct flow_chunk *chunks = trail_flow_chunks(request->trail, range.stream, &count);
	struct trail_error *err = trail_events_create(
		request->trail, (struct trail_position){range.stream, range.from},
		TRAIL_AFTER_EVENTS, &events);
	for (const struct flow_chunk *chunk = chunks;
	     !err && chunk < chunks + count && chunk->first.index < range.to; chunk++) {
		struct region_span part = run_scan_overlap(chunk, range);
		err = count_chunk(counter, part, events, &next_break);
		if (request->progress)
			request->progress(region_length(part));
	}
	trail_events_destroy(events);
	return err;
}

struct trail_error *run_counts_make(const struct code_counts_request *request,
				    struct run_counts *out)
{
	struct counter *counter = calloc(1, sizeof(*counter));
	if (!counter || !ARRAY_RESERVE(out->runs, counter->run_capacity, 1)) {
		free(counter);
		return error_no_memory();
	}
	counter->request = request;
	counter->counts = out;
	counter->scan.trail = request->trail;
	out->runs[out->run_count++] = (struct distinct_run){0};
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < request->selection->count; i++)
		err = count_range(counter, request->selection->ranges[i]);
	run_scan_release(&counter->scan);
	pair_map_release(&counter->run_numbers);
	pair_map_release(&counter->link_places);
	free(counter);
	return err;
}

void run_counts_release(struct run_counts *counts)
{
	free(counts->runs);
	free(counts->links);
	free(counts->code);
}
