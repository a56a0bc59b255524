/* Appends chunks to a trail. Every function may be called from any thread, and compresses outside
 * the writer's lock. What a call was given is in the file when it returns.
 *
 * Callers write a thing before whatever refers to it: modules, then blocks, then flow, then the
 * events up to the end of that flow. Any prefix of the file is then a valid trail.
 *
 * After a failed write, such as on a full disk, every later call fails with the same message. */
#ifndef TRAIL_WRITER_H
#define TRAIL_WRITER_H

#include <backtrail/code.h>
#include <backtrail/event.h>

#include "trail/code_names.h"
#include "trail/flow.h"
#include "trail/state_log.h"
#include "trail/time_codec.h"

struct trail_writer;
struct sealed_chunk;
struct bytes_out;

struct writer_header {
	enum trail_isa isa;
	bool timed;		    /* event and chunk times are nanoseconds */
	uint64_t started;	    /* nanoseconds since 1970 */
	const char *source;	    /* for people only, such as "native" */
	const char *const *command; /* ends with NULL */
	bool has_state;
	int copy; /* unless 0, a file that gets the same bytes, or is emptied if it can't */
	bool cpu_streams;
	bool has_samples;
	bool lacks_flow;
	const char *const *surroundings; /* as trail_surroundings() gives them; or NULL */
};

/* Where a flow chunk belongs. A stream's chunks come in order. An empty one is not written. */
struct writer_flow {
	struct trail_position first;
	uint32_t space;
	uint64_t start_time;
	uint64_t end_time;
};

/* Borrows `descriptor`, which may be a pipe, or -1 to write nothing. `name` is for messages. */
struct trail_error *writer_create(int descriptor, const char *name,
				  const struct writer_header *header, struct trail_writer **out);

/* Makes chunks for another writer to take later, and appends them to `packed`: see packed.h. It
 * accepts any space, and numbers all the blocks that it is given from 0. */
struct trail_error *writer_create_packing(struct bytes_out *packed, struct trail_writer **out);

/* Takes a chunk as it is, but numbers a stream's events and times on from those before. The caller
 * numbers modules, spaces and blocks, so those can't be added in both ways. */
struct trail_error *writer_add_sealed(struct trail_writer *writer,
				      const struct sealed_chunk *sealed);

/* Ignores `module->id`. An equal module that was added before gives the same id. */
struct trail_error *writer_add_module(struct trail_writer *writer,
				      const struct trail_module *module, uint32_t *id);

/* For a module that no file describes. They may come after its blocks. */
struct trail_error *writer_add_names(struct trail_writer *writer, uint32_t module,
				     const struct code_name *names, size_t count);

/* Spaces count from 1. After fork, the first `inherited` blocks are those of `parent`, which is
 * otherwise 0. */
struct trail_error *writer_add_space(struct trail_writer *writer, uint32_t parent,
				     uint32_t inherited, uint32_t *id);

/* The blocks get the space's next numbers; one whose `count` is 0 leaves its number unused. Calls
 * for one space must not overlap. */
struct trail_error *writer_add_blocks(struct trail_writer *writer, uint32_t space,
				      const struct trail_block *blocks, size_t count);

struct trail_error *writer_add_flow(struct trail_writer *writer, const struct writer_flow *where,
				    const struct flow_payload *payload);

/* Events of one stream, in order. The caller numbers streams, and may leave numbers out. */
struct trail_error *writer_add_events(struct trail_writer *writer, const struct trail_event *events,
				      size_t count);

/* A stream's chunks come in order. One with no points is not written. */
struct trail_error *writer_add_times(struct trail_writer *writer, uint32_t stream,
				     const struct time_payload *payload);

/* A stream's chunks come in order, each after the flow that it reaches. */
struct trail_error *writer_add_state(struct trail_writer *writer, uint32_t stream,
				     const struct state_payload *payload);

/* Part of a file that was mapped. The caller numbers files, from 1. */
struct trail_error *writer_add_file(struct trail_writer *writer, uint32_t file, uint64_t offset,
				    const struct bytes_out *bytes);

/* Writes the index, which marks the trail complete. */
struct trail_error *writer_finish(struct trail_writer *writer);

uint64_t writer_size(struct trail_writer *writer);

/* The time spent inside write(2). */
uint64_t writer_nanoseconds(struct trail_writer *writer);

/* Accepts NULL. */
void writer_destroy(struct trail_writer *writer);

static inline void writer_cleanup(struct trail_writer **writer)
{
	writer_destroy(*writer);
}

#define AUTO_WRITER __attribute__((cleanup(writer_cleanup)))

#endif
