/* What each packet means, in every state. */
#include "hardware/pt_errata.h"
#include "hardware/pt_inside.h"

/* Readers take about a million gaps. Past this many, decoding resumes only at a PSB or a FUP. */
#define GAPS_SPARED 400000u

/* Hours of ticks. A TSC outside PSB+ that leaps further is damage, which would end the schedule. */
#define TSC_LEAP_MAX (UINT64_C(1) << 45)

/* The kernel restarts a system call by going back over it. */
#define SYSTEM_CALL_BYTES 2

void pt_desynchronize(struct pt_machine *machine, const char *why)
{
	struct pt_state *state = &machine->state;
	pt_write_marks(machine);
	if (why || state->flow == PT_FLOW_ON)
		pt_lose(machine, TRAIL_GAP_LOST, why ? why : "the trace stops here");
	state->loses_turns |= why != NULL;
	state->flow = PT_FLOW_OFF;
	state->is_synchronized = state->in_header = false;
	state->binding = PT_FUP_INTERRUPTS;
	state->cause = (struct pt_cause){0};
	state->parser.item_bytes = 0;
	state->clock.calibration = (struct pt_calibration){0};
}

/* Tracing starts, or the flow is found again. */
static void resume(struct pt_machine *machine, uint64_t address)
{
	struct pt_state *state = &machine->state;
	if (state->is_suspect) {
		state->flow = PT_FLOW_LOST;
		return;
	}
	pt_catch_up(machine, pt_now(machine));
	state->loses_turns = false;
	pt_stamp_anyway(machine);
	pt_change_paging(machine);
	if (state->stopped_at && address != state->stopped_at &&
	    address != state->stopped_at - SYSTEM_CALL_BYTES)
		track_gap(machine->track, TRAIL_GAP_FILTERED,
			  "tracing resumed elsewhere than it stopped");
	state->stopped_at = 0;
	pt_go(machine, address);
}

static void arm(struct pt_machine *machine, uint64_t address)
{
	machine->state.flow = PT_FLOW_ARMED;
	machine->state.address = address;
	machine->state.armed_tsc = machine->state.clock.tsc;
	machine->state.armed_isa = machine->state.next_isa;
	machine->state.armed_paging = machine->state.next_paging;
}

/* A packet has come that only running code makes. */
static void confirm_armed(struct pt_machine *machine)
{
	struct pt_state *state = &machine->state;
	if (state->flow != PT_FLOW_ARMED)
		return;
	uint64_t tsc = state->clock.tsc;
	uint8_t isa = state->next_isa;
	struct pt_paging paging = state->next_paging;
	state->clock.tsc = state->armed_tsc;
	state->next_isa = state->armed_isa;
	state->next_paging = state->armed_paging;
	resume(machine, state->address);
	state->clock.tsc = tsc;
	state->next_isa = isa;
	state->next_paging = paging;
}

static void take_timing(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	uint64_t before = state->clock.tsc;
	uint64_t leap = (packet.value - before + TSC_LEAP_MAX) & ((UINT64_C(1) << PT_TSC_BITS) - 1);
	if (packet.type == PT_PACKET_TSC && !state->in_header && state->clock.has_tsc &&
	    leap > 2 * TSC_LEAP_MAX) {
		pt_desynchronize(machine, "the trace is damaged: its time leaps");
		return;
	}
	pt_clock_apply(&state->clock, &machine->shared->options, machine->shared->errata, packet,
		       state->in_header);
	if (packet.type == PT_PACKET_CBR) {
		if (state->core_ratio && state->core_ratio != (uint8_t)packet.value)
			pt_hold_mark(machine, packet);
		state->core_ratio = (uint8_t)packet.value;
	}
	if (state->flow == PT_FLOW_ON)
		pt_check_due(machine);
}

