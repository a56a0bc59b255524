#include "extract/stops.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "extract/counter_sites.h"
#include "extract/occurrences.h"

#define STOPS_MAX ((size_t)1 << 22)

static struct trail_error *check_event(struct region_span span, const struct trail_event *event)
{
	uint64_t at = event->position.index;
	switch (event->kind) {
	case TRAIL_EVENT_SIGNAL:
		return capture_refuse(span, "signal %" PRId32 " arrives at %" PRIu32 ":%" PRIu64,
				      event->signal.number, span.stream, at);
	case TRAIL_EVENT_SIGNAL_RETURN:
	case TRAIL_EVENT_EXCEPTION:
	case TRAIL_EVENT_EXEC:
	case TRAIL_EVENT_GAP:
		return capture_refuse(span, "%s at %" PRIu32 ":%" PRIu64,
				      event->kind == TRAIL_EVENT_EXEC  ? "it calls exec"
				      : event->kind == TRAIL_EVENT_GAP ? "the trail has a gap"
				      : event->kind == TRAIL_EVENT_EXCEPTION
					      ? "an exception arrives"
					      : "a signal's handler returns",
				      span.stream, at);
	default:
		return NULL;
	}
}

struct trail_error *stops_check_span(const struct trail *trail, struct region_span span)
{
	if (span.end >= trail_stream_find(trail, span.stream)->end)
		return capture_refuse(span, "its thread ends with it; end it sooner, with --to");
	struct trail_events *events;
	struct trail_error *err =
		trail_events_create(trail, (struct trail_position){span.stream, span.first},
				    TRAIL_AFTER_EVENTS, &events);
	if (err)
		return err;
	for (const struct trail_event *event; !err;) {
		err = trail_events_next(events, &event);
		if (err || !event || event->position.index > span.end)
			break;
		err = check_event(span, event);
	}
	trail_events_destroy(events);
	return err;
}

static struct trail_error *count_addresses(struct block_vectors *vectors, struct region_span span,
					   struct address_totals *totals)
{
	struct trail_error *err = block_vectors_measure(vectors, span);
	for (size_t i = 0; !err && i < vectors->entry_count; i++)
		err = address_totals_add(totals, vectors, vectors->entries[i].block,
					 (double)vectors->entries[i].executions);
	return err;
}

/* Of ending at one of a piece's instructions. */
struct ending_cost {
	double traps;
	uint32_t index;
};

struct snap {
	const struct address_totals *totals;
	double least;
	uint64_t position;
	struct ending_cost *costs; /* for each piece of `table` */
	uint64_t table;
};

static struct ending_cost cheapest_ending(const struct snap *snap, const struct run_piece *piece)
{
	const uint32_t tried_max = 16;
	double passes = address_totals_get(snap->totals, piece->block->address);
	struct ending_cost best = {counter_site_cost(passes, false), 0};
	for (uint32_t i = 0; i < piece->count && i < tried_max; i++) {
		double cost = counter_site_cost(
			address_totals_get(snap->totals, run_piece_address(piece, i)), true);
		if (cost < best.traps && cost <= snap->least &&
		    counter_site_size(piece, i, snap->totals, 1))
			best = (struct ending_cost){cost, i};
	}
	return best;
}

static struct trail_error *snap_in_slice(void *context, const struct run_slice *slice)
{
	struct snap *snap = context;
	if (!slice->steps)
		return NULL;
	for (size_t i = 0; snap->table != slice->table && i < slice->piece_count; i++)
		snap->costs[i].traps = -1;
	snap->table = slice->table;
	for (uint64_t i = 0, position = slice->position; i < slice->step_count; i++) {
		const struct run_piece *piece = &slice->pieces[slice->steps[i]];
		struct ending_cost *cost = &snap->costs[slice->steps[i]];
		if (cost->traps < 0)
			*cost = cheapest_ending(snap, piece);
		if (cost->traps <= snap->least) {
			snap->least = cost->traps;
			snap->position = position + cost->index;
		}
		position += piece->count;
	}
	return NULL;
}

struct trail_error *stops_snap_end(struct block_vectors *vectors, struct region_span *span)
{
	AUTO_ADDRESS_TOTALS struct address_totals totals = {0};
	struct trail_error *err = count_addresses(vectors, *span, &totals);
	struct snap snap = {&totals, (double)UINT64_MAX, span->end,
			    malloc(FLOW_RUNS_MAX * sizeof(struct ending_cost)), 0};
	struct region_span zone = {span->stream, span->end - region_length(*span) / 4, span->end};
	if (!err)
		err = snap.costs ? run_scan_span(&vectors->scan, zone, snap_in_slice, &snap)
				 : error_no_memory();
	free(snap.costs);
	if (!err)
		span->end = snap.position;
	return err;
}

static struct trail_error *mark_code(const struct block_vectors *vectors, struct capture *capture)
{
	for (size_t i = 0; i < vectors->entry_count; i++) {
		const struct vector_block *block = &vectors->blocks[vectors->entries[i].block];
		struct capture_page *first = capture_find_page(capture, block->address);
		struct capture_page *last =
			capture_find_page(capture, block->address + block->size - 1);
		if (!first || !last)
			return capture_refuse(capture->span,
					      "the code at 0x%" PRIx64 " is not in its memory",
					      block->address);
		first->head.use |= PAYLOAD_EXECUTED;
		last->head.use |= PAYLOAD_EXECUTED;
	}
	return NULL;
}

