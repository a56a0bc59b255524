#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "trail/bytes.h"
#include "trail/flow.h"

#define COLUMN_BYTES_MAX (3 * FLOW_STEPS_MAX)
/* Copies go this many steps at a time, and may run over their end. */
#define STRIDE 32u

struct flow_scratch {
	ZSTD_DCtx *zstd;
	struct bytes_out runs;
	struct bytes_out steps;
	struct bytes_out phrase_starts;
	struct bytes_out passages;
	struct bytes_out passage_column;
	struct bytes_out columns[FLOW_COLUMNS];
};

void flow_release(struct flow *flow)
{
	struct flow_scratch *scratch = flow->scratch;
	if (scratch) {
		ZSTD_freeDCtx(scratch->zstd);
		bytes_release(&scratch->runs);
		bytes_release(&scratch->steps);
		bytes_release(&scratch->phrase_starts);
		bytes_release(&scratch->passages);
		bytes_release(&scratch->passage_column);
		for (unsigned i = 0; i < FLOW_COLUMNS; i++)
			bytes_release(&scratch->columns[i]);
		free(scratch);
	}
	*flow = (struct flow){0};
}

static struct trail_error *undecodable(void)
{
	return error_new(TRAIL_ERROR_CORRUPT, "the flow does not decode");
}

static struct trail_error *get_column(struct bytes_in *in, ZSTD_DCtx *zstd, struct bytes_out *space,
				      struct bytes_in *out)
{
	uint32_t size = get_bounded(in, COLUMN_BYTES_MAX);
	uint8_t *room = bytes_room(space, size);
	if (!room || !zstd)
		return error_no_memory();
	size_t stored = ZSTD_findFrameCompressedSize(in->next, in->left);
	const uint8_t *frame = ZSTD_isError(stored) ? NULL : get_bytes(in, stored);
	if (!frame || ZSTD_decompressDCtx(zstd, room, size, frame, stored) != size)
		return undecodable();
	*out = (struct bytes_in){room, size, false};
	return NULL;
}

static struct trail_error *get_columns(struct bytes_in *in, struct flow_scratch *scratch,
				       unsigned count, struct bytes_in columns[FLOW_COLUMNS])
{
	if (!scratch->zstd)
		scratch->zstd = ZSTD_createDCtx();
	struct trail_error *err = NULL;
	for (unsigned i = 0; i < count && !err; i++)
		err = get_column(in, scratch->zstd, &scratch->columns[i], &columns[i]);
	return err;
}

static struct trail_error *get_passages(struct bytes_in *in, struct flow *flow, size_t run_count)
{
	struct flow_scratch *scratch = flow->scratch;
	struct bytes_in column = {0};
	struct trail_error *err = get_column(in, scratch->zstd, &scratch->passage_column, &column);
	if (err)
		return err;
	flow->passages = (void *)bytes_room(&scratch->passages, run_count * sizeof(uint32_t));
	if (!flow->passages)
		return error_no_memory();
	for (size_t i = 0; i < run_count; i++)
		flow->passages[i] = get_bounded(&column, UINT32_MAX);
	return column.failed ? undecodable() : NULL;
}

static bool get_runs(struct bytes_in columns[FLOW_COLUMNS], struct flow_run *runs, size_t count)
{
	uint64_t block = 0;
	for (size_t i = 0; i < count; i++) {
		block += unzigzag(get_varint(&columns[FLOW_COLUMN_BLOCKS]));
		runs[i] = (struct flow_run){(uint32_t)block, columns[FLOW_COLUMN_COUNTS].next[i]};
		if (block > UINT32_MAX || runs[i].count == 0)
			return false;
	}
	return !columns[FLOW_COLUMN_BLOCKS].failed;
}

static inline void copy_steps(uint16_t *to, const uint16_t *from, uint32_t length)
{
	/* A loop: each copy doubles the distance, and keeps it a multiple of the period. */
	for (uint32_t distance; (distance = (uint32_t)(to - from)) < STRIDE; length -= distance) {
		memmove(to, from, STRIDE * sizeof(*to));
		if (length <= distance)
			return;
		to += distance;
	}
	for (uint32_t done = 0; done < length; done += STRIDE)
		memcpy(to + done, from + done, STRIDE * sizeof(*to));
}

