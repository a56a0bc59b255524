#include "analysis/history_values.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "replay/replay.h"
#include "replay/short_run.h"
#include "symbols/call_values.h"
#include "trail/chunks.h"

enum {
	PAGE_OFFSET_MASK = 4095,
	ZERO_FLAG = 1 << 6,
};

/* Destroys the error if it says only that something is not there. */
static struct trail_error *unless_absent(struct trail_error *error)
{
	if (!error || trail_error_code(error) != TRAIL_ERROR_RANGE)
		return error;
	trail_error_destroy(error);
	return NULL;
}

/* The log may put right what an instruction did, in entries that come straight after it. */
static struct trail_error *stop_after_corrections(void *context, const struct session *session,
						  const struct step *step, bool *stops)
{
	const struct state_entry *entry = &step->entry;
	(void)context;
	(void)session;
	*stops = step->kind != STEP_ENTRY ||
		 !(entry->kind == STATE_OBSERVED || entry->kind == STATE_REGISTERS ||
		   entry->kind == STATE_VECTORS ||
		   (entry->kind == STATE_WRITE && entry->fields[1] == STATE_BY_INSTRUCTION));
	return NULL;
}

/* `on_arrival` stops before a signal or another thread can follow the previous instruction. */
static struct trail_error *move(struct history_values *values, struct trail_position position,
				bool on_arrival, bool *has_arrived)
{
	struct trail_replay *replay = values->sources->replay;
	struct trail_error *err =
		session_run_short(&replay->replayer, &replay->now, position, has_arrived);
	if (err || *has_arrived)
		return err;
	const struct replay_image *image =
		images_find(&replay->replayer.images, values->sources->trail, position, on_arrival);
	if (!image || (image == values->ended_image && position.stream == values->ended.stream &&
		       position.index >= values->ended.index))
		return NULL;

	struct goal goal = GOAL_NONE;
	enum arrival arrival = ARRIVED_AT_END;
	goal.position = position;
	goal.on_arrival = on_arrival;
	err = replay_go(replay, image, goal, &arrival);
	*has_arrived = !err && arrival == ARRIVED_AT_POSITION;
	if (!*has_arrived) {
		values->ended_image = image;
		values->ended = position;
		return unless_absent(err);
	}
	struct step_watcher watcher = {stop_after_corrections, NULL};
	return on_arrival ? session_advance(&replay->replayer, &replay->now, GOAL_NONE, &watcher,
					    &arrival)
			  : NULL;
}

/* Leaves `*out` NULL if there is no state. */
static struct trail_error *go(struct history_values *values, struct trail_position position,
			      const struct trail_registers **out)
{
	bool has_arrived = false;
	struct trail_error *err = move(values, position, false, &has_arrived);
	return err || !has_arrived ? err
				   : unless_absent(trail_replay_registers(values->sources->replay,
									  position.stream, out));
}

static bool read_memory(void *context, uint64_t address, void *bytes, size_t size)
{
	struct history_values *values = context;
	struct trail_error *err =
		values->error ? NULL
			      : trail_replay_read(values->sources->replay, address, bytes, size);
	if (!err)
		return !values->error;
	values->error = unless_absent(err);
	return false;
}

static struct trail_error *finish(struct history_values *values, struct values *found)
{
	if (!values->error && found->out_of_memory)
		values->error = error_no_memory();
	if (values->error)
		values_release(found);
	return TAKE(values->error);
}

struct trail_error *history_add_arguments(struct history_values *values, struct history_item *item)
{
	const struct symbol_function *function = item->function;
	struct call_state state = {.memory = {read_memory, values}};
	if (item->flags & (STACK_INHERITED | STACK_FILTERED))
		return NULL;
	struct trail_error *err = go(values, item->position, &state.registers);
	item->lacks_state = !state.registers;
	/* A frame may begin elsewhere than at its function's entry: where a recording does, say. */
	if (!state.registers || item->flags & STACK_INFERRED ||
	    (state.registers->general[TRAIL_RIP] ^ function->start) & PAGE_OFFSET_MASK)
		return err;
	call_arguments(values->sources->symbols, function, &state, &item->arguments);
	return finish(values, &item->arguments);
}

