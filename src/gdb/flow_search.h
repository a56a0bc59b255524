/* Where a step or a continuation through one thread's flow comes to rest. */
#ifndef GDB_FLOW_SEARCH_H
#define GDB_FLOW_SEARCH_H

#include "analysis/stack.h"
#include "gdb/target.h"

/* A signal that comes before the instruction at `index` makes a place of its own, where the pc is
 * still the interrupted one. */
struct flow_place {
	uint64_t index;
	bool at_signal;
	uint8_t pc_shortfall; /* GDB is told of a pc this much lower: see flow_move.c */
};

/* The places that a thread can stand at. */
struct flow_span {
	uint32_t stream;
	uint64_t first;
	struct flow_place last;
};

struct flow_arrival {
	struct flow_place place;
	enum stop_kind kind;
	int signal;
	struct stack_place hidden; /* for STOP_LIBRARIES: the code that comes next */
	size_t chunks_skipped;
};

struct flow_image;
struct flow_search;

/* Borrows the trail. */
struct trail_error *flow_search_create(const struct trail *trail, struct flow_search **out);

/* Accepts NULL. */
void flow_search_destroy(struct flow_search *search);

/* From now on a continuation stops before code that this image hides, since GDB can't have set its
 * breakpoints there. */
void flow_search_heed_image(struct flow_search *search, struct flow_image *image);

/* Watchpoints and conditions are ignored. A step tells the client of each gap that it crosses. */
struct trail_error *flow_search_run(struct flow_search *search, const struct flow_span *span,
				    struct flow_place from, const struct resumption *how,
				    struct gdb_client *client, struct flow_arrival *out);

#endif
