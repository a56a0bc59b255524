#include "trail/flow_blocks.h"

#include <zstd.h>

#include "base/cleanup.h"
#include "trail/flow.h"

_Static_assert(FLOW_COLUMN_BLOCKS == 0, "only the first column is read");

static struct trail_error *undecodable(void)
{
	return error_new(TRAIL_ERROR_CORRUPT, "the flow's list of blocks does not decode");
}

struct trail_error *flow_list_blocks(const uint8_t *payload, size_t size, struct bytes_out *numbers)
{
	struct bytes_in in = {payload, size, false};
	get_byte(&in);	 /* the encoding */
	get_varint(&in); /* the steps */
	size_t column_size = get_bounded(&in, FLOW_RUNS_MAX * VARINT_SIZE_MAX);
	AUTO_FREE uint8_t *expanded = malloc(column_size + 1);
	if (!expanded)
		return error_no_memory();
	size_t stored = ZSTD_findFrameCompressedSize(in.next, in.left);
	if (ZSTD_isError(stored) ||
	    ZSTD_decompress(expanded, column_size, in.next, stored) != column_size)
		return undecodable();

	struct bytes_in column = {expanded, column_size, false};
	for (uint64_t block = 0; column.left > 0;) {
		block += unzigzag(get_varint(&column));
		if (column.failed || block > UINT32_MAX)
			return undecodable();
		put_bytes(numbers, &(uint32_t){(uint32_t)block}, sizeof(uint32_t));
	}
	return numbers->failed ? error_no_memory() : NULL;
}
