/* Tracepoints after the fact: an experiment runs over a whole image. */
#ifndef REPLAY_TRACING_H
#define REPLAY_TRACING_H

#include "agent/experiment.h"
#include "replay/replay.h"

#define TRACING_BYTES_MAX ((size_t)2 << 30)

/* Zeroed memory that machines can share. It lasts until the next call, or the replay's end. */
struct trail_error *replay_make_experiment(struct trail_replay *replay, size_t size,
					   struct agent_experiment **out);

/* Runs the image where the replay is from its start, until it or that experiment ends. The caller
 * starts the experiment first, and stops it afterwards. The replay stays where it is. Frames hold
 * registers for registers_unpack_collected(). Fails with TRAIL_ERROR_CANCELLED if interrupted. */
struct trail_error *replay_run_experiment(struct trail_replay *replay);

#endif
