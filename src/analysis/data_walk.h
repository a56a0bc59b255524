/* Each instruction of a range, with the memory that it read and wrote: by replaying, or from the
 * accesses that the trail logged. What the kernel did in a system call is left out. */
#ifndef ANALYSIS_DATA_WALK_H
#define ANALYSIS_DATA_WALK_H

#include <backtrail/code.h>

#include "analysis/selection.h"
#include "base/error.h"

/* An instruction that has more gets only these. */
#define DATA_ACCESSES_MAX 128

/* A string instruction with `rep` makes one of each kind, over all its elements. */
struct data_access {
	uint64_t address;
	uint64_t size;
	bool is_write;
};

struct executed {
	struct trail_position position;
	uint64_t address;
	uint64_t offset; /* with `module`, as symbols.h takes them */
	uint32_t module;
	uint8_t isa;
	uint8_t size;
	uint8_t bytes[16];
	size_t access_count;
	struct data_access accesses[DATA_ACCESSES_MAX];
};

typedef struct trail_error *data_visitor(void *context, const struct executed *executed);

/* Whether the trail has access events, as from QEMU with --data. */
bool data_is_logged(const struct trail *trail);

struct data_walk;

/* Fails, saying how to record them, if the trail has neither state nor accesses. */
struct trail_error *data_walk_create(const struct trail *trail, struct data_walk **out);

/* Accepts NULL. */
void data_walk_destroy(struct data_walk *walk);

struct trail_error *data_walk_range(struct data_walk *walk, struct selection_range range,
				    data_visitor *visit, void *context);

#endif
