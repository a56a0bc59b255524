/* Turns what a decoder finds into one stream of a trail: its code, flow, events and times.
 *
 * A track belongs to one thread at a time; those of one builder may run in parallel. It writes
 * START itself, and writes out chunks as they fill. Failure is sticky: track_flush() reports it. */
#ifndef HARDWARE_TRACK_H
#define HARDWARE_TRACK_H

#include "hardware/space.h"

struct track;

#define TRACK_NAME_BYTES 64

/* Who is running. Zero means unknown. */
struct task {
	uint32_t pid;
	uint32_t tid;
	enum trail_privilege privilege;
	uint32_t cpu; /* these three are as in a CONTEXT event */
	uint64_t address_space;
	uint64_t guest;
	struct space *space; /* with NULL, all code is missing */
	char name[TRACK_NAME_BYTES];
};

bool task_equals(const struct task *a, const struct task *b);

struct track_totals {
	uint64_t instructions;
	uint64_t lost_gaps;
	uint64_t missing_code_gaps;
};

struct trail_error *track_create(struct builder *builder, uint32_t stream, struct track **out);

/* Accepts NULL. Drops what was not flushed. */
void track_destroy(struct track *track);

/* A CONTEXT event is written if the task differs, once it has an instruction or an event. */
void track_enter(struct track *track, const struct task *task);

/* The stream reached its present position at this time, which also selects the space's mappings.
 * A time that goes back counts as the latest. */
void track_time(struct track *track, uint64_t time);

/* The instructions from `start` to just before `end` ran, one after another. If their code is
 * missing, or does not fit the range, the rest of it becomes a gap and the result is false. */
bool track_range(struct track *track, enum trail_isa isa, uint64_t start, uint64_t end);

/* The same, where the last instruction is a branch of any kind whose condition failed. */
bool track_range_not_taken(struct track *track, enum trail_isa isa, uint64_t start, uint64_t end);

/* As track_range(), up to and including the instruction at `last`, as in a branch record. */
bool track_through(struct track *track, enum trail_isa isa, uint64_t start, uint64_t last);

/* Gaps for one reason with nothing between them become one. `why` may be NULL. */
void track_gap(struct track *track, enum trail_gap_reason reason, const char *why);

/* At the present position, and at the later of its own time and the track's. The text is copied,
 * and registers are left out. */
void track_event(struct track *track, const struct trail_event *event);

/* Writes all that it was given. Call it at the end, and whenever a live source pauses. */
struct trail_error *track_flush(struct track *track);

/* Of what has been flushed. */
struct track_totals track_totals(const struct track *track);

#endif
