/* Decodes stretches of Intel PT into pieces of a trail. Each thread has a machine of its own.
 *
 * It is driven by packets, and never runs ahead of what they prove. So it can stop after any byte,
 * and all that the next stretch needs is in a state that names nothing of the machine's. */
#ifndef HARDWARE_PT_MACHINE_H
#define HARDWARE_PT_MACHINE_H

#include <stdatomic.h>

#include "hardware/piece.h"
#include "hardware/pt_clock.h"
#include "hardware/pt_schedule.h"

#define PT_HELD_MAX 4u

/* After a return whose call was not seen. */
#define PT_NO_ADDRESS (UINT64_C(1) << 63)

enum pt_flow {
	PT_FLOW_OFF,
	PT_FLOW_ARMED, /* a FUP says that it is on, but errata can leave a TIP.PGE still to come */
	PT_FLOW_ON,
	PT_FLOW_LOST, /* on, at an unknown address; the gap has been written */
	PT_FLOW_OVERFLOWED,
};

/* What the next FUP is. */
enum pt_binding {
	PT_FUP_INTERRUPTS,
	PT_FUP_PLACES, /* the address of a packet before it */
	PT_FUP_REPEATS,
};

/* Why the flow is interrupted, as far as is known. */
struct pt_cause {
	uint64_t from;
	uint64_t address;
	uint8_t type; /* an enum trail_exception_type */
	uint8_t vector;
	uint8_t event; /* a CFE's type */
};

struct pt_state {
	struct pt_parser parser;
	uint8_t tail[PT_PSB_BYTES + 1]; /* bytes that did not yet make a packet */
	uint8_t tail_size;
	bool is_synchronized;
	bool in_header;
	struct pt_packet header_fup;

	uint8_t flow;
	uint8_t binding;
	bool is_interrupted; /* between a FUP and its TIP */
	bool defers_tips;    /* seen since the last PSB */
	bool is_suspect;     /* a packet did not fit, so the last address may be wrong */
	bool lacked_code;    /* likewise */
	bool loses_turns;    /* trace was lost, and the flow has not been found since */
	struct pt_cause cause;
	uint64_t address;    /* where it is armed or, between stretches, on */
	uint64_t stopped_at; /* where the task should resume; 0 if that is unknown */
	uint64_t bits;	     /* that wait for a deferred TIP */
	uint64_t returns[PT_RETURNS_MAX];
	uint8_t return_count;
	struct pt_packet held[PT_HELD_MAX]; /* marks that wait for the address of their place */
	uint8_t held_count;

	uint8_t isa;
	uint8_t next_isa; /* these take effect with the next address */
	struct pt_paging paging;
	struct pt_paging next_paging;
	struct task task;
	uint64_t armed_tsc; /* these three are as they were on arming */
	uint8_t armed_isa;
	struct pt_paging armed_paging;
	uint64_t entry; /* the next of the schedule */

	struct pt_clock clock;
	uint8_t core_ratio;
	uint64_t stamped_tsc;
	uint64_t stamped; /* the track's time */
};

/* What all of a decoder's machines have in common. */
struct pt_shared {
	struct builder *builder;
	struct pt_options options;
	unsigned errata;
	_Atomic uint64_t gaps;
};

struct pt_result {
	struct piece piece;
	struct pt_state state; /* at the end */
	struct pt_totals totals;
	bool missed_return; /* one was compressed, and its call not seen */
};

struct pt_machine;

struct trail_error *pt_machine_create(struct pt_shared *shared, struct pt_machine **out);
void pt_machine_destroy(struct pt_machine *machine);

/* Of a stream's very start. */
struct pt_state pt_state_initial(const struct pt_shared *shared, const struct task *task);

/* Guesses the state at the end of these bytes, which go from a PSB to the end of a PSB+ with an
 * address. A second PSB in them makes times exact. */
struct pt_state pt_machine_guess(struct pt_machine *machine, struct pt_schedule *schedule,
				 const uint8_t *bytes, size_t size);

/* Whether what was decoded from the guess is what the real state would have given. */
bool pt_state_confirms(const struct pt_state *real, const struct pt_state *guess,
		       const struct pt_result *result);

struct pt_stretch {
	struct pt_schedule *schedule;
	uint8_t *bytes; /* with room before them for a state's tail */
	size_t size;
	bool breaks; /* the next bytes will not follow from these */
	const char *why;
	bool is_last;
};

struct trail_error *pt_machine_run(struct pt_machine *machine, const struct pt_state *start,
				   const struct pt_stretch *stretch, struct pt_result *result);

#endif
