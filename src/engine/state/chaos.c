#include "engine/state/chaos.h"

#include "engine/runtime/cache.h"
#include "engine/runtime/clock.h"
#include "engine/runtime/regions.h"
#include "engine/runtime/settings.h"
#include "engine/state/state.h"

#define PASSES_WATCHED 24
#define LIBRARY_BYTES_MIN 65536 /* more than the vDSO, and less than the loader */
#define QUIET_ODDS 1024
#define STRETCH_BITS 16
/* Beyond this, threads are away for only half of the time. */
#define FREE_ABSENCE 500000000

static uint64_t draws;
static uint64_t began;
static uint64_t total_absence;

/* The code that makes threads. Pauses there mostly keep them from meeting at all. */
static struct region library;
static bool is_static;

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

/* In a static program there is no telling libc from the rest, so each run guesses anew. */
static bool is_quiet(uint64_t pc)
{
	return pc >= library.start && pc < library.end &&
	       (!is_static || mix((pc - library.start) >> STRETCH_BITS) % 2);
}

bool chaos_visit(struct thread *thread, unsigned passes)
{
	if (!state_is_on || thread->process->threads == 1)
		return true;
	uint64_t odds = is_quiet(thread->context.pc) ? QUIET_ODDS : 4 + 4 * (uint64_t)passes;
	if (draw_below(odds) < 3)
		thread->context.attention = thread->turn_is_over = true;
	return passes >= PASSES_WATCHED;
}

void chaos_note_new_thread(const struct thread *parent)
{
	if (!settings.chaos_seed || parent->process->threads != 2)
		return;
	const struct region *code = regions_code_at(parent->context.pc);
	library = code ? *code : (struct region){0};
	is_static = true;
	for (const struct region *other = regions_next(0); other; other = regions_next(other->end))
		is_static &= other->module == library.module ||
			     other->end - other->start < LIBRARY_BYTES_MIN;
	cache_unlink_all();
}

bool chaos_ends_slice(void)
{
	return draw_below(2);
}

uint64_t chaos_begin_absence(struct thread *thread)
{
	uint64_t now = clock_now();
	began = began ? began : now;
	/* Code that has been linked is watched again now and then. */
	if (draw_below(512) == 0) {
		space_lock();
		cache_unlink_all();
		space_unlock();
	}
	if (total_absence > FREE_ABSENCE + (now - began) / 2 || draw_below(8) == 0)
		return 0;
	/* The first thread usually makes the others, which can't meet until it has. */
	if (!thread->patience)
		thread->patience =
			thread->tid == thread->pid && draw_below(4) ? 1 : 3u << draw_below(3);
	return now;
}

void chaos_end_absence(uint64_t start)
{
	total_absence += clock_now() - start;
}
