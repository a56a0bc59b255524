#include "analysis/piece_counts.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

/* Neighbouring steps go to different tallies, so that a tight loop does not wait on one. */
#define LANES 4u
#define RUNS_AHEAD 16u

struct trail_error *piece_counts_prepare(struct piece_counts *counts, const struct scan_job *job)
{
	if (counts->error || !job->chunk)
		return TAKE(counts->error);
	if (!counts->tallies)
		counts->tallies = calloc((size_t)FLOW_RUNS_MAX * LANES, sizeof(*counts->tallies));
	if (!counts->tallies)
		return error_no_memory();
	if (counts->code && space_code_space(counts->code) == job->chunk->space) {
		space_code_unpin(counts->code);
		return NULL;
	}
	space_code_close(TAKE(counts->code));
	/* The pass meets any damage too, and then has no pieces to give. */
	counts->error = space_code_open(counts->trail, job->chunk->space, &counts->code);
	if (counts->error && trail_error_code(counts->error) == TRAIL_ERROR_CORRUPT)
		trail_error_destroy(TAKE(counts->error));
	return TAKE(counts->error);
}

static struct pair key_of(const struct piece *piece)
{
	uint64_t size = piece->last.end - piece->address;
	return (struct pair){piece->last.end_offset,
			     (uint64_t)piece->last.module << 32 | size << 8 | piece->count};
}

static struct trail_error *add_new(struct piece_counts *counts, const struct piece *piece,
				   uint64_t executions)
{
	const struct trail_block *block = NULL;
	struct trail_error *err = space_code_block(counts->code, piece->block, &block);
	if (err)
		return err;
	if (!ARRAY_RESERVE(counts->pieces, counts->capacity, counts->count + 1) ||
	    !ARRAY_RESERVE(counts->lengths, counts->length_capacity,
			   counts->length_count + piece->count) ||
	    !pair_map_add(&counts->places, key_of(piece), (uint32_t)counts->count + 1))
		return error_no_memory();
	counts->pieces[counts->count++] =
		(struct counted_piece){piece_place(piece).offset, executions, counts->length_count,
				       piece->last.module, piece->count};
	memcpy(counts->lengths + counts->length_count, block->lengths + piece->first, piece->count);
	counts->length_count += piece->count;
	return NULL;
}

static void add_piece(struct piece_counts *counts, const struct piece *piece, uint64_t executions)
{
	uint32_t place = pair_map_get(&counts->places, key_of(piece));
	if (place)
		counts->pieces[place - 1].executions += executions;
	else if (!counts->error && counts->code)
		counts->error = add_new(counts, piece, executions);
}

static void settle_run(struct piece_counts *counts, const struct scan *scan, size_t number)
{
	uint32_t *tallies = &counts->tallies[number * LANES];
	uint64_t executions = 0;
	for (size_t lane = 0; lane < LANES; lane++)
		executions += tallies[lane];
	memset(tallies, 0, LANES * sizeof(*tallies));
	const struct piece *run = &scan->pieces[number];
	const struct piece *part = run->traits & PIECE_SPLIT ? &scan->pieces[run->first_part] : run;
	for (size_t done = 0; executions && done < run->count; done += part++->count)
		add_piece(counts, part, executions);
}

void piece_counts_add(struct piece_counts *counts, const struct scan *scan,
		      const struct action *action)
{
	if (action->kind == ACTION_PIECE) {
		add_piece(counts, &action->piece, 1);
		return;
	}
	const uint16_t *steps = scan->flow.steps + action->range.steps.first;
	size_t count = action->range.steps.end - action->range.steps.first, done = 0;
	uint32_t *tallies = counts->tallies;
	for (; done + LANES <= count; done += LANES) {
#pragma GCC unroll 4
		for (size_t lane = 0; lane < LANES; lane++)
			tallies[(size_t)steps[done + lane] * LANES + lane]++;
	}
	for (; done < count; done++)
		tallies[(size_t)steps[done] * LANES]++;

	size_t runs = scan->flow.run_count;
	for (size_t i = 0; count < runs && i < count; i++)
		settle_run(counts, scan, steps[i]);
	for (size_t i = 0; count >= runs && i < runs; i++) {
		if (i + RUNS_AHEAD < runs)
			pair_map_prefetch(&counts->places, key_of(&scan->pieces[i + RUNS_AHEAD]));
		settle_run(counts, scan, i);
	}
}

static int compare_pieces(const void *left, const void *right)
{
	const struct counted_piece *a = left, *b = right;
	return a->module != b->module ? COMPARE(a->module, b->module)
				      : COMPARE(a->offset, b->offset);
}

struct trail_error *piece_counts_finish(struct piece_counts *counts)
{
	if (counts->count)
		qsort(counts->pieces, counts->count, sizeof(*counts->pieces), compare_pieces);
	return TAKE(counts->error);
}

void piece_counts_release(struct piece_counts *counts)
{
	free(counts->pieces);
	free(counts->lengths);
	free(counts->tallies);
	pair_map_release(&counts->places);
	space_code_close(counts->code);
	trail_error_destroy(counts->error);
}
