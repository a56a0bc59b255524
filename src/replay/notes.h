/* One stretch of a replay with breakpoints or watched ranges set, and the machine's notes of it. */
#ifndef REPLAY_NOTES_H
#define REPLAY_NOTES_H

#include "engine/watch_protocol.h"
#include "isa/accesses.h"
#include "replay/session.h"

struct note {
	const struct watch_note *head;
	const uint8_t *shown;
	const uint8_t *vectors; /* or NULL */
	const struct processor *processor;
};

/* For an instruction's note; as isa_accesses(). */
bool note_accesses(const struct note *note, struct isa_accesses *out);

/* How a pass went. */
struct pass_outcome {
	bool has_hit;	   /* for the caller to set */
	bool had_too_many; /* so it stopped early, and some notes were left out */
	enum arrival arrival;
	uint64_t clock; /* it got this far, even if it failed */
};

struct note_pass {
	uint32_t shown_bytes; /* of the first range, in each note */
	uint64_t notes_max;
	struct trail_error *(*take)(void *context, const struct note *note);
	bool (*has_enough)(void *context, uint64_t clock); /* may be NULL */
	void *context;
};

/* What passes look for. Fill it first. */
static inline struct point_table *note_points(struct replayer *replayer)
{
	return &replayer->machines.area->points;
}

/* Runs a copy of the session to the goal, or a little past where it has enough. */
struct trail_error *note_pass_run(struct replayer *replayer, const struct session *start,
				  struct goal goal, const struct note_pass *pass,
				  struct pass_outcome *out);

#endif
