/* Accounts for a thread's time, for `record --stats` and `--timing`. Otherwise it costs nothing. */
#ifndef RUNTIME_COSTS_H
#define RUNTIME_COSTS_H

#include "engine/runtime/clock.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/thread.h"

static inline uint64_t costs_start(void)
{
	return settings.measures_costs ? clock_now() : 0;
}

static inline uint64_t costs_since(uint64_t start)
{
	return start ? clock_now() - start : 0;
}

static inline void costs_add_translation(struct thread *thread, uint64_t start)
{
	uint64_t spent = costs_since(start);
	thread->channel->costs.translating += spent;
	thread->channel->costs.blocks++;
}

#endif
