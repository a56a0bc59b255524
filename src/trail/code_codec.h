/* The payloads of code and module chunks. */
#ifndef TRAIL_CODE_CODEC_H
#define TRAIL_CODE_CODEC_H

#include <backtrail/code.h>

#include "trail/bytes.h"

/* A block whose `count` is 0 only holds a number's place. */
void blocks_encode(struct bytes_out *out, const struct trail_block *blocks, size_t count);

/* `blocks` starts zeroed, and borrows from `in`. */
void blocks_decode(struct bytes_in *in, struct trail_block *blocks, size_t count);

/* Whether the ending is known, and the lengths are above 0 and add up to the size. */
bool block_is_sound(const struct trail_block *block);

void module_encode(struct bytes_out *out, const struct trail_module *module);

/* Leaves the id alone, and borrows the path from `in`. */
void module_decode(struct bytes_in *in, struct trail_module *module);

#endif
