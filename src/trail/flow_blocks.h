/* The blocks that a flow chunk uses, at a small part of the cost of decoding its path. */
#ifndef TRAIL_FLOW_BLOCKS_H
#define TRAIL_FLOW_BLOCKS_H

#include "base/error.h"
#include "trail/bytes.h"

/* Appends a uint32_t to `numbers` for each distinct run, so a block may come several times. */
struct trail_error *flow_list_blocks(const uint8_t *payload, size_t size,
				     struct bytes_out *numbers);

#endif
