/* Running one instruction at a time. Each block that is made for that goes into the trail, so
 * they are used again. */
#include "engine/runtime/debug.h"
#include "engine/runtime/signals.h"

#define STEPS_KEPT 1024

struct kept_step {
	const struct block *block;
	uint32_t cache_changes;
};

/* Under the lock. */
static struct kept_step kept_steps[STEPS_KEPT];

const struct block *debug_step_block(struct thread *thread)
{
	const struct context *context = &thread->context;
	struct kept_step *kept = &kept_steps[context->pc % STEPS_KEPT];
	struct cache_failure failure;
	space_lock();
	if (!kept->block || kept->cache_changes != cache_changes() ||
	    kept->block->pc != context->pc) {
		kept->block = cache_get_partial(context->pc, context->registers[RSP], 1, &failure);
		kept->cache_changes = cache_changes();
	}
	const struct block *block = kept->block;
	if (block)
		cache_enter(thread);
	space_unlock();
	if (!block)
		signal_raise_fault(thread, failure.signal, failure.code, failure.address);
	return block;
}
