#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hardware/builder_inside.h"
#include "hardware/pt_inside.h"

struct trail_error *pt_machine_create(struct pt_shared *shared, struct pt_machine **out)
{
	struct pt_machine *machine = calloc(1, sizeof(*machine));
	if (!machine)
		return error_no_memory();
	machine->shared = shared;
	struct trail_error *err = pt_graph_init(&machine->graph, shared->builder->code);
	if (!err)
		err = track_create(shared->builder, 0, &machine->track);
	if (err) {
		pt_machine_destroy(machine);
		return err;
	}
	flow_encoder_prefer_huge_pages(machine->track->encoder);
	*out = machine;
	return NULL;
}

void pt_machine_destroy(struct pt_machine *machine)
{
	if (!machine)
		return;
	pt_graph_release(&machine->graph);
	track_destroy(machine->track);
	free(machine);
}

struct pt_state pt_state_initial(const struct pt_shared *shared, const struct task *task)
{
	return (struct pt_state){.parser.errata = shared->errata,
				 .bits = PT_NO_BITS,
				 .isa = TRAIL_ISA_X86_64,
				 .next_isa = TRAIL_ISA_X86_64,
				 .task = *task};
}

/* Only the clock learns from packets before the last PSB. */
static void overhear(const struct pt_shared *shared, struct pt_state *state,
		     struct pt_packet packet)
{
	if (packet.type == PT_PACKET_PSB) {
		state->in_header = true;
		state->next_paging = (struct pt_paging){0};
	} else if (packet.type == PT_PACKET_PSBEND || packet.type == PT_PACKET_OVF) {
		state->in_header = false;
	}
	pt_clock_apply(&state->clock, &shared->options, shared->errata, packet, state->in_header);
	if (packet.type == PT_PACKET_FUP)
		state->address = packet.value;
	if (packet.type == PT_PACKET_CBR)
		state->core_ratio = (uint8_t)packet.value;
	pt_note_status(state, packet, shared->options.task_of);
}

struct pt_state pt_machine_guess(struct pt_machine *machine, struct pt_schedule *schedule,
				 const uint8_t *bytes, size_t size)
{
	const struct pt_options *options = &machine->shared->options;
	struct pt_state state = pt_state_initial(machine->shared, &(struct task){0});
	for (const uint8_t *next = bytes, *end = bytes + size; next && next < end;) {
		struct pt_packet packet = pt_parse(&state.parser, next, (size_t)(end - next));
		overhear(machine->shared, &state, packet);
		next = packet.size ? next + packet.size
				   : pt_find_psb(next + 1, (size_t)(end - next) - 1);
	}

	state.is_synchronized = true;
	state.flow = PT_FLOW_ON;
	state.isa = state.next_isa;
	state.stamped_tsc = state.clock.tsc;
	state.stamped = pt_time_of(&options->timebase, state.clock.tsc);
	state.entry = pt_schedule_seek(schedule, state.stamped, &state.task);
	if (!pt_paging_equals(state.paging, state.next_paging)) {
		uint32_t cpu = state.task.cpu;
		state.paging = state.next_paging;
		track_fail(machine->track,
			   options->task_of(options->context, state.paging, &state.task));
		state.task.cpu = cpu;
	}
	return state;
}

bool pt_state_confirms(const struct pt_state *real, const struct pt_state *guess,
		       const struct pt_result *result)
{
	return real->is_synchronized && !real->tail_size && !real->in_header &&
	       real->flow == PT_FLOW_ON && real->address == guess->address &&
	       real->isa == guess->isa && real->entry == guess->entry &&
	       real->core_ratio == guess->core_ratio && task_equals(&real->task, &guess->task) &&
	       pt_paging_equals(real->paging, guess->paging) &&
	       pt_clock_agrees(&real->clock, &guess->clock) &&
	       !(result->missed_return && real->return_count);
}

static bool is_ordinary(const struct pt_state *state)
{
	return state->flow == PT_FLOW_ON && !state->in_header && !state->is_interrupted &&
	       state->bits == PT_NO_BITS && state->binding == PT_FUP_INTERRUPTS &&
	       !pt_stamp_is_due(state) && !state->held_count && !state->parser.item_bytes &&
	       state->isa == state->next_isa && pt_paging_equals(state->paging, state->next_paging);
}

