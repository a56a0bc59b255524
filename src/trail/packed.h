/* Sealed chunks, one after another in memory, to be written to a trail later. */
#ifndef TRAIL_PACKED_H
#define TRAIL_PACKED_H

#include "trail/sink.h"

void packed_put(struct bytes_out *packed, const struct sealed_chunk *sealed);

/* False at the end. `out` borrows from `packed`, so it needs no release. */
bool packed_next(struct bytes_in *packed, struct sealed_chunk *out);

#endif
