#include "gdb/flow_target.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gdb/flow_arm.h"
#include "gdb/flow_frames.h"
#include "gdb/flow_image.h"
#include "gdb/flow_move.h"
#include "gdb/flow_ppc.h"
#include "gdb/flow_walk.h"
#include "gdb/loose_code.h"
#include "gdb/register_isas.h"
#include "isa/isa.h"
#include "trail/threads.h"

struct flow_target {
	struct target target;
	struct register_layout layout;
	struct flow_threads threads;
	struct target_thread *listed;
	struct flow_image *image;
	struct flow_search *search;
	struct stack_windows *stacks;
	struct trail_cursor *cursor;

	struct bytes_out frames;
	const struct flow_thread *frames_of; /* NULL once they are stale */
	bool has_unwinder;		     /* or its lack was pointed out */
};

/* What is known where a thread stands. It lasts until the cursor moves. */
struct standing {
	uint64_t pc;
	struct flow_instruction instruction; /* none at a signal */
	const struct trail_event *signal;
};

static struct flow_target *flow_of(struct target *target)
{
	return (struct flow_target *)target;
}

static struct trail_error *no_thread(struct thread_id id)
{
	return error_new(TRAIL_ERROR_RANGE, "the trail has no thread %" PRIu32, id.tid);
}

static struct trail_error *look(struct flow_target *flow, uint32_t stream, struct flow_place place,
				struct standing *out)
{
	struct trail_position at = {stream, place.index};
	struct standing here = {0};
	struct trail_error *err = NULL;
	if (place.at_signal) {
		const struct trail_step *step = NULL;
		err = flow_walk_seek(flow->target.trail, &flow->cursor, at, TRAIL_BEFORE_EVENTS);
		while (!err && !here.signal &&
		       !(err = flow_walk_move(flow->cursor, false, &step)) &&
		       step->kind != TRAIL_STEP_RUN && step->kind != TRAIL_STEP_END)
			here.signal = flow_is_placed_signal(step->event) ? step->event : NULL;
	}
	if (!err && !here.signal)
		err = flow_walk_instruction(flow->target.trail, &flow->cursor, at,
					    &here.instruction);
	here.pc = here.signal ? here.signal->signal.pc
			      : here.instruction.place.address - place.pc_shortfall;
	if (!err)
		*out = here;
	return err;
}

static void destroy(struct target *target)
{
	struct flow_target *flow = flow_of(target);
	bytes_release(&flow->frames);
	trail_cursor_destroy(flow->cursor);
	stack_windows_destroy(flow->stacks);
	flow_search_destroy(flow->search);
	flow_image_destroy(flow->image);
	free(flow->listed);
	free(flow->threads.items);
	register_layout_release(&flow->layout);
	free(flow);
}

static struct trail_error *list_threads(struct target *target, const struct target_thread **out,
					size_t *count)
{
	struct flow_target *flow = flow_of(target);
	for (size_t i = 0; i < flow->threads.count; i++) {
		const struct flow_thread *thread = &flow->threads.items[i];
		flow->listed[i] = (struct target_thread){
			.id = thread->id,
			.name = thread->stream->name[0] ? thread->stream->name : NULL,
			.position = {thread->stream->id, thread->place.index},
		};
	}
	*out = flow->listed;
	*count = flow->threads.count;
	return NULL;
}

static struct trail_error *read_registers(struct target *target, struct thread_id id,
					  struct register_values *out)
{
	struct flow_target *flow = flow_of(target);
	const struct register_layout *layout = &flow->layout;
	struct flow_thread *thread = flow_thread_by_id(&flow->threads, id);
	if (!thread)
		return no_thread(id);
	struct standing here;
	struct trail_error *err = look(flow, thread->stream->id, thread->place, &here);
	if (err)
		return err;