struct trail_error *history_read_result(struct history_values *values,
					const struct symbol_function *function,
					struct trail_position end, struct values *out)
{
	struct call_state state = {.memory = {read_memory, values}};
	/* The return itself may then have been left out. */
	if (trail_leaves_modules_out(values->sources->trail))
		return NULL;
	end.index--;
	struct trail_error *err = go(values, end, &state.registers);
	if (state.registers)
		call_result(values->sources->symbols, function, &state, out);
	else if (!err)
		values_add(out, (struct value){VALUE_UNKNOWN});
	return err ? err : finish(values, out);
}

static bool read_start(struct history_values *values, const struct isa_access *access,
		       uint8_t *bytes)
{
	return read_memory(values, access->address, bytes,
			   MIN(access->size, (uint64_t)HISTORY_BYTES_MAX));
}

static bool stops_early(const struct isa_access *access)
{
	return access->flags & ACCESS_AT_MOST && access->element;
}

/* For what only the instruction's outcome tells. `count` was in rcx before it. */
static void complete_access(struct history_values *values, struct history_access *access,
			    uint64_t count, const struct trail_registers *after)
{
	struct isa_access *range = &access->range;
	if (stops_early(range)) {
		uint64_t size = (count - after->general[TRAIL_RCX]) * range->element;
		size = MIN(size, range->size);
		if (range->flags & ACCESS_DOWNWARD)
			range->address += range->size - size;
		range->size = size;
		range->flags &= ~(uint32_t)ACCESS_AT_MOST;
		access->has_loaded = read_start(values, range, access->loaded);
	}
	if (range->flags & ACCESS_IF_EQUAL && !(after->general[TRAIL_EFLAGS] & ZERO_FLAG))
		range->flags &= ~(uint32_t)ACCESS_WRITE;
	if (range->flags & ACCESS_WRITE)
		access->has_stored = read_start(values, range, access->stored);
}

struct trail_error *history_add_accesses(struct history_values *values, struct history_item *item,
					 struct history_access room[ISA_ACCESSES_MAX])
{
	const struct trail_registers *registers = NULL;
	struct isa_accesses found;
	item->accesses = room;
	if (!isa_possible_accesses(item->bytes, item->size))
		return NULL;
	struct trail_error *err = go(values, item->position, &registers);
	item->lacks_state = !registers || !isa_accesses(item->bytes, item->size,
							item->place.address, registers, &found);
	if (item->lacks_state)
		return err;

	bool needs_outcome = false;
	bool needs_registers = false;
	uint64_t count = registers->general[TRAIL_RCX];
	for (size_t i = 0; i < found.count; i++) {
		const struct isa_access *range = &found.items[i];
		room[i] = (struct history_access){.range = *range};
		if (range->flags & ACCESS_READ && !stops_early(range))
			room[i].has_loaded = read_start(values, range, room[i].loaded);
		needs_outcome |= range->flags & ACCESS_WRITE || stops_early(range);
		needs_registers |= range->flags & ACCESS_IF_EQUAL || stops_early(range);
	}
	item->access_count = found.count;
	if (!needs_outcome || values->error)
		return TAKE(values->error);

	struct trail_position next = {item->position.stream, item->position.index + 1};
	bool has_arrived = false;
	err = move(values, next, true, &has_arrived);
	if (!err && has_arrived && needs_registers)
		err = trail_replay_registers(values->sources->replay, next.stream, &registers);
	for (size_t i = 0; !err && has_arrived && i < found.count; i++)
		complete_access(values, &room[i], count, registers);
	return err ? err : TAKE(values->error);
}