static void take_psbend(struct pt_machine *machine)
{
	struct pt_state *state = &machine->state;
	struct pt_packet fup = state->header_fup;
	state->in_header = false;
	if (!fup.has_address) {
		if (state->flow == PT_FLOW_ON)
			pt_lose(machine, TRAIL_GAP_LOST,
				"tracing was off at a PSB, but never ended");
		state->flow = PT_FLOW_OFF;
		state->is_suspect = false;
		pt_write_marks(machine);
		return;
	}

	confirm_armed(machine);
	if (state->flow == PT_FLOW_ON && state->is_interrupted)
		pt_mismatch(machine, "PSB");
	if (state->flow == PT_FLOW_ON)
		pt_walk_to(machine, fup.value, false);
	pt_write_marks(machine);
	state->defers_tips = state->lacked_code = state->is_suspect = false;
	state->cause = (struct pt_cause){0};
	if (state->flow == PT_FLOW_OFF)
		arm(machine, fup.value);
	else
		resume(machine, fup.value);
}

static void take_overflow(struct pt_machine *machine)
{
	struct pt_state *state = &machine->state;
	machine->totals.overflows++;
	if (state->flow != PT_FLOW_ON)
		pt_catch_up(machine, pt_now(machine));
	pt_lose(machine, TRAIL_GAP_LOST, "the processor's trace buffer overflowed");
	state->flow = PT_FLOW_OVERFLOWED;
	state->loses_turns = true;
	state->in_header = false;
	state->cause = (struct pt_cause){0};
}

static void expect_tracing(struct pt_machine *machine, const char *packet)
{
	machine->state.is_suspect |= machine->state.flow == PT_FLOW_OFF;
	if (machine->state.flow == PT_FLOW_OFF)
		pt_lose(machine, TRAIL_GAP_LOST,
			"the trace is damaged: it goes on while it is off");
	else if (machine->state.flow == PT_FLOW_ON && machine->state.is_interrupted)
		pt_mismatch(machine, packet);
	else if (machine->state.flow == PT_FLOW_OVERFLOWED)
		machine->state.flow = PT_FLOW_LOST;
}

static void take_tnt(struct pt_machine *machine, uint64_t bits)
{
	struct pt_state *state = &machine->state;
	expect_tracing(machine, "TNT");
	if (state->flow == PT_FLOW_ON && state->bits != PT_NO_BITS)
		pt_mismatch(machine, "TNT");
	if (state->flow != PT_FLOW_ON)
		return;
	state->bits = bits;
	pt_walk_bits(machine);
}

/* Where TIPs are deferred, some of the bits that went by may belong after this one. */
static bool can_resume_at_tip(const struct pt_machine *machine)
{
	return !machine->state.defers_tips && !(machine->shared->errata & PT_DEFERS_TIPS) &&
	       machine->shared->gaps < GAPS_SPARED;
}

static void take_tip(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	struct pt_node branch = {0};
	bool interrupts = state->is_interrupted;
	bool follows_overflow = state->flow == PT_FLOW_OVERFLOWED;
	state->is_interrupted = false;
	expect_tracing(machine, "TIP");
	state->defers_tips |= state->bits != PT_NO_BITS;
	if (state->flow == PT_FLOW_ON && !interrupts)
		pt_walk_tip(machine, &branch);
	if (!packet.has_address) {
		pt_lose(machine, TRAIL_GAP_LOST, "the trace withholds a branch's target");
		return;
	}
	if (state->flow != PT_FLOW_ON) {
		if (follows_overflow || can_resume_at_tip(machine))
			resume(machine, packet.value);
		return;
	}

	/* The event of entering the kernel is the old task's, and that of leaving it the new. */
	if (branch.kind == PT_SYSTEM_RETURN && pt_now(machine) >= machine->entry_due)
		pt_catch_up(machine, pt_now(machine));
	pt_stamp(machine);
	if (interrupts)
		pt_write_interruption(machine, packet.value);
	else
		pt_write_transfer(machine, &branch, packet.value);
	pt_change_paging(machine);
	pt_go(machine, packet.value);
	pt_walk_bits(machine);
}

static void take_enabling(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	if (state->flow == PT_FLOW_ON)
		pt_mismatch(machine, "TIP.PGE");
	state->cause = (struct pt_cause){0};
	if (packet.has_address)
		resume(machine, packet.value);
	else
		pt_lose(machine, TRAIL_GAP_LOST, "tracing starts at no address");
}

