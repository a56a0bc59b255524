/* Keeping up with the time, the task and its address space. */
#include <sys/param.h>

#include "hardware/pt_inside.h"

void pt_stamp_anyway(struct pt_machine *machine)
{
	struct pt_state *state = &machine->state;
	state->stamped_tsc = state->clock.tsc;
	uint64_t time = pt_now(machine);
	unsigned ahead = state->flow == PT_FLOW_ON ? pt_here(machine)->first : 0;
	if (time)
		track_stamp(machine->track, machine->track->instructions + ahead, time);
}

void pt_stamp(struct pt_machine *machine)
{
	if (pt_stamp_is_due(&machine->state))
		pt_stamp_anyway(machine);
}

static void enter(struct pt_machine *machine, struct task task)
{
	struct pt_state *state = &machine->state;
	if (!task.cpu)
		task.cpu = state->task.cpu;
	if (task.tid != state->task.tid || task.space != state->task.space)
		state->stopped_at = 0;
	if (task.space != state->task.space)
		machine->view_until = 0;
	state->task = task;
	track_enter(machine->track, &task);
}

void pt_catch_up(struct pt_machine *machine, uint64_t time)
{
	struct pt_entry entry;
	bool has_more = false;
	while ((has_more = pt_schedule_get(machine->schedule, machine->state.entry, &entry)) &&
	       entry.time <= time) {
		machine->state.entry++;
		track_time(machine->track, entry.time);
		if (entry.is_switch)
			enter(machine, entry.task);
		else
			track_event(machine->track, &entry.event);
		if (entry.is_switch && entry.task.tid && machine->state.loses_turns)
			track_gap(machine->track, TRAIL_GAP_LOST,
				  "its turn began while trace was lost");
	}
	machine->entry_due = has_more ? entry.time : UINT64_MAX;
}

void pt_change_paging(struct pt_machine *machine)
{
	struct pt_state *state = &machine->state;
	const struct pt_options *options = &machine->shared->options;
	if (pt_paging_equals(state->paging, state->next_paging))
		return;
	state->paging = state->next_paging;
	struct task task = state->task;
	track_fail(machine->track, options->task_of(options->context, state->paging, &task));
	enter(machine, task);
}

/* The processor's stack holds addresses, which mean other nodes in another view. */
static void refresh_view(struct pt_machine *machine)
{
	struct pt_graph *graph = &machine->graph;
	struct pt_state *state = &machine->state;
	state->isa = state->next_isa;
	struct code_view code = code_view_at(state->task.space, pt_now(machine));
	uint32_t view = pt_graph_view(graph, code, state->isa);
	machine->view_until = code.epoch.until;
	if (view == machine->view)
		return;
	machine->view = view;
	pt_trim_stack(machine, PT_RETURNS_MAX);
	for (uint32_t *call = machine->stack + 1; call < machine->top; call++)
		*call = pt_graph_node(graph, view, pt_node_of(graph, *call)->address);
}

void pt_go(struct pt_machine *machine, uint64_t address)
{
	struct pt_state *state = &machine->state;
	if (state->isa != state->next_isa || pt_now(machine) >= machine->view_until)
		refresh_view(machine);
	track_announce(machine->track);
	machine->node = pt_graph_node(&machine->graph, machine->view, address);
	state->flow = PT_FLOW_ON;
}

/* No task is switched out in user code. If the clock says so, it is a little ahead. */
void pt_check_due(struct pt_machine *machine)
{
	struct pt_state *state = &machine->state;
	uint64_t now = pt_now(machine);
	uint64_t address = pt_here(machine)->address;
	bool switches = now >= machine->entry_due && pt_is_kernel(address);
	if ((!switches && now < machine->view_until) || !machine->node || state->is_interrupted ||
	    state->in_header || state->isa != state->next_isa)
		return;
	pt_cut(machine);
	if (switches)
		pt_catch_up(machine, now);
	pt_go(machine, address);
}

void pt_save_place(struct pt_machine *machine)
{
	struct pt_state *state = &machine->state;
	pt_cut(machine);
	if (state->flow == PT_FLOW_ON)
		state->address = machine->node ? pt_here(machine)->address : PT_NO_ADDRESS;
	pt_trim_stack(machine, PT_RETURNS_MAX);
	state->return_count = 0;
	for (const uint32_t *call = machine->stack + 1; call < machine->top; call++)
		state->returns[state->return_count++] = pt_node_of(&machine->graph, *call)->address;
}

void pt_restore_place(struct pt_machine *machine)
{
	struct pt_state *state = &machine->state;
	struct code_view code = code_view_at(state->task.space, pt_now(machine));
	machine->view = pt_graph_view(&machine->graph, code, state->isa);
	machine->view_until = code.epoch.until;
	machine->top = machine->stack + 1;
	for (unsigned i = 0; i < state->return_count; i++)
		*machine->top++ = pt_graph_node(&machine->graph, machine->view, state->returns[i]);
	machine->node = 0;
	if (state->flow == PT_FLOW_ON && state->address != PT_NO_ADDRESS)
		machine->node = pt_graph_node(&machine->graph, machine->view, state->address);
}
