/* Following the code one node at a time, for all that cached paths don't do. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "hardware/pt_errata.h"
#include "hardware/pt_inside.h"

/* A walk ends at the first branch that needs a packet, if not at one of these. */
struct goal {
	bool has_address;
	uint64_t address;
	enum pt_kind kind; /* PT_PLAIN for none */
	const struct pt_packet *leaving;
};

enum outcome {
	AT_GOAL,
	AT_BRANCH,
	AT_MISSING_CODE,
	IN_ENDLESS_LOOP,
};

struct stop {
	enum outcome outcome;
	uint32_t node;
	size_t steps;
	unsigned count; /* AT_GOAL: the instructions of the block that lie before it */
	uint64_t address;
};

static void end_run(struct pt_machine *machine, unsigned count, uint64_t address)
{
	if (!count)
		return;
	track_run(machine->track, FLOW_WORD(pt_here(machine)->block->number, count));
	machine->node = pt_graph_node(&machine->graph, machine->view, address);
}

void pt_cut(struct pt_machine *machine)
{
	if (machine->state.flow == PT_FLOW_ON)
		end_run(machine, pt_here(machine)->first, pt_here(machine)->address);
}

void pt_lose(struct pt_machine *machine, enum trail_gap_reason reason, const char *why)
{
	struct pt_state *state = &machine->state;
	pt_cut(machine);
	size_t written = machine->track->piece.events.size;
	track_gap(machine->track, reason, why);
	if (machine->track->piece.events.size != written)
		machine->shared->gaps++;
	state->flow = PT_FLOW_LOST;
	state->bits = PT_NO_BITS;
	state->is_interrupted = false;
	state->stopped_at = 0;
	state->lacked_code |= reason == TRAIL_GAP_CODE_MISSING;
	machine->top = machine->stack + 1;
	machine->node = 0;
}

void pt_mismatch(struct pt_machine *machine, const char *packet)
{
	char why[CODE_EXCUSE_BYTES];
	snprintf(why, sizeof(why),
		 "a %s packet does not fit the code after 0x%" PRIx64
		 ": the trace is damaged, or the image is not what ran",
		 packet, pt_here(machine)->address);
	pt_lose(machine, TRAIL_GAP_LOST, why);
	machine->state.is_suspect = true;
}

static void lack_code(struct pt_machine *machine)
{
	char why[CODE_EXCUSE_BYTES] = "16-bit code is not decoded";
	const struct pt_view *view = &machine->graph.views[machine->view];
	if (!machine->node) {
		machine->missed_return = true;
		pt_lose(machine,
			machine->state.lacked_code ? TRAIL_GAP_CODE_MISSING : TRAIL_GAP_LOST,
			"a return's call was not seen, so its target is unknown");
		return;
	}
	if (view->isa != TRAIL_ISA_UNKNOWN &&
	    !track_ends_in_gap(machine->track, TRAIL_GAP_CODE_MISSING))
		code_view_excuse(&view->code, pt_here(machine)->address, why);
	pt_lose(machine, TRAIL_GAP_CODE_MISSING, why);
}

void pt_trim_stack(struct pt_machine *machine, size_t most)
{
	uint32_t *bottom = machine->stack + 1;
	if ((size_t)(machine->top - bottom) <= most)
		return;
	memmove(bottom, machine->top - PT_RETURNS_MAX, PT_RETURNS_MAX * sizeof(*bottom));
	machine->top = bottom + PT_RETURNS_MAX;
}

static void push_return(struct pt_machine *machine)
{
	pt_trim_stack(machine, 2 * PT_RETURNS_MAX);
	*machine->top++ = pt_graph_after(&machine->graph, machine->node);
}

static uint32_t pop_return(struct pt_machine *machine)
{
	return machine->top > machine->stack + 1 ? *--machine->top : 0;
}