static void take_disabling(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	struct pt_node branch;
	if (state->flow == PT_FLOW_ON && state->is_interrupted) {
		if (machine->shared->errata & PT_ERRATUM_SKD022)
			pt_walk_vm_entry(machine);
		pt_stamp_anyway(machine);
		state->stopped_at = pt_here(machine)->address;
		pt_write_interruption(machine, 0);
	} else if (state->flow == PT_FLOW_ON && pt_walk_out(machine, packet, &branch)) {
		pt_stamp_anyway(machine);
		if (branch.kind == PT_SYSTEM_CALL) {
			state->stopped_at = pt_node_end(&branch);
		} else {
			pt_write_transfer(machine, &branch, packet.value);
			if (branch.kind != PT_SYSTEM_RETURN)
				track_gap(machine->track, TRAIL_GAP_FILTERED,
					  "the flow left what is traced");
		}
	}
	state->is_interrupted = false;
	state->flow = PT_FLOW_OFF;
}

static void take_fup(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	enum pt_binding binding = state->binding;
	if (state->flow == PT_FLOW_OVERFLOWED && packet.has_address) {
		arm(machine, packet.value);
		return;
	}
	if (state->flow == PT_FLOW_OFF || (state->flow == PT_FLOW_ON && binding == PT_FUP_REPEATS))
		return;
	expect_tracing(machine, "FUP");
	if (!packet.has_address) {
		pt_lose(machine, TRAIL_GAP_LOST, "the trace withholds an address");
		return;
	}

	bool may_fail = state->cause.type == TRAIL_EXCEPTION_ABORT &&
			(machine->shared->errata & PT_ERRATUM_BDM64);
	if (state->flow == PT_FLOW_ON)
		pt_walk_to(machine, packet.value, may_fail);
	if (state->flow == PT_FLOW_ON)
		pt_go(machine, packet.value);
	else
		resume(machine, packet.value);
	state->is_interrupted = binding == PT_FUP_INTERRUPTS && state->flow == PT_FLOW_ON;
	state->cause.from = state->is_interrupted ? packet.value : 0;
	if (!state->is_interrupted)
		pt_stamp(machine);
}

void pt_note_status(struct pt_state *state, struct pt_packet packet, bool follows_paging)
{
	static const uint8_t isas[4] = {
		[PT_MODE_64] = TRAIL_ISA_X86_64, [PT_MODE_32] = TRAIL_ISA_X86_32};
	if (packet.type == PT_PACKET_MODE_EXEC) {
		state->next_isa = isas[packet.value];
	} else if (packet.type == PT_PACKET_VMCS && follows_paging) {
		state->next_paging.vmcs = packet.value << 12;
	} else if (packet.type == PT_PACKET_PIP && follows_paging) {
		state->next_paging.cr3 = packet.value >> 1 << 5;
		state->next_paging.in_guest = packet.value & 1;
	}
}

static void take_mode(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	bool stands_alone = !state->in_header && !state->is_interrupted;
	if (packet.type == PT_PACKET_MODE_EXEC) {
		pt_note_status(state, packet, false);
		if (stands_alone)
			state->binding = PT_FUP_PLACES;
	} else if (stands_alone && (packet.value & PT_MODE_ABORTED)) {
		state->cause.type = TRAIL_EXCEPTION_ABORT;
	} else if (stands_alone && state->flow != PT_FLOW_OFF) {
		state->binding = PT_FUP_PLACES;
		pt_hold_mark(machine, packet);
	}
}

/* With sideband, the schedule says whose code runs. */
static void take_paging(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	bool binds = packet.type == PT_PACKET_PIP && !state->in_header && !state->is_interrupted;
	if (binds && state->flow == PT_FLOW_ARMED) {
		confirm_armed(machine);
		if (state->flow == PT_FLOW_ON && !pt_changes_paging(machine))
			state->flow = PT_FLOW_ARMED;
	}
	pt_note_status(state, packet, machine->shared->options.task_of);
	if (binds && state->flow == PT_FLOW_ON && pt_walk_through(machine, PT_WRITE_CR3)) {
		pt_stamp(machine);
		pt_change_paging(machine);
		pt_go(machine, pt_here(machine)->address);
	}
}

