/* The processes that replay: see engine/replay_protocol.h. Each is known by its slot. Orders are
 * gathered for one machine at a time, and carried out when they are flushed. */
#ifndef REPLAY_MACHINES_H
#define REPLAY_MACHINES_H

#include <backtrail/event.h>
#include <sys/types.h>

#include "base/error.h"
#include "engine/replay_protocol.h"

/* The first machine has no guest. Fork it to get one for a new image. */
#define MACHINE_EMPTY 0u

#define MACHINE_FILES_BYTES ((off_t)1 << 62)

/* Takes some of the path. */
typedef struct trail_error *path_reader(void *context, const uint32_t *words, size_t count);

struct machines {
	struct machine_area *area;
	int files; /* a sparse file that machines map the guest's files from */
	int lifeline;
	pid_t pid;
	uint32_t target;
	uint32_t latest_slot;
	size_t orders_size;
	bool in_use[MACHINE_SLOTS];
	path_reader *read_path; /* needed after ORDER_TRACE */
	void *path_context;
	struct trail_position divergence; /* after TRAIL_ERROR_DIVERGED */
};

struct trail_error *machines_start(struct machines *out);
void machines_stop(struct machines *machines);

/* It may flush, as it does when `machine` is not the one before. `index` is the current thread's.
 */
struct trail_error *machines_order(struct machines *machines, uint32_t machine, struct order order,
				   const uint64_t *fields, const void *data);

#define ORDER(machines, machine, order_kind, ...) \
	machines_order(machines, machine, \
		       (struct order){.kind = (order_kind), \
				      .field_count = sizeof((const uint64_t[]){__VA_ARGS__}) / \
						     sizeof(uint64_t)}, \
		       (const uint64_t[]){__VA_ARGS__}, NULL)

/* What the orders asked for is then in the area's `output`. After a failure the machine is in an
 * unknown state, unless it is TRAIL_ERROR_RANGE, from ORDER_READ. */
struct trail_error *machines_flush(struct machines *machines);

/* Flushes. */
struct trail_error *machines_fork(struct machines *machines, uint32_t machine, uint32_t *out);

/* Drops any orders for it. Accepts MACHINE_EMPTY, which stays. */
void machines_discard(struct machines *machines, uint32_t machine);

#endif