static bool finds_goal(const struct pt_node *node, const struct goal *goal, struct stop *stop)
{
	if (!goal->has_address && goal->kind == PT_PLAIN)
		return false;
	const struct trail_block *facts = &node->block->facts;
	stop->address = node->address;
	for (stop->count = node->first; stop->count < (node->word & 0xff);) {
		if (goal->has_address && stop->address == goal->address)
			return true;
		const uint8_t *bytes = facts->bytes + (stop->address - facts->address);
		unsigned index = stop->count++;
		stop->address += facts->lengths[index];
		if (goal->kind != PT_PLAIN &&
		    goal->kind == pt_instruction_kind(facts->isa, bytes, facts->lengths[index],
						      node->block->endings[index]))
			return true;
	}
	return false;
}

/* Whether a direct branch to there is what ended tracing. */
static bool leaves(const struct pt_machine *machine, const struct pt_packet *packet,
		   uint64_t target)
{
	const struct pt_options *options = &machine->shared->options;
	if (packet->has_address)
		return packet->value == target;
	if (!(machine->shared->errata & PT_ERRATUM_SKL014) || !options->filter_count)
		return false;
	for (unsigned i = 0; i < options->filter_count && i < PT_FILTERS_MAX; i++)
		if (target >= options->filters[i].first && target <= options->filters[i].last)
			return false;
	return true;
}

/* Changes nothing but the graph. Brent's method finds a loop of direct jumps. */
static struct stop look_ahead(struct pt_machine *machine, const struct goal *goal)
{
	struct pt_graph *graph = &machine->graph;
	struct stop stop = {.node = machine->node};
	for (uint32_t milestone = 0;; stop.steps++) {
		const struct pt_node *node = pt_node_of(graph, stop.node);
		stop.count = node->first;
		stop.address = node->address;
		stop.outcome = AT_GOAL;
		if (stop.node && goal->has_address && node->address == goal->address)
			return stop;
		if (!pt_graph_resolve(graph, stop.node))
			stop.outcome = AT_MISSING_CODE;
		if (stop.outcome == AT_MISSING_CODE || finds_goal(node, goal, &stop))
			return stop;

		stop.outcome = stop.node == milestone ? IN_ENDLESS_LOOP : AT_BRANCH;
		if (stop.node == milestone || node->kind >= PT_BRANCH)
			return stop;
		if (!(stop.steps & (stop.steps + 1)))
			milestone = stop.node;
		bool is_direct = node->kind >= PT_JUMP;
		uint32_t next = pt_graph_taken(graph, stop.node);
		if (is_direct && goal->leaving &&
		    leaves(machine, goal->leaving, pt_node_of(graph, next)->address))
			return stop;
		stop.node = next;
	}
}

static void advance(struct pt_machine *machine, const struct stop *stop)
{
	for (size_t i = 0; i < stop->steps; i++) {
		track_run(machine->track, pt_here(machine)->word);
		if (pt_here(machine)->kind == PT_CALL)
			push_return(machine);
		machine->node = pt_here(machine)->taken;
	}
	if (stop->outcome == AT_GOAL)
		end_run(machine, stop->count, stop->address);
}

/* A packet proves that the flow went on, so all before missing code did run. */
static bool arrive(struct pt_machine *machine, const struct stop *stop, bool fits,
		   const char *packet)
{
	if (fits || stop->outcome == AT_MISSING_CODE)
		advance(machine, stop);
	if (stop->outcome == AT_MISSING_CODE)
		lack_code(machine);
	else if (!fits)
		pt_mismatch(machine, packet);
	return machine->state.flow == PT_FLOW_ON;
}

static enum pt_kind branch_at(const struct pt_machine *machine, const struct stop *stop)
{
	return stop->outcome == AT_BRANCH ? pt_node_of(&machine->graph, stop->node)->kind
					  : PT_PLAIN;
}

