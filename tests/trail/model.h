/* A random trail, and beside it a plain list of what it must read back as. */
#ifndef TESTS_TRAIL_MODEL_H
#define TESTS_TRAIL_MODEL_H

#include "support/trail_builder.h"
#include "testing.h"

#define MODEL_STREAMS_MAX 6
#define MODEL_BLOCKS 64
#define MODEL_BLOCK_LENGTH_MAX 9

/* One instruction, or one event. */
struct item {
	uint64_t index;
	const struct trail_block *block; /* NULL for an event */
	uint32_t in_block;
	uint64_t address;
	struct trail_event event;
};

struct model_stream {
	struct item *items;
	size_t count;
	size_t capacity;
	uint64_t instructions;
};

struct model {
	struct trail_builder *builder;
	uint32_t stream_count;
	struct model_stream streams[MODEL_STREAMS_MAX + 1]; /* by id */
	struct trail_block blocks[MODEL_BLOCKS];
	uint8_t lengths[MODEL_BLOCKS][MODEL_BLOCK_LENGTH_MAX];
	uint64_t noise[TRAIL_REGISTERS_MAX + MODEL_BLOCKS]; /* code bytes and registers */
};

/* With threads, forks, execs, partial runs, and events of all kinds, some inside runs. */
struct model *model_create(uint64_t seed, uint32_t actions, uint32_t chunk_limit);
void model_destroy(struct model *model);

/* Only a cursor gives such an item. */
static inline bool item_is_in_flow(const struct item *item)
{
	return item->event.kind == TRAIL_EVENT_GAP && item->event.gap.in_flow;
}

bool events_equal(const struct trail_event *a, const struct trail_event *b);

/* How many items the step passed over. */
size_t step_length(const struct trail_step *step);

/* Whether the step is exactly the items from `at` on. */
bool model_matches(const struct model_stream *stream, size_t at, const struct trail_step *step);

/* How many items lie before a cursor that was placed there. */
size_t model_place(const struct model_stream *stream, uint64_t index, enum trail_side side);

#endif
