/* Following a value back through copies, to where it was made. */
#ifndef ANALYSIS_CHAIN_H
#define ANALYSIS_CHAIN_H

#include "analysis/writes.h"

#define CHAIN_LINKS_MAX 200

enum link_kind {
	LINK_ORIGIN, /* the chain's end */
	LINK_COPY,
	LINK_ADJUSTMENT, /* by a small amount */
};

struct link {
	struct write write;
	enum link_kind kind;
	/* Where the value was just before. Of more than 8 bytes, or of a value that was written in
	 * pieces, the chain follows only the last write's first 8. */
	struct location source;
};

/* Start with the first two members set. */
struct chain {
	struct location location;
	struct moment before;
	size_t length;
	bool has_ended; /* at its origin, or after CHAIN_LINKS_MAX links */
};

struct trail_error *chain_next(struct trail_replay *replay, struct chain *chain, struct link *out);

/* The instruction that a thread is about to run. */
struct next_instruction {
	struct trail_registers registers;
	uint8_t bytes[15];
	size_t size;		      /* 0 if its address is not mapped */
	struct isa_accesses accesses; /* none if they are unknown */
};

/* Leaves the replay there. */
struct trail_error *next_instruction_read(struct trail_replay *replay, struct moment at,
					  struct next_instruction *out);

/* Reads memory that may not be mapped. Only other failures are errors. */
struct trail_error *memory_try_read(struct trail_replay *replay, uint64_t address, void *bytes,
				    size_t size, bool *is_mapped);

#endif