struct planner {
	struct block_vectors *vectors;
	uint64_t first_pass; /* of the next stop's address; 0 until there is one */
	struct run_scan *scan;
	struct capture *capture;
	uint64_t resumes;      /* the position at which the region goes on after the last stop */
	uint64_t next_address; /* of the stop that is being planned */
};

/* A trap is set before the region runs, so one in code that it then writes would be lost. */
static struct trail_error *check_site(const struct planner *planner, const struct run_piece *piece)
{
	uint64_t address = run_piece_address(piece, 0);
	struct capture_page *page = capture_find_page(planner->capture, address);
	size_t size = piece->block->lengths[piece->first];
	size_t room = PAYLOAD_PAGE_BYTES - address % PAYLOAD_PAGE_BYTES;
	if (!page || memcmp(page->bytes + address % PAYLOAD_PAGE_BYTES,
			    piece->block->bytes + (address - piece->block->address),
			    size < room ? size : room) != 0)
		return capture_refuse(
			planner->capture->span,
			"it changes the code at 0x%" PRIx64 ", where it must be stopped", address);
	page->head.use |= PAYLOAD_EXECUTED;
	return NULL;
}

static struct trail_error *add_pass(void *context, struct occurrence occurrence)
{
	struct planner *planner = context;
	struct capture *capture = planner->capture;
	struct payload_stop *last =
		capture->stop_count ? capture->stops + capture->stop_count - 1 : NULL;
	uint64_t address = planner->next_address;
	planner->first_pass = planner->first_pass ? planner->first_pass : occurrence.position;
	if (!occurrence.next_address || occurrence.next_address == address)
		return capture_refuse(capture->span,
				      "it ends in a loop of one instruction, at 0x%" PRIx64,
				      address);
	if (last && last->passes && last->address == address &&
	    last->hop == occurrence.next_address) {
		last->passes++;
		return NULL;
	}
	if (capture->stop_count == STOPS_MAX)
		return capture_refuse(capture->span, "it needs over %zu stops, which is the limit",
				      STOPS_MAX);
	return capture_add_stop(capture, (struct payload_stop){address, .passes = 1,
							       .hop = occurrence.next_address});
}

/* The thread may set out from among the instructions that the jump covers, so a trap first waits
 * for it to come to their start. */
static struct trail_error *try_counter(struct planner *planner, uint64_t position)
{
	struct capture *capture = planner->capture;
	struct payload_stop counted = capture->stops[capture->stop_count - 1];
	struct region_span span = {capture->span.stream, planner->first_pass, position};
	AUTO_ADDRESS_TOTALS struct address_totals totals = {0};
	struct run_piece piece;
	struct trail_error *err = count_addresses(planner->vectors, span, &totals);
	err = err ? err
		  : run_scan_at(planner->scan, (struct trail_position){span.stream, position},
				&piece);
	counted.skip = err ? 0 : counter_site_size(&piece, 0, &totals, 0);
	if (!counted.skip || address_totals_get(&totals, counted.address) != (double)counted.passes)
		return err;
	capture->stops[capture->stop_count - 1] = (struct payload_stop){.address = counted.address};
	return capture_add_stop(capture, counted);
}

/* An instruction that is skipped is a stop whenever it runs. Any other may have to be passed. */
static struct trail_error *add_stop(struct planner *planner, uint64_t position, bool skips,
				    uint32_t change_count)
{
	struct region_span before = {planner->capture->span.stream, planner->resumes, position};
	struct run_piece piece;
	struct trail_error *err = run_scan_at(
		planner->scan, (struct trail_position){before.stream, position}, &piece);
	err = err ? err : check_site(planner, &piece);
	if (err)
		return err;
	struct payload_stop stop = {run_piece_address(&piece, 0),
				    skips ? piece.block->lengths[piece.first] : 0, change_count, 0,
				    0};
	struct occurrence_search search = {{stop.address}, 1, add_pass, planner};
	planner->next_address = stop.address;
	planner->resumes = position + skips;
	planner->first_pass = 0;
	err = skips ? NULL : occurrences_find(planner->scan, before, &search);
	const struct capture *capture = planner->capture;
	if (!err && planner->first_pass &&
	    capture->stops[capture->stop_count - 1].passes >= COUNTED_PASSES_MIN)
		err = try_counter(planner, position);
	return err ? err : capture_add_stop(planner->capture, stop);
}

static void drop_unused_pages(struct capture *capture)
{
	size_t kept = 0;
	for (size_t i = 0; i < capture->page_count; i++) {
		if (capture->pages[i].head.use)
			capture->pages[kept++] = capture->pages[i];
		else
			free(capture->pages[i].bytes);
	}
	capture->page_count = kept;
}

struct trail_error *stops_plan(struct block_vectors *vectors, const struct capture_effect *effects,
			       size_t effect_count, struct capture *capture)
{
	struct planner planner = {vectors, 0, &vectors->scan, capture,
				  .resumes = capture->span.first};
	struct trail_error *err = NULL;
	for (const struct capture_effect *effect = effects; !err && effect < effects + effect_count;
	     effect++)
		err = add_stop(&planner, effect->position + effect->runs_first, !effect->runs_first,
			       effect->change_count);
	err = err ? err : add_stop(&planner, capture->span.end, false, 0);
	err = err ? err : block_vectors_measure(vectors, capture->span);
	err = err ? err : mark_code(vectors, capture);
	if (!err)
		drop_unused_pages(capture);
	return err;
}