	for (size_t i = 0; here.signal && i < here.signal->signal.register_count; i++) {
		const char *name = isa_register_name(layout->isa, i);
		size_t number = name ? register_find(layout, name) : layout->count;
		if (number < layout->count || i < layout->count)
			register_set(layout, out, number < layout->count ? number : i,
				     here.signal->signal.registers[i]);
	}
	register_set(layout, out, layout->pc, here.pc);
	flow_ppc_registers(target->symbols, &here.instruction, layout, out);
	if (layout->isa != TRAIL_ISA_ARM || (here.signal && here.signal->signal.register_count))
		return NULL;
	struct trail_position at = {thread->stream->id, thread->place.index};
	return flow_arm_registers(target->trail, &flow->cursor, flow->stacks, at, layout, out);
}

static struct trail_error *write_frames(struct flow_target *flow, const struct flow_thread *thread)
{
	struct frame_origin origin = {.thread = thread};
	struct standing here;
	struct trail_error *err = NULL;
	if (thread->place.at_signal && thread->place.index > thread->span.first) {
		struct flow_place before = {.index = thread->place.index - 1};
		if ((err = look(flow, thread->stream->id, before, &here)))
			return err;
		const struct trail_block *block = here.instruction.block;
		if (block && block->ending == TRAIL_ENDING_RETURN &&
		    here.pc + here.instruction.size == block->address + block->size)
			origin.latest_return = here.pc;
	}
	if ((err = look(flow, thread->stream->id, thread->place, &here)))
		return err;
	origin.pc = here.pc;
	flow->frames_of = NULL;
	if (!(err = flow_frames_write(flow->stacks, &origin, &flow->frames)))
		flow->frames_of = thread;
	return err;
}

static struct trail_error *read_memory(struct target *target, struct thread_id id, uint64_t address,
				       void *bytes, size_t size, size_t *done)
{
	struct flow_target *flow = flow_of(target);
	struct flow_thread *thread = flow_thread_by_id(&flow->threads, id);
	if (!thread)
		return no_thread(id);

	if (address - PPC_STAGE < PPC_STAGE_SIZE) {
		struct trail_position at = {thread->stream->id, thread->place.index};
		*done = size;
		return flow_ppc_read(target->trail, &flow->cursor, at, &flow->layout, address,
				     bytes, size);
	}
	struct trail_error *err = NULL;
	uint64_t inside = address - flow_frame_table(&flow->layout);
	if (inside >= FRAME_TABLE_SIZE_MAX) {
		struct standing here;
		if (!(err = look(flow, thread->stream->id, thread->place, &here)))
			*done = flow_image_read(flow->image, here.instruction.block, address, bytes,
						size);
		return err;
	}
	flow->has_unwinder = true;
	if (flow->frames_of != thread && (err = write_frames(flow, thread)))
		return err;
	/* The unwinder reads many rows at once, before it knows how many there are. */
	*done = MIN(size, FRAME_TABLE_SIZE_MAX - inside);
	memset(bytes, 0, *done);
	if (inside < flow->frames.size)
		memcpy(bytes, flow->frames.data + inside, MIN(*done, flow->frames.size - inside));
	return NULL;
}

static void advise(struct flow_target *flow, const struct resumption *how, enum stop_kind kind,
		   struct gdb_client *client)
{
	if (!flow->has_unwinder && how->backwards && how->steps) {
		flow->has_unwinder = true;
		client_print(client,
			     "[With no registers, bt, next and finish need Backtrail's extension: "
			     "see `monitor extension`, or use `record btrace`]");
	}
	if (flow->threads.count > 1 && !how->steps &&
	    (kind == STOP_HISTORY_BEGIN || kind == STOP_HISTORY_END))
		client_print(client, "[Only this thread moved; each has a history of its own]");
}

