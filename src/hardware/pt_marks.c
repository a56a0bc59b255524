/* The events for packets that tell of something besides the flow. */
#include <inttypes.h>
#include <stdio.h>

#include "base/array.h"
#include "hardware/pt_inside.h"

#define MARK_BYTES 96
#define LAST_FAULT_VECTOR 31
#define NMI_VECTOR 2
#define EVD_PAGE_FAULT_ADDRESS 0

/* The types of CFE. */
static const struct {
	const char *name;
	uint8_t type; /* an enum trail_exception_type */
	bool has_vector;
	bool is_instruction; /* the flow shows it */
} events[32] = {
	[0x1] = {"interrupt", TRAIL_EXCEPTION_INTERRUPT, true, false},
	[0x2] = {"iret", .is_instruction = true},
	[0x3] = {"SMI", TRAIL_EXCEPTION_INTERRUPT, false, false},
	[0x4] = {"rsm", .is_instruction = true},
	[0x5] = {"SIPI", TRAIL_EXCEPTION_INTERRUPT, true, false},
	[0x6] = {"INIT", TRAIL_EXCEPTION_INTERRUPT, false, false},
	[0x7] = {"VM entry", .is_instruction = true},
	[0x8] = {"VM exit", TRAIL_EXCEPTION_UNKNOWN, false, false},
	[0x9] = {"VM exit for interrupt", TRAIL_EXCEPTION_INTERRUPT, true, false},
	[0xa] = {"shutdown", TRAIL_EXCEPTION_UNKNOWN, false, false},
	[0xc] = {"user interrupt", TRAIL_EXCEPTION_INTERRUPT, true, false},
	[0xd] = {"uiret", .is_instruction = true},
	[0xe] = {"software interrupt", TRAIL_EXCEPTION_CALL, true, false},
	[0xf] = {"system call", TRAIL_EXCEPTION_CALL, false, false},
};

/* The packets count C-states from C1, and have 15 for C0. */
static unsigned c_state(uint64_t field)
{
	return (field + 1) & 0xf;
}

static const char *wake_reason(uint64_t payload)
{
	if (payload & 0x100)
		return "an interrupt";
	if (payload & 0x200)
		return "a timer";
	return payload & 0x400 ? "a store" : "the hardware";
}

static void describe(struct pt_packet packet, char text[MARK_BYTES])
{
	uint64_t value = packet.value;
	switch (packet.type) {
	case PT_PACKET_PTW:
		snprintf(text, MARK_BYTES, "ptwrite 0x%" PRIx64, value);
		break;
	case PT_PACKET_MODE_TSX:
		snprintf(text, MARK_BYTES, "transaction %s",
			 value & PT_MODE_IN_TRANSACTION ? "begins" : "commits");
		break;
	case PT_PACKET_MWAIT:
		snprintf(text, MARK_BYTES, "mwait with hints 0x%x, extensions 0x%x", (uint8_t)value,
			 (unsigned)(value >> 32 & 3));
		break;
	case PT_PACKET_PWRE:
		snprintf(text, MARK_BYTES, "sleep in C%u.%u", c_state(value >> 12),
			 (unsigned)(value >> 8 & 0xf));
		break;
	case PT_PACKET_PWRX:
		snprintf(text, MARK_BYTES, "woken from C%u, at deepest C%u, by %s",
			 c_state(value >> 4), c_state(value), wake_reason(value));
		break;
	case PT_PACKET_CBR:
		snprintf(text, MARK_BYTES, "core ratio %u", (uint8_t)value);
		break;
	case PT_PACKET_TRIG:
		snprintf(text, MARK_BYTES, "trigger 0x%x", (uint8_t)value);
		break;
	case PT_PACKET_CFE:
		snprintf(text, MARK_BYTES, events[packet.detail].has_vector ? "%s %u" : "%s",
			 events[packet.detail].name ?: "unknown event", (uint8_t)value);
		break;
	default:
		snprintf(text, MARK_BYTES, "%s stops",
			 packet.type == PT_PACKET_STOP ? "tracing" : "execution");
	}
}

void pt_write_marks(struct pt_machine *machine)
{
	struct pt_state *state = &machine->state;
	if (!state->held_count)
		return;
	pt_cut(machine);
	if (state->flow != PT_FLOW_ON)
		pt_catch_up(machine, pt_now(machine));
	pt_stamp(machine);
	for (unsigned i = 0; i < state->held_count; i++) {
		char text[MARK_BYTES];
		describe(state->held[i], text);
		track_event(machine->track,
			    &(struct trail_event){.kind = TRAIL_EVENT_MARK, .text = text});
	}
	state->held_count = 0;
}

void pt_hold_mark(struct pt_machine *machine, struct pt_packet packet)
{
	if (machine->state.held_count == PT_HELD_MAX)
		pt_write_marks(machine);
	machine->state.held[machine->state.held_count++] = packet;
}

void pt_note_cause(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	if (packet.type == PT_PACKET_EVD) {
		if (packet.detail == EVD_PAGE_FAULT_ADDRESS)
			state->cause.address = packet.value;
		return;
	}
	if (packet.has_address || state->flow != PT_FLOW_ON) {
		state->cause = (struct pt_cause){0};
		if (state->flow != PT_FLOW_ON || !events[packet.detail].is_instruction)
			pt_hold_mark(machine, packet);
	} else if (!events[packet.detail].is_instruction) {
		uint8_t vector = events[packet.detail].has_vector ? (uint8_t)packet.value : 0;
		bool is_fault =
			packet.detail == 1 && vector <= LAST_FAULT_VECTOR && vector != NMI_VECTOR;
		state->cause.event = packet.detail;
		state->cause.vector = vector;
		state->cause.type = is_fault ? TRAIL_EXCEPTION_FAULT : events[packet.detail].type;
	}
}

void pt_write_interruption(struct pt_machine *machine, uint64_t handler)
{
	struct pt_cause *cause = &machine->state.cause;
	bool aborts = cause->type == TRAIL_EXCEPTION_ABORT;
	/* With no handler and no cause, it may only be that tracing was turned off. */
	if (handler || aborts || cause->event)
		track_event(machine->track,
			    &(struct trail_event){.kind = TRAIL_EVENT_EXCEPTION,
						  .text = aborts ? "transaction aborts"
								 : events[cause->event].name,
						  .exception = {.type = cause->type,
								.number = cause->vector,
								.pc = cause->from,
								.handler = handler,
								.address = cause->address}});
	*cause = (struct pt_cause){0};
}

void pt_write_transfer(struct pt_machine *machine, const struct pt_node *branch, uint64_t target)
{
	if (branch->kind == PT_SYSTEM_CALL)
		track_event(machine->track,
			    &(struct trail_event){.kind = TRAIL_EVENT_EXCEPTION,
						  .exception = {.type = TRAIL_EXCEPTION_CALL,
								.pc = pt_node_end(branch),
								.handler = target}});
	else if (branch->kind == PT_SYSTEM_RETURN || branch->kind == PT_VM_ENTRY)
		track_event(machine->track,
			    &(struct trail_event){.kind = TRAIL_EVENT_EXCEPTION_RETURN,
						  .exception.pc = target});
}
