/* Running one instruction at a time. Each block that is made for that goes into the trail, so a
 * loop inside a step uses its blocks again. */
#include "engine/bell.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/signals.h"

#define STEPS_KEPT 1024

struct kept_step {
	const struct block *block;
	uint32_t cache_epoch;
	uint32_t round;
};

/* Under the lock. */
static struct kept_step kept_steps[STEPS_KEPT];

static uint32_t current_round = 1;

void debug_forget_steps(void)
{
	__atomic_add_fetch(&current_round, 1, __ATOMIC_RELAXED);
}

const struct block *debug_step_block(struct thread *thread)
{
	const struct context *context = &thread->context;
	struct kept_step *kept = &kept_steps[context->pc % STEPS_KEPT];
	struct cache_failure failure;
	space_lock();
	uint32_t now = SHARED_LOAD(current_round);
	if (!kept->block || kept->round != now || kept->cache_epoch != cache_epoch() ||
	    kept->block->pc != context->pc) {
		kept->block = cache_get_partial(context->pc, context->registers[RSP], 1, &failure);
		kept->cache_epoch = cache_epoch();
		kept->round = now;
	}
	const struct block *block = kept->block;
	if (block)
		cache_enter(thread);
	space_unlock();
	if (!block)
		signal_raise_fault(thread, failure.signal, failure.code, failure.address);
	return block;
}
