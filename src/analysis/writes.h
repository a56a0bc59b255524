/* The last write to some memory, or to a register. */
#ifndef ANALYSIS_WRITES_H
#define ANALYSIS_WRITES_H

#include "analysis/stack.h"
#include "isa/data_flow.h"
#include "replay/watch.h"

struct location {
	bool is_register;
	uint8_t reg;	  /* as in struct isa_slice */
	uint64_t address; /* or the offset in the register */
	uint32_t size;
};

static inline struct location location_of_slice(struct isa_slice slice)
{
	return (struct location){true, slice.reg, slice.offset, slice.size};
}

static inline struct isa_slice location_slice(struct location location)
{
	return (struct isa_slice){location.reg, (uint8_t)location.address, (uint8_t)location.size};
}

/* Memory that mremap moved is followed, so `location` may not be the one that was asked for. A
 * register that was never written has WRITER_LOADING. */
struct write {
	struct location location;
	struct watch_hit hit;
};

/* A register is that of the moment's stream, so the moment must have a position. */
struct trail_error *write_find_last(struct trail_replay *replay, struct location location,
				    struct moment before, struct write *out);

/* Reads it as it is at the moment. */
struct trail_error *location_read(struct trail_replay *replay, struct location location,
				  struct moment at, void *bytes);

/* What the flow tells of a write. */
struct write_site {
	struct trail_position position; /* of the instruction, or of the system call */
	struct stack_place place;	/* zero if the stream ends there */
	uint8_t bytes[16];
	uint8_t size;
	const char *system_call; /* unless an instruction wrote; NULL if none ends there */
	int signal;		 /* likewise, whose handler starts there; or 0 */
};

/* Moves the cursor, which may be anywhere. */
struct trail_error *write_locate(struct trail_cursor *cursor, enum writer writer,
				 struct trail_position position, struct write_site *out);

#endif
