#include "extract/occurrences.h"

#include "base/cleanup.h"

struct finder {
	const struct occurrence_search *search;
	bool *holds_one; /* for each piece of `table` */
	uint64_t table;
	struct occurrence waiting; /* for its next address; position 0 if none is */
};

static size_t which_of(const struct occurrence_search *search, uint64_t address)
{
	size_t which = 0;
	while (which < search->count && search->addresses[which] != address)
		which++;
	return which;
}

static bool holds_one(const struct occurrence_search *search, const struct run_piece *piece)
{
	for (size_t i = 0; i < search->count; i++) {
		if (run_piece_find(piece, search->addresses[i]) < piece->count)
			return true;
	}
	return false;
}

static struct trail_error *finish_waiting(struct finder *finder, uint64_t next_address)
{
	struct occurrence occurrence = finder->waiting;
	finder->waiting.position = 0;
	occurrence.next_address = next_address;
	return occurrence.position ? finder->search->visit(finder->search->context, occurrence)
				   : NULL;
}

static struct trail_error *search_piece(struct finder *finder, const struct run_piece *piece,
					uint64_t position)
{
	uint64_t address = run_piece_address(piece, 0);
	for (uint32_t i = 0; i < piece->count; i++) {
		struct trail_error *err = finish_waiting(finder, address);
		if (err)
			return err;
		size_t which = which_of(finder->search, address);
		if (which < finder->search->count)
			finder->waiting = (struct occurrence){which, position + i, 0};
		address += piece->block->lengths[piece->first + i];
	}
	return NULL;
}

static struct trail_error *search_slice(void *context, const struct run_slice *slice)
{
	struct finder *finder = context;
	if (slice->step_count < slice->piece_count / 8 && slice->table != finder->table) {
		struct trail_error *err = NULL;
		for (uint64_t i = 0, position = slice->position; !err && i < slice->step_count;
		     i++) {
			err = search_piece(finder, run_slice_at(slice, i), position);
			position += run_slice_at(slice, i)->count;
		}
		return err;
	}
	if (!slice->steps)
		return search_piece(finder, slice->pieces, slice->position);

	bool has_any = slice->table == finder->table || finder->waiting.position;
	for (size_t i = 0; slice->table != finder->table && i < slice->piece_count; i++)
		has_any |= finder->holds_one[i] = holds_one(finder->search, &slice->pieces[i]);
	finder->table = slice->table;
	uint64_t position = slice->position;
	for (size_t i = 0; has_any && i < slice->step_count; i++) {
		const struct run_piece *piece = &slice->pieces[slice->steps[i]];
		struct trail_error *err =
			finder->holds_one[slice->steps[i]] || finder->waiting.position
				? search_piece(finder, piece, position)
				: NULL;
		if (err)
			return err;
		position += piece->count;
	}
	return NULL;
}

struct trail_error *occurrences_find(struct run_scan *scan, struct region_span span,
				     const struct occurrence_search *search)
{
	AUTO_FREE bool *marks = malloc(FLOW_RUNS_MAX * sizeof(*marks));
	struct finder finder = {search, marks, .table = 0};
	struct trail_error *err =
		marks ? run_scan_span(scan, span, search_slice, &finder) : error_no_memory();
	return err ? err : finish_waiting(&finder, 0);
}
