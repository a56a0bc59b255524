/* The code in one address space, as it changes over time.
 *
 * A space keeps its whole history, since decoders on several threads are at different times. Give a
 * mapping before the trace that runs in it. Only a mapping that replaces code needs an exact time:
 * one into a free range is visible early too. `exec` is a new space. Any thread may call these. */
#ifndef HARDWARE_SPACE_H
#define HARDWARE_SPACE_H

#include "hardware/binary.h"

struct space;

struct space_mapping {
	uint64_t time;
	uint64_t address;
	uint64_t size;
	struct binary *binary; /* NULL if the code is unknown, or has been unmapped */
	uint64_t offset;
};

/* It lives as long as the builder. Addresses that it does not map are looked up in `shared`, which
 * is the kernel's space or NULL. */
struct trail_error *space_create(struct builder *builder, struct space *shared, struct space **out);

/* A copy of what the parent maps at that time. */
struct trail_error *space_fork(struct space *parent, uint64_t time, struct space **out);

struct trail_error *space_map(struct space *space, const struct space_mapping *mapping);

/* Maps each of the binary's segments. Give binary_base() to leave it where it was linked. */
struct trail_error *space_load(struct space *space, uint64_t time, struct binary *binary,
			       uint64_t base);

/* False if nothing is mapped there. Gives the part that no later mapping covers. */
bool space_find(struct space *space, uint64_t time, uint64_t address, struct space_mapping *out);

/* Returns how many bytes were at hand. It goes on into adjacent mappings. */
size_t space_read(struct space *space, uint64_t time, uint64_t address, uint8_t *to, size_t size);

/* A time during which no code was replaced: from `since` to just before `until`. */
struct space_epoch {
	uint64_t since;
	uint64_t until;
	uint32_t number; /* of replacements so far */
};

struct space_epoch space_epoch(struct space *space, uint64_t time);

#endif
