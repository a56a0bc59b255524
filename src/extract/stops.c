#include "extract/stops.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

struct snap {
	const struct address_totals *totals;
	double least;
	uint64_t position;
	double *counts; /* for each piece of `table` */
	uint64_t table;
};

static struct trail_error *snap_in_slice(void *context, const struct run_slice *slice)
{
	struct snap *snap = context;
	if (!slice->steps)
		return NULL;
	for (size_t i = 0; snap->table != slice->table && i < slice->piece_count; i++)
		snap->counts[i] = address_totals_get(snap->totals, slice->pieces[i].block->address);
	snap->table = slice->table;
	for (uint64_t i = 0, position = slice->position; i < slice->step_count; i++) {
		if (snap->counts[slice->steps[i]] <= snap->least) {
			snap->least = snap->counts[slice->steps[i]];
			snap->position = position;
		}
		position += slice->pieces[slice->steps[i]].count;
	}
	return NULL;
}

struct trail_error *stops_snap_end(struct block_vectors *vectors, struct region_span *span)
{
	AUTO_ADDRESS_TOTALS struct address_totals totals = {0};
	struct trail_error *err = block_vectors_measure(vectors, *span);
	for (size_t i = 0; !err && i < vectors->entry_count; i++)
		err = address_totals_add(&totals, vectors, vectors->entries[i].block,
					 (double)vectors->entries[i].executions);
	struct snap snap = {&totals, (double)UINT64_MAX, span->end,
			    malloc(FLOW_RUNS_MAX * sizeof(double)), 0};
	struct region_span zone = {span->stream, span->end - region_length(*span) / 4, span->end};
	if (!err)
		err = snap.counts ? run_scan_span(&vectors->scan, zone, snap_in_slice, &snap)
				  : error_no_memory();
	free(snap.counts);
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
	err = skips ? NULL : occurrences_find(planner->scan, before, &search);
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
	struct planner planner = {&vectors->scan, capture, .resumes = capture->span.first};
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
