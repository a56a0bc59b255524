#include "analysis/run_scan.h"

#include <assert.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "trail/search.h"

uint64_t run_piece_address(const struct run_piece *piece, uint32_t index)
{
	uint64_t address = piece->block->address;
	for (uint32_t i = 0; i < piece->first + index; i++)
		address += piece->block->lengths[i];
	return address;
}

uint32_t run_piece_find(const struct run_piece *piece, uint64_t address)
{
	if (address - piece->block->address >= piece->block->size)
		return piece->count;
	uint32_t index = 0;
	for (uint64_t at = run_piece_address(piece, 0); index < piece->count && at != address;)
		at += piece->block->lengths[piece->first + index++];
	return index;
}

static struct trail_error *load(struct run_scan *scan, const struct flow_chunk *chunk)
{
	scan->chunk = NULL;
	if (scan->code && space_code_space(scan->code) != chunk->space)
		space_code_close(TAKE(scan->code));
	if (scan->code)
		space_code_unpin(scan->code);
	if (!scan->pieces)
		scan->pieces = calloc(FLOW_RUNS_MAX, sizeof(*scan->pieces));
	AUTO_FREE const struct trail_block **blocks =
		malloc(FLOW_RUNS_MAX * sizeof(const struct trail_block *));
	if (!scan->pieces || !blocks)
		return error_no_memory();
	struct trail_error *err =
		scan->code ? NULL : space_code_open(scan->trail, chunk->space, &scan->code);
	err = err ? err : trail_flow_read(scan->trail, chunk, &scan->flow);
	err = err ? err : space_code_resolve(scan->code, &scan->flow, blocks);
	if (err)
		return err;
	for (size_t i = 0; i < scan->flow.run_count; i++)
		scan->pieces[i] = (struct run_piece){blocks[i], 0, scan->flow.runs[i].count};
	scan->chunk = chunk;
	scan->table = ++scan->tables;
	scan->step = 0;
	scan->position = chunk->first.index;
	return NULL;
}

/* To the step that holds the position, or to the chunk's end. */
static void move_in_chunk(struct run_scan *scan, uint64_t position)
{
	const struct flow *flow = &scan->flow;
	assert(scan->chunk && flow->runs && flow->steps);
	uint64_t end = scan->chunk->first.index + scan->chunk->instructions;
	if (position >= end ||
	    (position > scan->position && end - position < position - scan->position)) {
		scan->step = flow->step_count;
		scan->position = end;
	}
	size_t step = scan->step;
	uint64_t at = scan->position;
	while (at > position)
		at -= flow->runs[flow->steps[--step]].count;
	while (step < flow->step_count && at + flow->runs[flow->steps[step]].count <= position)
		at += flow->runs[flow->steps[step++]].count;
	scan->step = step;
	scan->position = at;
}

static struct trail_error *move_to(struct run_scan *scan, struct trail_position at)
{
	size_t count;
	const struct flow_chunk *chunks = trail_flow_chunks(scan->trail, at.stream, &count);
	size_t found =
		COUNT_LEADING(count, chunks[i].first.index + chunks[i].instructions <= at.index);
	if (found == count || chunks[found].first.index > at.index)
		return error_new(TRAIL_ERROR_RANGE,
				 "%s holds no instruction at %" PRIu32 ":%" PRIu64,
				 trail_info(scan->trail)->path, at.stream, at.index);
	struct trail_error *err = scan->chunk == &chunks[found] ? NULL : load(scan, &chunks[found]);
	if (scan->chunk)
		move_in_chunk(scan, at.index);
	return err;
}

/* The part of the current step from `from`, and before `to`. */
static struct run_piece cut_step(const struct run_scan *scan, uint64_t from, uint64_t to)
{
	assert(scan->pieces && scan->flow.steps);
	struct run_piece piece = scan->pieces[scan->flow.steps[scan->step]];
	uint64_t end = scan->position + piece.count;
	piece.first = (uint32_t)(from - scan->position);
	piece.count = (uint32_t)((end < to ? end : to) - from);
	return piece;
}

struct trail_error *run_scan_span(struct run_scan *scan, struct region_span span,
				  run_visitor *visit, void *context)
{
	struct trail_error *err = NULL;
	for (uint64_t at = span.first; !err && at < span.end;) {
		err = move_to(scan, (struct trail_position){span.stream, at});
		if (err)
			break;
		struct run_piece edge = cut_step(scan, at, span.end);
		struct run_slice slice = {&edge,	 1, NULL, 1, at, scan->chunk->space, NULL,
					  ++scan->tables};
		size_t first = scan->step;
		if (edge.count < scan->pieces[scan->flow.steps[first]].count) {
			if (scan->flow.passages && !edge.first)
				slice.passages = &scan->flow.passages[scan->flow.steps[first]];
			at += edge.count;
		} else {
			move_in_chunk(scan, span.end);
			slice.pieces = scan->pieces;
			slice.piece_count = scan->flow.run_count;
			slice.steps = scan->flow.steps + first;
			slice.step_count = scan->step - first;
			slice.passages = scan->flow.passages;
			slice.table = scan->table;
			at = scan->position;
		}
		err = visit(context, &slice);
	}
	return err;
}

struct region_span run_scan_overlap(const struct flow_chunk *chunk, struct selection_range range)
{
	uint64_t first = chunk->first.index > range.from ? chunk->first.index : range.from;
	uint64_t end = chunk->first.index + chunk->instructions;
	end = end < range.to ? end : range.to;
	return (struct region_span){range.stream, first, end > first ? end : first};
}

struct trail_error *run_scan_at(struct run_scan *scan, struct trail_position at,
				struct run_piece *out)
{
	struct trail_error *err = move_to(scan, at);
	if (!err)
		*out = cut_step(scan, at.index, at.index + 1);
	return err;
}

void run_scan_release(struct run_scan *scan)
{
	space_code_close(scan->code);
	flow_release(&scan->flow);
	free(scan->pieces);
}