static void take_note(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	if (packet.type == PT_PACKET_CFE || packet.type == PT_PACKET_EVD)
		pt_note_cause(machine, packet);
	else if (packet.type != PT_PACKET_BBP && packet.type != PT_PACKET_BEP)
		pt_hold_mark(machine, packet);

	if (packet.type == PT_PACKET_PTW && state->flow == PT_FLOW_ON)
		pt_walk_through(machine, PT_WRITE_TRACE);
	if (packet.has_address)
		state->binding = packet.type == PT_PACKET_PTW ? PT_FUP_REPEATS : PT_FUP_PLACES;
	else if (packet.type != PT_PACKET_MWAIT && packet.type != PT_PACKET_PWRE)
		pt_write_marks(machine);
}

static void take_flow(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	if (packet.type != PT_PACKET_FUP)
		pt_write_marks(machine);
	if (packet.detail == PT_ADDRESS_SIGNED_48 || packet.detail == PT_ADDRESS_FULL)
		state->is_suspect = false;
	switch (packet.type) {
	case PT_PACKET_TNT:
		take_tnt(machine, packet.value);
		break;
	case PT_PACKET_TIP:
		take_tip(machine, packet);
		break;
	case PT_PACKET_TIP_PGE:
		take_enabling(machine, packet);
		break;
	case PT_PACKET_TIP_PGD:
		take_disabling(machine, packet);
		break;
	case PT_PACKET_FUP:
		take_fup(machine, packet);
		pt_write_marks(machine);
		break;
	default:
		take_overflow(machine);
	}
	state->binding = PT_FUP_INTERRUPTS;
}

/* Whether it can come only while code is traced, if that was in doubt. */
static bool proves_tracing(struct pt_packet packet)
{
	switch (packet.type) {
	case PT_PACKET_TNT:
	case PT_PACKET_TIP:
	case PT_PACKET_TIP_PGD:
	case PT_PACKET_FUP:
	case PT_PACKET_PTW:
	case PT_PACKET_CFE:
		return true;
	default:
		return false;
	}
}

static bool belongs_in_header(struct pt_packet packet)
{
	return (packet.type >= PT_PACKET_PSBEND && packet.type <= PT_PACKET_OVF) ||
	       (packet.type >= PT_PACKET_FUP && packet.type <= PT_PACKET_VMCS);
}

void pt_take_packet(struct pt_machine *machine, struct pt_packet packet)
{
	struct pt_state *state = &machine->state;
	if (packet.type == PT_PACKET_PAD)
		return;
	if (packet.type <= PT_PACKET_CBR) {
		take_timing(machine, packet);
		return;
	}
	if (packet.type == PT_PACKET_PSB && packet.size < PT_PSB_BYTES) {
		pt_desynchronize(machine, "the trace is damaged: a packet is cut off");
		state->is_synchronized = true;
	}
	if (packet.type == PT_PACKET_PSB || packet.type == PT_PACKET_OVF)
		take_timing(machine, packet);
	machine->totals.addresses += packet.has_address && packet.type >= PT_PACKET_TIP &&
				     packet.type <= PT_PACKET_FUP &&
				     packet.type != PT_PACKET_TIP_PGD;
	if (!state->in_header && proves_tracing(packet))
		confirm_armed(machine);

	if (packet.type == PT_PACKET_PSB) {
		machine->totals.psbs++;
		state->in_header = true;
		state->header_fup = (struct pt_packet){0};
		state->binding = PT_FUP_INTERRUPTS;
	} else if (state->in_header ? !belongs_in_header(packet)
				    : packet.type == PT_PACKET_PSBEND) {
		pt_desynchronize(machine, "the trace is damaged: a packet is out of place");
	} else if (packet.type == PT_PACKET_PSBEND) {
		take_psbend(machine);
	} else if (packet.type == PT_PACKET_FUP && state->in_header) {
		state->header_fup = packet;
	} else if (packet.type <= PT_PACKET_FUP) {
		take_flow(machine, packet);
	} else if (packet.type <= PT_PACKET_MODE_TSX) {
		take_mode(machine, packet);
	} else if (packet.type <= PT_PACKET_VMCS) {
		take_paging(machine, packet);
	} else {
		take_note(machine, packet);
	}
}
