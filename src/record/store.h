/* Where a recording's history goes. Any thread may add to it, in the order that writer.h gives.
 *
 * The first failure is kept and reported once. Everything after it is dropped, so callers need only
 * look at store_has_failed() now and then. */
#ifndef RECORD_STORE_H
#define RECORD_STORE_H

#include "record/record.h"
#include "record/stretch.h"

struct store;

/* Creates the file, or the ring. */
struct trail_error *store_create(const struct record_options *options,
				 const struct writer_header *header, struct store **out);

/* NULL unless all goes to one file that has a name. */
const char *store_path(const struct store *store);

/* These give 0 after a failure. */
uint32_t store_add_module(struct store *store, const struct trail_module *module);
uint32_t store_add_space(struct store *store, uint32_t parent, uint32_t inherited);

void store_add_names(struct store *store, uint32_t module, const struct code_name *names,
		     size_t count);
void store_add_blocks(struct store *store, uint32_t space, const struct trail_block *blocks,
		      size_t count);
void store_add_stretch(struct store *store, const struct stretch *stretch);

/* Not for a ring. */
void store_add_file(struct store *store, uint32_t file, uint64_t offset,
		    const struct bytes_out *bytes);

/* A ring must hear which code may still run, to drop the rest. Without one, these do nothing.
 *
 * A stream is live from its first store_enter_space() or stretch until store_end_stream(), and a
 * space until its last stream leaves it. So a new stream enters its creator's space at once, which
 * keeps that for a fork to inherit from. Space 0 is no space. */
void store_enter_space(struct store *store, uint32_t stream, uint32_t space);
void store_end_stream(struct store *store, uint32_t stream);

/* The stream's later stretches use no block below `base`. */
void store_set_block_base(struct store *store, uint32_t stream, uint32_t base);

/* Since the last such call, all that the stream had logged by then has been added. It keeps an idle
 * thread from holding on to code that it never ran. */
void store_note_drained(struct store *store, uint32_t stream);

/* Pins what the ring holds, for another thread to write. `why` is copied. `stream` is the one that
 * set it off, or 0. A final snapshot is past all limits, and may wait for a slow disk. */
void store_snapshot(struct store *store, const char *why, uint32_t stream, bool is_final);

/* Whether any but a final one could still be taken. */
bool store_takes_snapshots(const struct store *store);

/* Consumes `error`. Returns whether there was one. */
bool store_fail(struct store *store, struct trail_error *error);
bool store_has_failed(const struct store *store);

/* Both free the store. The first completes the trail, and gives the first failure if any. */
struct trail_error *store_finish(struct store *store, struct record_outcome *outcome);
void store_discard(struct store *store);

#endif
