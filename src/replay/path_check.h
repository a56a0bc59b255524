/* Compares the path that a machine takes with the recorded flow. The two may cut the same
 * instructions into different blocks. */
#ifndef REPLAY_PATH_CHECK_H
#define REPLAY_PATH_CHECK_H

#include <backtrail/trail.h>

#include "replay/machines.h"

struct path_check;

/* After a fork, the machine knows the blocks of `parent`, which is otherwise NULL. the `divergence`
 * of `machines` is set when a comparison fails with TRAIL_ERROR_DIVERGED. */
struct trail_error *path_check_create(const struct trail *trail, const struct path_check *parent,
				      struct machines *machines, struct path_check **out);

/* Accepts NULL. */
void path_check_destroy(struct path_check *check);

/* A path_reader, whose context is the check. */
struct trail_error *path_check_read(void *context, const uint32_t *words, size_t count);

#endif