bool pt_walk_to(struct pt_machine *machine, uint64_t address, bool may_fail)
{
	struct stop stop =
		look_ahead(machine, &(struct goal){.has_address = true, .address = address});
	bool fits = stop.outcome == AT_GOAL && machine->state.bits == PT_NO_BITS;
	if (!fits && may_fail) {
		pt_cut(machine);
		machine->state.bits = PT_NO_BITS;
		return false;
	}
	return arrive(machine, &stop, fits, "FUP");
}

bool pt_walk_through(struct pt_machine *machine, enum pt_kind kind)
{
	struct stop stop = look_ahead(machine, &(struct goal){.kind = kind});
	if (kind == PT_WRITE_CR3 && branch_at(machine, &stop) >= PT_FAR)
		return false;
	return arrive(machine, &stop, stop.outcome == AT_GOAL && machine->state.bits == PT_NO_BITS,
		      kind == PT_WRITE_CR3 ? "PIP" : "PTW");
}

bool pt_changes_paging(struct pt_machine *machine)
{
	struct stop stop = look_ahead(machine, &(struct goal){.kind = PT_WRITE_CR3});
	return stop.outcome == AT_GOAL || branch_at(machine, &stop) >= PT_FAR;
}

/* False if the bits must wait, or the flow was lost. */
static bool walk_one_bit(struct pt_machine *machine)
{
	struct stop stop = look_ahead(machine, &(struct goal){0});
	enum pt_kind kind = branch_at(machine, &stop);
	if (kind > PT_RETURN)
		return false;
	uint64_t rest = machine->state.bits;
	bool taken = pt_take_bit(&rest);
	if (!arrive(machine, &stop, kind == PT_BRANCH || (kind == PT_RETURN && taken), "TNT"))
		return false;

	machine->state.bits = rest;
	if (taken || pt_node_ends_block(pt_here(machine)))
		track_run(machine->track, pt_here(machine)->word);
	if (kind == PT_RETURN)
		machine->node = pop_return(machine);
	else
		machine->node =
			(taken ? pt_graph_taken : pt_graph_after)(&machine->graph, machine->node);
	pt_stamp(machine);
	return true;
}

void pt_walk_bits(struct pt_machine *machine)
{
	do {
		if (!pt_stamp_is_due(&machine->state))
			pt_fast_bits(machine);
	} while (machine->state.bits != PT_NO_BITS && walk_one_bit(machine));
}

bool pt_walk_tip(struct pt_machine *machine, struct pt_node *out)
{
	struct stop stop = look_ahead(machine, &(struct goal){0});
	if (!arrive(machine, &stop, branch_at(machine, &stop) >= PT_RETURN, "TIP"))
		return false;
	*out = *pt_here(machine);
	track_run(machine->track, out->word);
	if (out->kind == PT_INDIRECT_CALL)
		push_return(machine);
	else if (out->kind == PT_RETURN)
		pop_return(machine);
	machine->node = 0;
	return true;
}

/* The other half of a call or return that leaves is not traced, so neither touches the stack. */
bool pt_walk_out(struct pt_machine *machine, struct pt_packet packet, struct pt_node *out)
{
	struct goal goal = {.kind = packet.has_address ? PT_PLAIN : PT_WRITE_CR3,
			    .leaving = &packet};
	struct stop stop = look_ahead(machine, &goal);
	bool fits = stop.outcome != IN_ENDLESS_LOOP && machine->state.bits == PT_NO_BITS;
	if (!arrive(machine, &stop, fits, "TIP.PGD"))
		return false;
	*out = *pt_here(machine);
	if (stop.outcome == AT_GOAL)
		out->kind = PT_WRITE_CR3;
	else
		track_run(machine->track, out->word);
	machine->node = 0;
	return true;
}

void pt_walk_vm_entry(struct pt_machine *machine)
{
	if (!pt_graph_resolve(&machine->graph, machine->node))
		return;
	const struct pt_node *node = pt_here(machine);
	if (node->kind == PT_VM_ENTRY && node->last == 0)
		end_run(machine, 1, pt_node_end(node));
}
