#include "agent/collect.h"

#include "agent/changes.h"
#include "agent/ring.h"
#include "base/host.h"

/* Some seconds at least. Past that the holder is dead, and waiting would hang the program. */
#define LOCK_ATTEMPTS_MAX ((uint64_t)1 << 30)
enum {
	SPINS_BEFORE_YIELD = 64,
	STRING_PIECE = 256, /* so that a short string doesn't claim room for its limit */
};

struct collection {
	struct agent_experiment *experiment;
	const struct agent_machine *machine;
	const struct agent_place *place;
	struct agent_draft draft; /* empty while a condition is evaluated */
};

/* Adds the block whose data has been written behind `room`. */
static void add_block(struct collection *collection, uint8_t *room, struct agent_block block)
{
	uint64_t padded = agent_padded(block.size);
	__builtin_memcpy(room, &block, sizeof block);
	if (padded != block.size)
		__builtin_memset(room + sizeof block + block.size, 0, padded - block.size);
	collection->draft.size += sizeof block + padded;
}

static enum agent_error reserve_block(struct collection *collection, uint64_t size, uint8_t **room)
{
	return agent_draft_reserve(&collection->draft,
				   sizeof(struct agent_block) + agent_padded(size), room);
}

static enum agent_error get_variable(void *context, unsigned number, uint64_t *value)
{
	struct collection *collection = context;
	const struct agent_machine *machine = collection->machine;
	struct agent_variable *variable = agent_experiment_variable(collection->experiment, number);
	if (!variable || (variable->is_clock && !machine->microseconds))
		return AGENT_ERROR_VARIABLE;
	if (variable->is_clock)
		variable->value = machine->microseconds(machine->context);
	*value = variable->value;
	return AGENT_OK;
}

static enum agent_error set_variable(void *context, unsigned number, uint64_t value)
{
	struct collection *collection = context;
	struct agent_variable *variable = agent_experiment_variable(collection->experiment, number);
	if (!variable)
		return AGENT_ERROR_VARIABLE;
	variable->value = value;
	return AGENT_OK;
}

static enum agent_error trace_variable(void *context, unsigned number)
{
	struct collection *collection = context;
	uint64_t value;
	uint8_t *room;
	enum agent_error error = get_variable(context, number, &value);
	if (error || !collection->draft.size)
		return error;
	error = reserve_block(collection, sizeof value, &room);
	if (error)
		return error;
	__builtin_memcpy(room + sizeof(struct agent_block), &value, sizeof value);
	add_block(collection, room,
		  (struct agent_block){AGENT_BLOCK_VARIABLE, sizeof value, number});
	return AGENT_OK;
}

/* Returns the length with the terminator, or 0 if there is none. */
static size_t terminated_length(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (!bytes[i])
			return i + 1;
	return 0;
}

/* What can't be read is left out, and GDB shows it as unavailable. */
static enum agent_error trace_memory(void *context, uint64_t address, uint64_t size, bool string)
{
	struct collection *collection = context;
	const struct agent_machine *machine = collection->machine;
	size_t most = string ? STRING_PIECE : AGENT_BLOCK_MAX;
	while (size && collection->draft.size) {
		size_t piece = size < most ? size : most;
		uint8_t *room;
		enum agent_error error = reserve_block(collection, piece, &room);
		if (error)
			return error;
		uint8_t *data = room + sizeof(struct agent_block);
		size_t read = machine->read_memory(machine->context, address, data, piece);
		size_t length = string ? terminated_length(data, read) : 0;
		struct agent_block block = {AGENT_BLOCK_MEMORY, (uint32_t)(length ? length : read),
					    address};
		if (read)
			add_block(collection, room, block);
		if (length || read < piece)
			break;
		address += piece;
		size -= piece;
	}
	return AGENT_OK;
}