static inline uint32_t get_small(struct bytes_in *in)
{
	return in->left && *in->next < 0x80 ? get_byte(in) : get_bounded(in, FLOW_STEPS_MAX);
}

static bool get_steps(const struct bytes_in columns[FLOW_COLUMNS], uint32_t *starts,
		      uint16_t *steps, uint32_t step_count)
{
	struct bytes_in low = columns[FLOW_COLUMN_BACK_LOW];
	struct bytes_in high = columns[FLOW_COLUMN_BACK_HIGH];
	struct bytes_in lengths = columns[FLOW_COLUMN_LENGTHS];
	uint32_t at = 0;
	uint32_t new_runs = 0;
	for (uint32_t phrase = 0; phrase < low.left; phrase++) {
		uint32_t back = get_small(&high) << 8 | low.next[phrase];
		uint32_t length = back ? get_small(&lengths) + 1 : 1;
		if (back > phrase || length > step_count - at)
			return false;
		starts[phrase] = at;
		if (back)
			copy_steps(steps + at, steps + starts[phrase - back], length);
		else
			steps[at] = (uint16_t)new_runs++;
		at += length;
	}
	return at == step_count && new_runs == columns[FLOW_COLUMN_COUNTS].left && !high.failed &&
	       !lengths.failed;
}

struct trail_error *flow_reserve(struct flow *flow, size_t runs, size_t steps)
{
	struct flow_scratch *scratch = flow->scratch ? flow->scratch : calloc(1, sizeof(*scratch));
	if (!scratch)
		return error_no_memory();
	*flow = (struct flow){
		.runs = (void *)bytes_room(&scratch->runs, runs * sizeof(*flow->runs)),
		.steps = (void *)bytes_room(&scratch->steps, (steps + STRIDE) * sizeof(uint16_t)),
		.scratch = scratch,
	};
	return flow->runs && flow->steps ? NULL : error_no_memory();
}

static struct trail_error *decode(struct flow *flow, const uint8_t *payload, size_t size,
				  bool with_steps)
{
	flow->run_count = 0;
	flow->step_count = 0;
	flow->passages = NULL;

	struct bytes_in in = {payload, size, false};
	uint8_t encoding = get_byte(&in);
	if (encoding > FLOW_ENCODING_PASSAGES)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "flow encoding %u needs a newer release of Backtrail", encoding);
	uint32_t step_count = get_bounded(&in, FLOW_STEPS_MAX);
	if (!flow->scratch)
		flow->scratch = calloc(1, sizeof(*flow->scratch));
	struct flow_scratch *scratch = flow->scratch;
	struct bytes_in columns[FLOW_COLUMNS] = {0};
	if (!scratch)
		return error_no_memory();
	struct trail_error *err = get_columns(
		&in, scratch, with_steps ? FLOW_COLUMNS : FLOW_COLUMN_COUNTS + 1, columns);
	if (err)
		return err;

	size_t run_count = columns[FLOW_COLUMN_COUNTS].left;
	size_t phrase_count = columns[FLOW_COLUMN_BACK_LOW].left;
	if (encoding == 0 || run_count > FLOW_RUNS_MAX || phrase_count > step_count)
		return undecodable();
	if ((err = flow_reserve(flow, run_count, step_count)))
		return err;
	uint32_t *starts =
		(void *)bytes_room(&scratch->phrase_starts, phrase_count * sizeof(*starts));
	if (!starts)
		return error_no_memory();
	if (!get_runs(columns, flow->runs, run_count) ||
	    (with_steps && !get_steps(columns, starts, flow->steps, step_count)))
		return undecodable();
	if (with_steps && encoding == FLOW_ENCODING_PASSAGES &&
	    (err = get_passages(&in, flow, run_count)))
		return err;

	flow->run_count = (uint32_t)run_count;
	flow->step_count = with_steps ? step_count : 0;
	return NULL;
}

struct trail_error *flow_decode(struct flow *flow, const uint8_t *payload, size_t size)
{
	return decode(flow, payload, size, true);
}

struct trail_error *flow_decode_runs(struct flow *flow, const uint8_t *payload, size_t size)
{
	return decode(flow, payload, size, false);
}
