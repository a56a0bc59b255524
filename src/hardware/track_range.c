/* Turns ranges of addresses into runs. Most ranges are one run, and are remembered. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "hardware/builder_inside.h"
#include "hardware/track_inside.h"

#define KNOWN_RANGE_BITS 13
#define HELD_BYTES_MAX (4u << 20)

enum range_form {
	RANGE_TO_END,
	RANGE_NOT_TAKEN,
	RANGE_THROUGH_LAST,
};

struct range {
	uint64_t start;
	uint64_t bound;
	uint8_t isa;
	uint8_t form;
};

struct known_range {
	struct range range;
	struct space *space;
	uint32_t epoch;
	uint32_t word; /* 0 in a free slot */
};

static void refresh_view(struct track *track)
{
	uint32_t replacements = track->writer.builder->replacements;
	if (track->view.space == track->task.space && track->time < track->view.epoch.until &&
	    track->replacements == replacements)
		return;
	track->view = code_view_at(track->task.space, track->time);
	track->replacements = replacements;
}

static bool misfit(struct track *track, struct range range)
{
	char why[CODE_EXCUSE_BYTES];
	snprintf(why, sizeof(why), "the code at 0x%" PRIx64 " does not lead to 0x%" PRIx64,
		 range.start, range.bound);
	track_gap(track, TRAIL_GAP_CODE_MISSING, why);
	return false;
}

static bool lack_code(struct track *track, uint64_t address)
{
	char why[CODE_EXCUSE_BYTES];
	code_view_excuse(&track->view, address, why);
	track_gap(track, TRAIL_GAP_CODE_MISSING, why);
	return false;
}

static bool is_x86(const struct trail_block *block)
{
	return block->isa == TRAIL_ISA_X86_64 || block->isa == TRAIL_ISA_X86_32;
}

/* On x86, only a system call returns to the next instruction with no record of a branch. */
static bool can_fall_through(const struct trail_block *block)
{
	return !is_x86(block) || block->ending <= TRAIL_ENDING_BRANCH ||
	       block->ending == TRAIL_ENDING_SYSCALL;
}

static bool needs_twin(const struct trail_block *block, bool is_last, enum range_form form)
{
	if (is_x86(block) || block->ending <= TRAIL_ENDING_BRANCH)
		return false;
	return is_last ? form == RANGE_NOT_TAKEN : block->ending != TRAIL_ENDING_SYSCALL;
}

/* Sets `*only` if the range is a single run. */
static bool decode_range(struct track *track, struct range range, uint32_t *only)
{
	struct code_store *store = track->writer.builder->code;
	uint64_t end = range.bound + (range.form == RANGE_THROUGH_LAST);
	if (end < range.start)
		return misfit(track, range);
	for (uint64_t address = range.start; address < end;) {
		const struct code_block *block = NULL;
		track_fail(track, code_store_find(store, &track->view, range.isa, address, &block));
		if (!block)
			return lack_code(track, address);
		const struct trail_block *facts = &block->facts;
		uint64_t last = address;
		unsigned count = 0;
		for (; count < facts->count && address < end; address += facts->lengths[count++])
			last = address;

		bool is_last = address >= end;
		uint64_t reached = range.form == RANGE_THROUGH_LAST ? last : address;
		if (is_last ? reached != range.bound : !can_fall_through(facts))
			return misfit(track, range);
		if (count == facts->count && needs_twin(facts, is_last, range.form))
			track_fail(track, code_store_twin(store, block, &block));
		track_run(track, FLOW_WORD(block->number, count));
		if (is_last && facts->address == range.start)
			*only = FLOW_WORD(block->number, count);
	}
	return true;
}

static inline bool add_range(struct track *track, struct range range)
{
	const struct piece *piece = &track->piece;
	if (piece->flows.size || piece->events.size + piece->points.size > HELD_BYTES_MAX)
		trail_error_destroy(track_flush(track));
	if (!track->ranges)
		track->ranges = calloc(1u << KNOWN_RANGE_BITS, sizeof(*track->ranges));
	if (!track->ranges) {
		track_fail(track, error_no_memory());
		return false;
	}
	track_announce(track);
	refresh_view(track);

	uint64_t hash = (range.start * 31 + range.bound + range.form) * 0x9e3779b97f4a7c15u;
	struct known_range *known = &track->ranges[hash >> (64 - KNOWN_RANGE_BITS)];
	if (known->word && known->range.start == range.start && known->range.bound == range.bound &&
	    known->range.isa == range.isa && known->range.form == range.form &&
	    known->space == track->view.space && known->epoch == track->view.epoch.number) {
		track_run(track, known->word);
		return true;
	}
	*known = (struct known_range){range, track->view.space, track->view.epoch.number, 0};
	return decode_range(track, range, &known->word);
}

bool track_range(struct track *track, enum trail_isa isa, uint64_t start, uint64_t end)
{
	return add_range(track, (struct range){start, end, (uint8_t)isa, RANGE_TO_END});
}

bool track_range_not_taken(struct track *track, enum trail_isa isa, uint64_t start, uint64_t end)
{
	return add_range(track, (struct range){start, end, (uint8_t)isa, RANGE_NOT_TAKEN});
}

bool track_through(struct track *track, enum trail_isa isa, uint64_t start, uint64_t last)
{
	return add_range(track, (struct range){start, last, (uint8_t)isa, RANGE_THROUGH_LAST});
}
