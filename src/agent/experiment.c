/* Only one debugger changes an experiment, and it publishes each addition by its count, so none of
 * this takes the lock: a thread that died holding it can't block the debugger. */
#include "agent/experiment.h"

void agent_experiment_init(struct agent_experiment *experiment, uint64_t buffer_size, bool circular)
{
	__builtin_memset(experiment, 0, offsetof(struct agent_experiment, tracepoints));
	experiment->ring.size = buffer_size;
	experiment->ring.circular = circular;
}

static void announce(struct agent_experiment *experiment)
{
	__atomic_add_fetch(&experiment->generation, 1, __ATOMIC_RELEASE);
}

void agent_experiment_start(struct agent_experiment *experiment)
{
	__atomic_store_n(&experiment->status, AGENT_RUNNING, __ATOMIC_RELEASE);
	announce(experiment);
}

bool agent_experiment_store(struct agent_experiment *experiment, const uint8_t *bytes, size_t size,
			    struct agent_span *span)
{
	uint32_t used = __atomic_load_n(&experiment->program_size, __ATOMIC_RELAXED);
	if (used > AGENT_PROGRAM_MAX || size > AGENT_PROGRAM_MAX - used)
		return false;
	if (size)
		__builtin_memcpy(experiment->program + used, bytes, size);
	experiment->program_size = used + (uint32_t)size;
	*span = (struct agent_span){used, (uint32_t)size};
	return true;
}

bool agent_experiment_add(struct agent_experiment *experiment,
			  const struct agent_tracepoint *tracepoint)
{
	uint32_t count = agent_tracepoint_count(experiment);
	if (count == AGENT_TRACEPOINTS_MAX)
		return false;
	experiment->tracepoints[count] = *tracepoint;
	__atomic_store_n(&experiment->tracepoint_count, count + 1, __ATOMIC_RELEASE);
	announce(experiment);
	return true;
}

void agent_experiment_enable(struct agent_experiment *experiment, uint32_t index, bool enabled)
{
	if (index >= agent_tracepoint_count(experiment))
		return;
	__atomic_store_n(&experiment->tracepoints[index].enabled, enabled, __ATOMIC_RELAXED);
	announce(experiment);
}

static uint32_t variable_count(const struct agent_experiment *experiment)
{
	uint32_t count = __atomic_load_n(&experiment->variable_count, __ATOMIC_ACQUIRE);
	return count < AGENT_VARIABLES_MAX ? count : AGENT_VARIABLES_MAX;
}

struct agent_variable *agent_experiment_variable(struct agent_experiment *experiment,
						 unsigned number)
{
	for (uint32_t i = 0, count = variable_count(experiment); i < count; i++)
		if (experiment->variables[i].number == number)
			return &experiment->variables[i];
	return NULL;
}

bool agent_experiment_define(struct agent_experiment *experiment,
			     const struct agent_variable *variable)
{
	struct agent_variable *known = agent_experiment_variable(experiment, variable->number);
	if (known) {
		*known = *variable;
		return true;
	}
	uint32_t count = variable_count(experiment);
	if (count == AGENT_VARIABLES_MAX)
		return false;
	experiment->variables[count] = *variable;
	__atomic_store_n(&experiment->variable_count, count + 1, __ATOMIC_RELEASE);
	return true;
}

void agent_experiment_stop(struct agent_experiment *experiment, enum agent_status reason)
{
	uint32_t running = AGENT_RUNNING;
	if (__atomic_compare_exchange_n(&experiment->status, &running, reason, false,
					__ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		announce(experiment);
}

bool agent_experiment_busy(const struct agent_experiment *experiment)
{
	return __atomic_load_n(&experiment->lock, __ATOMIC_SEQ_CST);
}
