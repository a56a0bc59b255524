/* A machine's fields, and its parts: walking the code, following tasks, marks, and the fast loop.
 */
#ifndef HARDWARE_PT_INSIDE_H
#define HARDWARE_PT_INSIDE_H

#include "hardware/pt_graph.h"
#include "hardware/pt_machine.h"
#include "hardware/track_inside.h"

/* Each call also writes a word, so trimming the stack as the track makes room keeps it in this. */
#define PT_STACK_SLOTS (TRACK_ROOM_MAX + 4 * PT_RETURNS_MAX)

struct pt_machine {
	struct pt_shared *shared;
	struct pt_schedule *schedule;
	struct track *track;
	struct pt_state state;
	struct pt_totals totals;
	bool missed_return;

	/* While the flow is on. The run that the node lies in has not been written. */
	uint32_t node;
	uint32_t view;
	uint64_t view_until;
	uint64_t entry_due; /* the time of the schedule's next */
	uint32_t *top;
	uint32_t stack[PT_STACK_SLOTS]; /* the nodes to return to, above a 0 */
	struct pt_graph graph;
};

static inline uint64_t pt_now(const struct pt_machine *machine)
{
	return pt_time_of(&machine->shared->options.timebase, machine->state.clock.tsc);
}

/* The clock has moved, and the next branch is at its time. */
static inline bool pt_stamp_is_due(const struct pt_state *state)
{
	return state->clock.tsc != state->stamped_tsc;
}

static inline struct pt_node *pt_here(const struct pt_machine *machine)
{
	return pt_node_of(&machine->graph, machine->node);
}

static inline bool pt_is_kernel(uint64_t address)
{
	return address >> 63;
}

static inline bool pt_paging_equals(struct pt_paging a, struct pt_paging b)
{
	return a.cr3 == b.cr3 && a.vmcs == b.vmcs && a.in_guest == b.in_guest;
}

/* pt_walk.c. Each of these may lose the flow, and then writes the gap. */

/* Ends the run where the flow stands, so that an event can follow. */
void pt_cut(struct pt_machine *machine);
void pt_lose(struct pt_machine *machine, enum trail_gap_reason reason, const char *why);
void pt_mismatch(struct pt_machine *machine, const char *packet);
void pt_trim_stack(struct pt_machine *machine, size_t most);

/* Up to just before the instruction there. `may_fail` goes without the gap if it is not reached. */
bool pt_walk_to(struct pt_machine *machine, uint64_t address, bool may_fail);

/* Through the next instruction of that kind. False if a far transfer comes first, for a write to
 * CR3, or if the flow was lost. */
bool pt_walk_through(struct pt_machine *machine, enum pt_kind kind);

/* Whether a write to CR3 or a far transfer comes before any other branch that needs a packet. */
bool pt_changes_paging(struct pt_machine *machine);

/* Takes the state's bits, except those that wait for a TIP. */
void pt_walk_bits(struct pt_machine *machine);

/* Through the branch that a TIP belongs to, which it gives. The caller goes on at the target. */
bool pt_walk_tip(struct pt_machine *machine, struct pt_node *out);

/* Likewise for a TIP.PGD, where the instruction may be any branch, or a write to CR3. */
bool pt_walk_out(struct pt_machine *machine, struct pt_packet packet, struct pt_node *out);

/* Through the next instruction if it enters a guest. */
void pt_walk_vm_entry(struct pt_machine *machine);

/* pt_context.c */

/* Writes the clock's time at the flow's position; the first only if the clock has moved. */
void pt_stamp(struct pt_machine *machine);
void pt_stamp_anyway(struct pt_machine *machine);

/* Applies the schedule up to that time. No run may be open. */
void pt_catch_up(struct pt_machine *machine, uint64_t time);

/* Applies the paging that waits. No run may be open. */
void pt_change_paging(struct pt_machine *machine);

/* Turns the flow on there, in the mode that waits. No run may be open. */
void pt_go(struct pt_machine *machine, uint64_t address);

/* After the clock has moved while the flow is on. */
void pt_check_due(struct pt_machine *machine);

/* Between the machine's nodes and the state's addresses. */
void pt_save_place(struct pt_machine *machine);
void pt_restore_place(struct pt_machine *machine);

/* pt_marks.c */

void pt_hold_mark(struct pt_machine *machine, struct pt_packet packet);
void pt_write_marks(struct pt_machine *machine);

/* Takes a CFE or an EVD. */
void pt_note_cause(struct pt_machine *machine, struct pt_packet packet);

/* For the state's cause, which it clears. */
void pt_write_interruption(struct pt_machine *machine, uint64_t handler);

/* After a far transfer with a traced target. */
void pt_write_transfer(struct pt_machine *machine, const struct pt_node *branch, uint64_t target);

/* pt_packets.c */

void pt_take_packet(struct pt_machine *machine, struct pt_packet packet);

/* Notes the mode or paging that a packet gives, to take effect later. */
void pt_note_status(struct pt_state *state, struct pt_packet packet, bool follows_paging);

/* Drops all until the next PSB. With a `why` of NULL, there is a gap only if the flow was on. */
void pt_desynchronize(struct pt_machine *machine, const char *why);

/* pt_fast.c */

/* Takes the commonest packets while nothing is unusual, and returns where it stopped. It reads no
 * further than `end`. */
const uint8_t *pt_fast_packets(struct pt_machine *machine, const uint8_t *next, const uint8_t *end);

/* Takes as many of the state's bits as cached paths can. */
void pt_fast_bits(struct pt_machine *machine);

#endif