static enum agent_error trace_registers(struct collection *collection, struct agent_span *baseline)
{
	const struct agent_machine *machine = collection->machine;
	uint32_t size = machine->prepare_registers ? machine->prepare_registers(machine->context)
						   : machine->registers_size;
	uint8_t *room;
	enum agent_error error =
		reserve_block(collection, (uint64_t)size + AGENT_CHANGES_GROWTH, &room);
	if (error)
		return error;
	struct agent_block block = {AGENT_BLOCK_REGISTERS, size, 0};
	void *data = room + sizeof block;
	machine->save_registers(machine->context, data);
	agent_registers_shrink(collection->experiment, baseline, &block, data);
	add_block(collection, room, block);
	return AGENT_OK;
}

static enum agent_error evaluate(struct collection *collection, const uint8_t *code, size_t size,
				 uint64_t *result)
{
	struct agent_effects effects = {collection, get_variable, set_variable, trace_variable,
					trace_memory};
	return agent_evaluate(code, size, collection->machine, &effects, result);
}

static bool in_program(struct agent_span span)
{
	return (uint64_t)span.offset + span.size <= AGENT_PROGRAM_MAX;
}

static enum agent_error run_expressions(struct collection *collection, struct agent_span span)
{
	if (!in_program(span))
		return AGENT_ERROR_DAMAGED;
	const uint8_t *code = collection->experiment->program + span.offset;
	for (size_t left = span.size; left;) {
		size_t size = left < 2 ? left : code[0] | (size_t)code[1] << 8;
		if (size + 2 > left)
			return AGENT_ERROR_DAMAGED;
		uint64_t ignored;
		enum agent_error error = evaluate(collection, code + 2, size, &ignored);
		/* A null pointer on the way to one value must not cost the others. */
		if (error && error != AGENT_ERROR_MEMORY)
			return error;
		code += size + 2;
		left -= size + 2;
	}
	return AGENT_OK;
}

static enum agent_error collect_frame(struct collection *collection, uint32_t index, bool is_step)
{
	struct agent_tracepoint *tracepoint = &collection->experiment->tracepoints[index];
	const struct agent_actions *actions = is_step ? &tracepoint->at_step : &tracepoint->at_hit;
	struct agent_frame header = {0, (uint16_t)tracepoint->number, is_step, *collection->place};
	uint8_t *room;
	enum agent_error error = agent_draft_reserve(&collection->draft, sizeof header, &room);
	collection->draft.size = sizeof header;
	if (!error && actions->registers)
		error = trace_registers(collection, &tracepoint->baseline);
	if (!error)
		error = run_expressions(collection, actions->expressions);
	if (!error) {
		agent_draft_commit(&collection->draft, header);
		tracepoint->bytes += collection->draft.size;
	}
	collection->draft.size = 0;
	return error;
}

static void stop(struct agent_experiment *experiment, enum agent_status reason,
		 enum agent_error error, uint32_t number)
{
	if (!agent_experiment_running(experiment))
		return;
	experiment->error = error;
	experiment->stopping_tracepoint = number;
	agent_experiment_stop(experiment, reason);
}

/* A hit is `finished` once its last step has been collected. */
static void conclude(struct agent_experiment *experiment, uint32_t index, enum agent_error error,
		     bool finished)
{
	const struct agent_tracepoint *tracepoint = &experiment->tracepoints[index];
	if (error)
		stop(experiment, error == AGENT_ERROR_FULL ? AGENT_BUFFER_FULL : AGENT_FAILED,
		     error, tracepoint->number);
	else if (finished && tracepoint->pass_count && tracepoint->hits >= tracepoint->pass_count)
		stop(experiment, AGENT_PASS_COUNT, AGENT_OK, tracepoint->number);
}

static enum agent_error test_condition(struct collection *collection, struct agent_span condition,
				       uint64_t *holds)
{
	*holds = true;
	if (!condition.size)
		return AGENT_OK;
	if (!in_program(condition))
		return AGENT_ERROR_DAMAGED;
	return evaluate(collection, collection->experiment->program + condition.offset,
			condition.size, holds);
}

