/* Intel's Branch Trace Store: a record of each branch that was taken. What ran between two follows
 * from the code. */
#ifndef HARDWARE_BTS_H
#define HARDWARE_BTS_H

#include "hardware/coming_exec.h"
#include "hardware/resumption.h"

/* The source, the target, and flags, each of 64 bits. */
#define BTS_RECORD_SIZE 24u

struct bts;

/* Borrows `resumptions`, which all of a trail's streams share. */
struct trail_error *bts_create(struct builder *builder, uint32_t stream,
			       struct resumptions *resumptions, struct bts **out);

/* Accepts NULL. */
void bts_destroy(struct bts *bts);

struct track *bts_track(const struct bts *bts);

/* Says whose the next records are, and the time that selects its mappings. */
struct trail_error *bts_enter(struct bts *bts, const struct task *task, uint64_t time);

/* `size` is a multiple of the record's. `exec` may be NULL. */
struct trail_error *bts_feed(struct bts *bts, const uint8_t *records, size_t size,
			     struct coming_exec *exec);

/* The next record does not follow from the last. */
void bts_break(struct bts *bts, const char *why);

#endif