static struct trail_error *resume(struct target *target, const struct resumption *how,
				  struct gdb_client *client)
{
	struct flow_target *flow = flow_of(target);
	struct flow_thread *thread = flow_thread_by_id(&flow->threads, how->thread);
	if (!thread)
		return no_thread(how->thread);
	struct flow_arrival arrival;
	struct standing there;
	struct flow_mover mover = {target->trail, flow->layout.isa, flow->search, flow->image,
				   &flow->cursor};
	struct resumption own = *how;
	own.passes_breakpoint &= thread_id_equal(how->thread, target->stop.thread);
	struct trail_error *err = flow_move(&mover, thread, &own, client, &arrival);
	if (err || (err = look(flow, thread->stream->id, arrival.place, &there)))
		return err;

	/* GDB must have a file's symbols before it arrives there. It then asks again. */
	if (arrival.kind == STOP_LIBRARIES) {
		flow_image_show(flow->image, arrival.hidden);
	} else if (target->stop.kind != STOP_LIBRARIES &&
		   flow_image_show(flow->image, there.instruction.place)) {
		target->stop = (struct stop){.kind = STOP_LIBRARIES, .thread = thread->id};
		return NULL;
	}
	advise(flow, how, arrival.kind, client);
	thread->place = arrival.place;
	flow->frames_of = NULL;
	target->stop = (struct stop){.kind = arrival.kind,
				     .thread = thread->id,
				     .number = arrival.signal,
				     .point_kind = POINT_BREAK};
	return NULL;
}

static struct trail_error *check_point(struct target *target, const struct stop_point *point)
{
	(void)target;
	if (!point_is_watch(point))
		return NULL;
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "this trail holds no values to watch; record it with --state");
}

static struct trail_error *go_to(struct target *target, struct trail_position position,
				 struct gdb_client *client)
{
	(void)client;
	struct flow_target *flow = flow_of(target);
	struct trail_error *err = trail_position_check(target->trail, position);
	if (err)
		return err;
	struct trail_position at = trail_position_in_thread(target->trail, position);
	struct flow_thread *thread = flow_thread_by_stream(&flow->threads, at.stream);
	char text[TRAIL_POSITION_TEXT_SIZE];
	if (!thread || at.index < thread->span.first ||
	    (at.index > thread->span.last.index &&
	     thread->span.last.index + 1 < thread->stream->end))
		return error_new(TRAIL_ERROR_RANGE,
				 "%s is in another process or program; start a new session there",
				 trail_position_format(position, text));

	struct flow_place place = at.index >= thread->span.last.index
					  ? thread->span.last
					  : (struct flow_place){.index = at.index};
	struct standing there;
	if ((err = look(flow, at.stream, place, &there)))
		return err;
	if (there.instruction.block)
		place.index = MIN(there.instruction.index, thread->span.last.index);
	flow_image_show(flow->image, there.instruction.place);
	thread->place = place;
	flow->frames_of = NULL;
	target->stop = (struct stop){.kind = there.signal ? STOP_SIGNAL : STOP_STEPPED,
				     .thread = thread->id,
				     .number = there.signal ? there.signal->signal.number : 0};
	return NULL;
}

static struct trail_error *program(struct target *target, uint32_t pid, const char **out)
{
	(void)pid;
	const char *path = flow_image_program(flow_of(target)->image);
	if (!path)
		return error_new(TRAIL_ERROR_RANGE, "the file of the program is not at hand");
	*out = path;
	return NULL;
}

static struct trail_error *auxv(struct target *target, uint32_t pid, struct rsp_buffer *out)
{
	(void)pid;
	flow_image_auxv(flow_of(target)->image, target->layout, out);
	return NULL;
}

static struct trail_error *libraries(struct target *target, uint32_t pid,
				     const struct target_library **out, size_t *count)
{
	(void)pid;
	return flow_image_libraries(flow_of(target)->image, out, count);
}

static const struct target_ops flow_ops = {
	.destroy = destroy,
	.threads = list_threads,
	.read_registers = read_registers,
	.read_memory = read_memory,
	.resume = resume,
	.check_point = check_point,
	.go_to = go_to,
	.program = program,
	.auxv = auxv,
	.libraries = libraries,
};

