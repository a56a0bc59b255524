/* The last write to a register: the flow tells which instruction it was, and replay the values. */
#ifndef ANALYSIS_REGISTER_WRITES_H
#define ANALYSIS_REGISTER_WRITES_H

#include "analysis/writes.h"

struct trail_error *register_find_write(struct trail_replay *replay, struct location location,
					struct moment before, struct watch_hit *out);

#endif
