#include "extract/block_vectors.h"

#include <string.h>

#include "base/array.h"

static bool add_block(struct block_vectors *vectors, const struct run_piece *piece, struct pair key)
{
	size_t count = vectors->block_count;
	if (!ARRAY_RESERVE(vectors->blocks, vectors->capacities[0], count + 1) ||
	    !ARRAY_RESERVE(vectors->entries, vectors->capacities[1], count + 1) ||
	    !ARRAY_RESERVE(vectors->entry_of_block, vectors->capacities[2], count + 1) ||
	    !ARRAY_RESERVE(vectors->lengths, vectors->lengths_capacity,
			   vectors->lengths_size + piece->count) ||
	    !pair_map_add(&vectors->numbers, key, (uint32_t)count + 1))
		return false;
	uint32_t size = (uint32_t)(run_piece_address(piece, piece->count) - key.first);
	vectors->blocks[count] =
		(struct vector_block){key.first, piece->count, size, vectors->lengths_size};
	vectors->entry_of_block[count] = 0;
	memcpy(vectors->lengths + vectors->lengths_size, piece->block->lengths + piece->first,
	       piece->count);
	vectors->lengths_size += piece->count;
	vectors->block_count++;
	return true;
}

/* Other code may have had the same address, in another process or at another time. */
static bool add_executions(struct block_vectors *vectors, const struct run_piece *piece,
			   uint64_t executions)
{
	const struct trail_block *block = piece->block;
	uint64_t identity = block->module ? block->module : (uint64_t)block->generation << 24;
	struct pair key = {run_piece_address(piece, 0), identity << 8 | piece->count};
	uint32_t number = pair_map_get(&vectors->numbers, key);
	if (!number && !add_block(vectors, piece, key))
		return false;
	number = (number ? number : (uint32_t)vectors->block_count) - 1;
	if (!vectors->entry_of_block[number]) {
		vectors->entries[vectors->entry_count++] = (struct vector_entry){number, 0};
		vectors->entry_of_block[number] = (uint32_t)vectors->entry_count;
	}
	vectors->entries[vectors->entry_of_block[number] - 1].executions += executions;
	return true;
}

static bool add_tally(struct block_vectors *vectors, const struct run_slice *slice, size_t piece)
{
	uint32_t *tally = &vectors->tallies[2 * piece];
	uint64_t executions = (uint64_t)tally[0] + tally[1];
	tally[0] = tally[1] = 0;
	return !executions || add_executions(vectors, &slice->pieces[piece], executions);
}

static struct trail_error *count_slice(void *context, const struct run_slice *slice)
{
	struct block_vectors *vectors = context;
	if (!slice->steps)
		return add_executions(vectors, slice->pieces, 1) ? NULL : error_no_memory();
	/* Two tallies a piece, so that a one-block loop need not wait for its last increment. */
	uint32_t *tallies = vectors->tallies;
	for (size_t i = 0; i < slice->step_count; i++)
		tallies[2 * (size_t)slice->steps[i] + i % 2]++;
	bool is_short = slice->step_count < slice->piece_count;
	bool is_whole = true;
	for (size_t i = 0; i < (is_short ? slice->step_count : slice->piece_count); i++)
		is_whole &= add_tally(vectors, slice, is_short ? slice->steps[i] : i);
	return is_whole ? NULL : error_no_memory();
}

struct trail_error *block_vectors_measure(struct block_vectors *vectors, struct region_span span)
{
	if (!vectors->tallies && !(vectors->tallies = calloc(FLOW_RUNS_MAX, 2 * sizeof(uint32_t))))
		return error_no_memory();
	while (vectors->entry_count)
		vectors->entry_of_block[vectors->entries[--vectors->entry_count].block] = 0;
	return run_scan_span(&vectors->scan, span, count_slice, vectors);
}

void block_vectors_release(struct block_vectors *vectors)
{
	run_scan_release(&vectors->scan);
	pair_map_release(&vectors->numbers);
	free(vectors->blocks);
	free(vectors->lengths);
	free(vectors->entries);
	free(vectors->entry_of_block);
	free(vectors->tallies);
}

struct trail_error *address_totals_add(struct address_totals *totals,
				       const struct block_vectors *vectors, uint32_t block,
				       double amount)
{
	const struct vector_block *added = &vectors->blocks[block];
	struct pair key = {added->address, 0};
	for (uint32_t i = 0; i < added->count; i++) {
		size_t place = pair_map_get(&totals->places, key);
		if (!place) {
			place = totals->places.count + 1;
			if (!ARRAY_RESERVE(totals->totals, totals->capacity, place) ||
			    !pair_map_add(&totals->places, key, (uint32_t)place))
				return error_no_memory();
			totals->totals[place - 1] = 0;
		}
		totals->totals[place - 1] += amount;
		key.first += vectors->lengths[added->lengths_at + i];
	}
	return NULL;
}

double address_totals_get(const struct address_totals *totals, uint64_t address)
{
	uint32_t place = pair_map_get(&totals->places, (struct pair){address, 0});
	return place ? totals->totals[place - 1] : 0;
}

void address_totals_release(struct address_totals *totals)
{
	pair_map_release(&totals->places);
	free(totals->totals);
}
