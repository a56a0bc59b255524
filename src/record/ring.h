/* The newest history, compressed, in memory. Any thread may call these; store.h has their rules. */
#ifndef RECORD_RING_H
#define RECORD_RING_H

#include "record/stretch.h"

/* A ring holds this much more than a snapshot takes. The stream that sets one off then still has
 * history, after all the others were flushed in behind it. */
#define RING_SPARE_BYTES ((uint64_t)4 << 20)

struct ring;
struct ring_pin;

struct trail_error *ring_create(uint64_t bytes, struct ring **out);

/* No pin may be left. Accepts NULL. */
void ring_destroy(struct ring *ring);

struct trail_error *ring_add_module(struct ring *ring, const struct trail_module *module,
				    uint32_t *id);
struct trail_error *ring_add_names(struct ring *ring, uint32_t module,
				   const struct code_name *names, size_t count);
struct trail_error *ring_add_space(struct ring *ring, uint32_t parent, uint32_t inherited,
				   uint32_t *id);
struct trail_error *ring_add_blocks(struct ring *ring, uint32_t space,
				    const struct trail_block *blocks, size_t count);
struct trail_error *ring_add_stretch(struct ring *ring, const struct stretch *stretch);

/* `id` is a stream's. */
struct trail_error *ring_enter_space(struct ring *ring, uint32_t id, uint32_t space);
void ring_end_stream(struct ring *ring, uint32_t id);
void ring_set_block_base(struct ring *ring, uint32_t id, uint32_t base);
void ring_note_drained(struct ring *ring, uint32_t id);

/* Keeps what the ring holds now, without copying it. */
struct trail_error *ring_pin(struct ring *ring, struct ring_pin **out);
void ring_unpin(struct ring *ring, struct ring_pin *pin);

#endif