/* A machine's trail names one ISA, and may run programs of its 32-bit sibling too. */
static struct trail_error *choose_layout(struct flow_target *flow, struct trail_position at)
{
	const struct flow_thread *thread = flow_thread_by_stream(&flow->threads, at.stream);
	uint64_t index = MAX(thread->span.first, MIN(at.index, thread->span.last.index) - 1);
	struct standing here;
	struct trail_error *err = look(flow, at.stream, (struct flow_place){.index = index}, &here);
	if (err)
		return err;
	const struct trail_block *block = here.instruction.block;
	return register_layout_for(block ? block->isa : trail_info(flow->target.trail)->isa,
				   &flow->layout);
}

static struct trail_error *start_at(struct flow_target *flow, struct target_start start)
{
	const struct trail *trail = flow->target.trail;
	struct trail_position at;
	struct trail_error *err = target_start_position(trail, start, &at);
	if (err)
		return err;
	at = trail_position_in_thread(trail, at);
	if ((err = flow_threads_find(trail, at, &flow->threads)))
		return err;
	flow->listed = calloc(flow->threads.count, sizeof(*flow->listed));
	if (!flow->listed)
		return error_no_memory();
	for (size_t i = 0; start.at_beginning && i < flow->threads.count; i++) {
		struct flow_thread *thread = &flow->threads.items[i];
		thread->place = (struct flow_place){.index = thread->span.first};
	}

	err = choose_layout(flow, at);
	err = err ? err : flow_search_create(trail, &flow->search);
	err = err ? err : stack_windows_create(trail, flow->target.symbols, &flow->stacks);
	err = err ? err
		  : flow_image_create(trail, flow->target.symbols, &flow->threads, &flow->image);
	if (err)
		return err;
	flow_search_heed_image(flow->search, flow->image);
	return go_to(&flow->target, at, NULL);
}

struct trail_error *flow_target_create(const struct trail *trail, struct symbols *symbols,
				       struct target_start start, struct target **out)
{
	if (!(trail_info(trail)->parts & TRAIL_PART_FLOW))
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"%s holds no flow to step through; make one with `backtrail record`",
			trail_info(trail)->path);
	struct flow_target *flow = calloc(1, sizeof(*flow));
	if (!flow)
		return error_no_memory();
	flow->target = (struct target){.ops = &flow_ops,
				       .abilities = TARGET_REVERSES | TARGET_STEPS_RANGES,
				       .layout = &flow->layout,
				       .trail = trail,
				       .symbols = symbols};
	struct trail_error *err = start_at(flow, start);
	if (err)
		destroy(&flow->target);
	else
		*out = &flow->target;
	return err;
}

/* `record delete` puts a copy of the operations in their place. */
static bool is_flow(const struct target *target)
{
	return target->ops->destroy == destroy;
}

struct stack_windows *flow_target_stacks(struct target *target)
{
	return is_flow(target) ? flow_of(target)->stacks : NULL;
}

void flow_target_list_memory(struct target *target, struct rsp_buffer *out)
{
	if (!is_flow(target))
		return;
	loose_code_put_range(out, flow_frame_table(target->layout), FRAME_TABLE_SIZE_MAX);
	if (register_layout_address_size(target->layout) == 8)
		loose_code_put_range(out, PPC_STAGE, PPC_STAGE_SIZE);
	flow_image_list_memory(flow_of(target)->image, out);
}

void flow_target_put_functions(struct target *target, struct json_writer *json)
{
	if (is_flow(target))
		flow_image_put_functions(flow_of(target)->image, json);
}

uint64_t flow_frame_table(const struct register_layout *layout)
{
	return register_layout_address_size(layout) == 8 ? FRAME_TABLE_64 : FRAME_TABLE_32;
}
