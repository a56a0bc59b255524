/* Builds synthetic trails for unit tests, through the real writer. Link with bt_test_support.
 * Misuse or a failed write prints the cause and aborts.
 *
 *	struct trail_builder *builder = builder_create();
 *	uint32_t space = builder_space(builder, 0);
 *	uint32_t block = builder_simple_block(builder, space, 0x1000, 3, TRAIL_ENDING_CALL);
 *	uint32_t stream = builder_stream(builder, space, 100, 100, "main");
 *	builder_run(builder, stream, block);
 *	builder_exit(builder, stream, 0);
 *	struct trail *trail = builder_open(builder);
 *	...
 *	builder_destroy(builder);
 */
#ifndef SUPPORT_TRAIL_BUILDER_H
#define SUPPORT_TRAIL_BUILDER_H

#include <backtrail/trail.h>

struct trail_builder;

/* Starts a timed x86-64 trail in a temporary file. Its clock ticks once for each instruction and
 * event, in the order of the calls. */
struct trail_builder *builder_create(void);

/* Closes the trail that builder_open() gave, and removes the file. */
void builder_destroy(struct trail_builder *builder);

const char *builder_path(const struct trail_builder *builder);

/* For chunks that the builder does not make. */
struct trail_writer *builder_writer(struct trail_builder *builder);

/* From now on, cuts chunks after this many runs, or events, to test what happens at their edges. */
void builder_chunk_limit(struct trail_builder *builder, uint32_t limit);

uint32_t builder_module(struct trail_builder *builder, const struct trail_module *module);

/* A new address space, with all the blocks that `parent` has so far, or none if that is 0. */
uint32_t builder_space(struct trail_builder *builder, uint32_t parent);

/* Copies the block, and returns its number in the space. */
uint32_t builder_block(struct trail_builder *builder, uint32_t space,
		       const struct trail_block *block);

/* A block from no module, of `count` four-byte x86-64 no-ops, whatever `ending` says. */
uint32_t builder_simple_block(struct trail_builder *builder, uint32_t space, uint64_t address,
			      uint32_t count, enum trail_ending ending);

/* A launched stream, with its START and CONTEXT events. Streams count from 1. */
uint32_t builder_stream(struct trail_builder *builder, uint32_t space, uint32_t pid, uint32_t tid,
			const char *name);

/* A stream that `parent` creates where it now stands. With the parent's pid it is a thread in the
 * same space; with another it is a fork, in a new space that inherits the parent's blocks. */
uint32_t builder_child(struct trail_builder *builder, uint32_t parent, uint32_t pid, uint32_t tid,
		       const char *name);

/* Runs a whole block of the stream's space, or its first `count` instructions. */
void builder_run(struct trail_builder *builder, uint32_t stream, uint32_t block);
void builder_run_part(struct trail_builder *builder, uint32_t stream, uint32_t block,
		      uint32_t count);

/* The stream's next run follows this packed passage, which is stored in the flow. */
void builder_passage(struct trail_builder *builder, uint32_t stream, uint32_t passage);

/* Copies the event, and fills in its stream. A zero index means where the stream now stands (give
 * an earlier one to fall inside a run), a zero time means now, and NULL text is empty. */
void builder_event(struct trail_builder *builder, uint32_t stream, struct trail_event event);

/* An EXEC event; the stream goes on in `space`. */
void builder_exec(struct trail_builder *builder, uint32_t stream, uint32_t space, const char *path);

/* An EXIT event for the whole process. */
void builder_exit(struct trail_builder *builder, uint32_t stream, int code);

struct trail_position builder_position(const struct trail_builder *builder, uint32_t stream);
uint32_t builder_stream_space(const struct trail_builder *builder, uint32_t stream);

/* Writes all that is pending, which ends the current chunks. Without builder_finish(), the file
 * is then like one whose recorder was killed. */
void builder_flush(struct trail_builder *builder);

/* Flushes, writes the index, and returns the path. */
const char *builder_finish(struct trail_builder *builder);

/* Finishes if need be, and opens the trail, which the builder owns. */
struct trail *builder_open(struct trail_builder *builder);

#endif