/* Returns where the next packet starts, or the bytes that can't yet be judged. */
static const uint8_t *synchronize(struct pt_machine *machine, const uint8_t *next,
				  const uint8_t *end)
{
	size_t size = (size_t)(end - next);
	size_t unsure = MIN(size, sizeof(machine->state.tail));
	const uint8_t *psb = pt_find_psb(next, size);
	machine->state.is_synchronized = psb && psb < end - unsure;
	const uint8_t *reached = psb ? psb : end - unsure;
	machine->totals.skipped_bytes += (size_t)(reached - next);
	return reached;
}

static void limit_graph(struct pt_machine *machine)
{
	pt_graph_grow_paths(&machine->graph);
	if (!pt_graph_is_large(&machine->graph))
		return;
	pt_save_place(machine);
	pt_graph_clear(&machine->graph);
	pt_restore_place(machine);
}

static const uint8_t *run_fast(struct pt_machine *machine, const uint8_t *next, const uint8_t *end)
{
	struct pt_state *state = &machine->state;
	const uint8_t *reached = pt_fast_packets(machine, next, end);
	if (state->bits != PT_NO_BITS)
		pt_walk_bits(machine);
	else if (pt_stamp_is_due(state))
		pt_check_due(machine);
	return reached;
}

/* Returns the start of what is left over. */
static const uint8_t *run_bytes(struct pt_machine *machine, const uint8_t *next, const uint8_t *end)
{
	struct pt_state *state = &machine->state;
	while (next < end && !machine->graph.failure) {
		if (!state->is_synchronized) {
			next = synchronize(machine, next, end);
			if (!state->is_synchronized)
				break;
		}
		limit_graph(machine);
		if (is_ordinary(state))
			next = run_fast(machine, next, end);
		struct pt_packet packet = pt_parse(&state->parser, next, (size_t)(end - next));
		if (packet.type == PT_PACKET_INCOMPLETE)
			break;
		if (packet.type == PT_PACKET_BAD)
			pt_desynchronize(machine, "the trace is damaged: no such packet exists");
		else
			pt_take_packet(machine, packet);
		next += packet.size;
	}
	return next;
}

static void start_stretch(struct pt_machine *machine, const struct pt_state *start,
			  struct pt_schedule *schedule)
{
	struct pt_entry entry;
	machine->state = *start;
	machine->schedule = schedule;
	machine->entry_due =
		pt_schedule_get(schedule, start->entry, &entry) ? entry.time : UINT64_MAX;
	machine->totals = (struct pt_totals){0};
	machine->missed_return = false;
	machine->graph.round++;
	machine->track->task = start->task;
	machine->track->time = start->stamped;
	pt_restore_place(machine);
	if (start->flow == PT_FLOW_ON)
		track_announce(machine->track);
}

struct trail_error *pt_machine_run(struct pt_machine *machine, const struct pt_state *start,
				   const struct pt_stretch *stretch, struct pt_result *result)
{
	struct pt_state *state = &machine->state;
	start_stretch(machine, start, stretch->schedule);
	const uint8_t *next =
		memcpy(stretch->bytes - start->tail_size, start->tail, start->tail_size);
	const uint8_t *end = stretch->bytes + stretch->size;
	next = run_bytes(machine, next, end);
	if (machine->graph.failure)
		return error_copy(machine->graph.failure);
	state->tail_size = stretch->breaks ? 0 : (uint8_t)(end - next);
	memcpy(state->tail, next, state->tail_size);
	if (stretch->breaks)
		pt_desynchronize(machine, stretch->why);
	if (stretch->is_last)
		pt_write_marks(machine);
	pt_save_place(machine);
	if (stretch->is_last)
		pt_catch_up(machine, UINT64_MAX);

	state->stamped = machine->track->time;
	result->state = *state;
	result->totals = machine->totals;
	result->missed_return = machine->missed_return;
	return track_take(machine->track, &result->piece);
}