static enum agent_error begin_stepping(struct agent_stepping *stepping, uint32_t index,
				       uint64_t steps)
{
	if (stepping->count >= AGENT_STEPPING_MAX)
		return AGENT_ERROR_STEPPING;
	stepping->tracepoints[stepping->count] = index;
	stepping->remaining[stepping->count++] = steps;
	return AGENT_OK;
}

static void hit_tracepoint(struct collection *collection, uint32_t index,
			   struct agent_stepping *stepping)
{
	struct agent_tracepoint *tracepoint = &collection->experiment->tracepoints[index];
	uint64_t holds, steps = tracepoint->step_count;
	enum agent_error error = test_condition(collection, tracepoint->condition, &holds);
	if (!error && !holds)
		return;
	if (!error) {
		tracepoint->hits++;
		error = collect_frame(collection, index, false);
	}
	if (!error && steps)
		error = begin_stepping(stepping, index, steps);
	conclude(collection->experiment, index, error, !steps);
}

static bool lock(struct agent_experiment *experiment, const struct agent_machine *machine)
{
	for (uint64_t attempt = 1; agent_experiment_running(experiment); attempt++) {
		if (!__atomic_load_n(&experiment->lock, __ATOMIC_RELAXED) &&
		    !__atomic_exchange_n(&experiment->lock, 1, __ATOMIC_SEQ_CST))
			return true;
		if (attempt == LOCK_ATTEMPTS_MAX)
			stop(experiment, AGENT_FAILED, AGENT_ERROR_LOCKED, 0);
		if (machine->yield && attempt % SPINS_BEFORE_YIELD == 0)
			machine->yield(machine->context);
		else
			host_pause();
	}
	return false;
}

static void unlock(struct agent_experiment *experiment)
{
	__atomic_store_n(&experiment->lock, 0, __ATOMIC_RELEASE);
}

static uint64_t steps_owed(const struct agent_experiment *experiment,
			   struct agent_stepping *stepping)
{
	uint64_t most = 0;
	if (!agent_experiment_running(experiment) || stepping->count > AGENT_STEPPING_MAX)
		stepping->count = 0;
	for (uint32_t i = 0; i < stepping->count; i++)
		if (stepping->remaining[i] > most)
			most = stepping->remaining[i];
	return most;
}

uint64_t agent_hit(struct agent_experiment *experiment, const struct agent_machine *machine,
		   const struct agent_place *place, struct agent_stepping *stepping)
{
	struct collection collection = {experiment, machine, place, {experiment, 0}};
	if (lock(experiment, machine)) {
		uint32_t count = agent_tracepoint_count(experiment);
		for (uint32_t i = 0; i < count && agent_experiment_running(experiment); i++)
			if (experiment->tracepoints[i].address == place->pc &&
			    experiment->tracepoints[i].enabled)
				hit_tracepoint(&collection, i, stepping);
		unlock(experiment);
	}
	return steps_owed(experiment, stepping);
}

uint64_t agent_step(struct agent_experiment *experiment, const struct agent_machine *machine,
		    const struct agent_place *place, struct agent_stepping *stepping)
{
	struct collection collection = {experiment, machine, place, {experiment, 0}};
	if (steps_owed(experiment, stepping) && lock(experiment, machine)) {
		uint32_t kept = 0;
		for (uint32_t i = 0; i < stepping->count && agent_experiment_running(experiment);
		     i++) {
			uint32_t index = stepping->tracepoints[i] % AGENT_TRACEPOINTS_MAX;
			uint64_t remaining = stepping->remaining[i] - 1;
			conclude(experiment, index, collect_frame(&collection, index, true),
				 !remaining);
			stepping->tracepoints[kept] = index;
			stepping->remaining[kept] = remaining;
			kept += remaining != 0;
		}
		stepping->count = kept;
		unlock(experiment);
	}
	return steps_owed(experiment, stepping);
}
