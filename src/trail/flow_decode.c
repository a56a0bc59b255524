#include <endian.h>
#include <stdlib.h>
#include <zstd.h>

#include "trail/bytes.h"
#include "trail/flow.h"

struct flow_scratch {
	ZSTD_DCtx *zstd;
	struct bytes_out runs;
	struct bytes_out steps;
};

void flow_release(struct flow *flow)
{
	if (flow->scratch) {
		ZSTD_freeDCtx(flow->scratch->zstd);
		bytes_release(&flow->scratch->runs);
		bytes_release(&flow->scratch->steps);
		free(flow->scratch);
	}
	*flow = (struct flow){0};
}

static bool make_room(struct flow *flow, uint32_t run_count, uint32_t step_count)
{
	if (!flow->scratch)
		flow->scratch = calloc(1, sizeof(*flow->scratch));
	struct flow_scratch *scratch = flow->scratch;
	if (!scratch)
		return false;
	if (!scratch->zstd)
		scratch->zstd = ZSTD_createDCtx();
	flow->runs = (void *)bytes_room(&scratch->runs, run_count * sizeof(*flow->runs));
	flow->steps = (void *)bytes_room(&scratch->steps, step_count * sizeof(*flow->steps));
	return scratch->zstd && flow->runs && flow->steps;
}

static void get_runs(struct bytes_in *in, struct flow_run *runs, uint32_t count)
{
	uint64_t block = 0;
	for (uint32_t i = 0; i < count; i++) {
		block += unzigzag(get_varint(in));
		runs[i] = (struct flow_run){(uint32_t)block, get_byte(in)};
		if (block > UINT32_MAX || runs[i].count == 0)
			bytes_fail(in);
	}
}

static bool get_steps(const struct bytes_in *in, struct flow *flow, uint32_t run_count,
		      uint32_t step_count)
{
	uint16_t *steps = flow->steps;
	size_t size = step_count * sizeof(*steps);
	if (ZSTD_decompressDCtx(flow->scratch->zstd, steps, size, in->next, in->left) != size)
		return false;

	uint16_t highest = 0;
	for (uint32_t i = 0; i < step_count; i++) {
		steps[i] = le16toh(steps[i]);
		highest = steps[i] > highest ? steps[i] : highest;
	}
	return step_count == 0 || highest < run_count;
}

struct trail_error *flow_decode(struct flow *flow, const uint8_t *payload, size_t size)
{
	flow->run_count = 0;
	flow->step_count = 0;

	struct bytes_in in = {payload, size, false};
	uint8_t encoding = get_byte(&in);
	if (encoding > FLOW_ENCODING_ZSTD)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "flow encoding %u needs a newer release of Backtrail", encoding);

	uint32_t run_count = get_bounded(&in, FLOW_RUNS_MAX);
	uint32_t step_count = get_bounded(&in, FLOW_STEPS_MAX);
	if (!make_room(flow, run_count, step_count))
		return error_no_memory();
	get_runs(&in, flow->runs, run_count);
	if (encoding == 0 || in.failed || !get_steps(&in, flow, run_count, step_count))
		return error_new(TRAIL_ERROR_CORRUPT, "the flow does not decode");

	flow->run_count = run_count;
	flow->step_count = step_count;
	return NULL;
}
