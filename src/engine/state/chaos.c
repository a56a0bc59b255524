#include "engine/state/chaos.h"

#include "engine/runtime/cache.h"
#include "engine/runtime/clock.h"
#include "engine/runtime/settings.h"
#include "engine/state/state.h"

#define PASSES_WATCHED 24
#define SHORTEST_ABSENCE 20000
#define SLOWNESS_BITS 9
/* Beyond this, threads are away for only half of the time. */
#define FREE_ABSENCE 500000000

static uint64_t draws;
static uint64_t began;
static uint64_t total_absence;

/* SplitMix64. */
static uint64_t mix(uint64_t value)
{
	value = value * 0x9e3779b97f4a7c15u + settings.chaos_seed * 0xd1342543de82ef95u;
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9u;
	value = (value ^ value >> 27) * 0x94d049bb133111ebu;
	return value ^ value >> 31;
}

static uint64_t draw_below(uint64_t limit)
{
	return mix(++draws) % limit;
}

bool chaos_visit(struct thread *thread, unsigned passes)
{
	if (!state_is_on || thread->process->threads == 1)
		return true;
	if (draw_below(2 + 2 * (uint64_t)passes) == 0)
		thread->context.attention = thread->turn_is_over = true;
	return passes >= PASSES_WATCHED;
}

void chaos_note_new_thread(void)
{
	if (settings.chaos_seed && thread_current()->process->threads == 2)
		cache_unlink_all();
}

bool chaos_ends_slice(void)
{
	return draw_below(2);
}

long chaos_choose_absence(struct thread *thread)
{
	uint64_t now = clock_now();
	began = began ? began : now;
	/* Code that has been linked is watched again now and then. */
	if (draw_below(512) == 0) {
		space_lock();
		cache_unlink_all();
		space_unlock();
	}
	if (!thread->slowness)
		thread->slowness = 1u << draw_below(SLOWNESS_BITS);
	if (total_absence > FREE_ABSENCE + (now - began) / 2 || draw_below(4))
		return 0;
	uint64_t absence = SHORTEST_ABSENCE * (1 + draw_below(thread->slowness));
	total_absence += absence;
	return (long)absence;
}
