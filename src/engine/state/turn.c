#include "engine/state/turn.h"

#include <limits.h>
#include <string.h>

#include "engine/bell.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/settings.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"

#define SLICE_NANOSECONDS 4000000
#define CHAOS_PAUSE_NANOSECONDS 300000

enum {
	FREE,
	TAKEN,
	OFFERED, /* to anyone but the last holder */
};

static struct {
	uint32_t word;
	uint32_t waiters;
	uint64_t number;
	uint64_t wanted_since; /* as far as the holder has noticed */
} turn;

static uint64_t chaos_state;
static uint64_t chaos_calm; /* how many visits pass with no switch */

static uint64_t chaos_below(uint64_t limit)
{
	uint64_t mixed = (chaos_state += 0x9e3779b97f4a7c15u) + settings.chaos_seed * 0xd1342543de82ef95u;
	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu;
	return (mixed ^ mixed >> 31) % limit;
}

static bool is_last_holder(const struct thread *thread)
{
	return thread->turn_number && thread->turn_number == SHARED_LOAD(turn.number);
}

static void wait_for_turn(struct thread *thread)
{
	__atomic_add_fetch(&turn.waiters, 1, __ATOMIC_SEQ_CST);
	while (SHARED_LOAD(state_is_on)) {
		uint32_t seen = SHARED_LOAD(turn.word);
		if (seen == TAKEN || (seen == OFFERED && is_last_holder(thread)))
			SYS(futex, &turn.word, FUTEX_WAIT_PRIVATE, seen,
			    (&(struct timespec){0, seen == TAKEN ? 500000000 : 10000000}));
		else if (__sync_bool_compare_and_swap(&turn.word, seen, TAKEN))
			break;
	}
	__atomic_sub_fetch(&turn.waiters, 1, __ATOMIC_SEQ_CST);
}

void turn_take(struct thread *thread)
{
	if (!state_is_on || thread->has_turn)
		return;
	if (!__sync_bool_compare_and_swap(&turn.word, FREE, TAKEN))
		wait_for_turn(thread);
	if (!state_is_on)
		return;
	thread->has_turn = true;
	if (is_last_holder(thread))
		return;
	thread->turn_number = turn.number + 1;
	SHARED_STORE(turn.number, thread->turn_number);
	turn.wanted_since = 0;
	STATE_LOG(thread, STATE_TURN, thread->turn_number);
	state_log_departure(thread);
}

static void release(struct thread *thread, uint32_t word)
{
	thread->has_turn = thread->turn_is_over = false;
	SHARED_STORE(turn.word, word);
	if (SHARED_LOAD(turn.waiters))
		SYS(futex, &turn.word, FUTEX_WAKE_PRIVATE, 1);
}

void turn_give_up(struct thread *thread)
{
	if (thread->has_turn)
		release(thread, FREE);
}

void turn_note_time(struct thread *thread, uint64_t now)
{
	if (!thread->has_turn || !SHARED_LOAD(turn.waiters))
		return;
	if (!turn.wanted_since)
		turn.wanted_since = now;
	if (settings.chaos_seed ? chaos_below(2) : now - turn.wanted_since >= SLICE_NANOSECONDS)
		thread->context.attention = thread->turn_is_over = true;
}

/* Code that has been linked gets its share of switches again, now and then. */
static void stir(void)
{
	if (chaos_below(16))
		return;
	space_lock();
	cache_unlink_all();
	space_unlock();
}

void turn_pass_if_over(struct thread *thread)
{
	if (!thread->turn_is_over)
		return;
	thread->turn_is_over = false;
	if (!thread->has_turn)
		return;
	if (settings.chaos_seed && !chaos_calm)
		stir();
	if (SHARED_LOAD(turn.waiters)) {
		release(thread, OFFERED);
	} else if (settings.chaos_seed) {
		/* The others may only be about to wake. */
		long pause = (long)chaos_below(CHAOS_PAUSE_NANOSECONDS);
		release(thread, FREE);
		SYS(pselect6, 0, NULL, NULL, NULL, (&(struct timespec){0, pause}), NULL);
	}
	turn_take(thread);
	shared_hide();
}

void turn_start_over(struct thread *thread)
{
	memset(&turn, 0, sizeof(turn));
	thread->turn_number = 0;
	thread->has_turn = thread->turn_is_over = false;
}

void turn_abolish(struct thread *thread)
{
	thread->has_turn = false;
	SHARED_STORE(turn.word, FREE);
	SYS(futex, &turn.word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool chaos_visit(struct thread *thread)
{
	if (!settings.chaos_seed || !state_is_on || SHARED_LOAD(thread->process->threads) == 1)
		return true;
	if (chaos_calm) {
		chaos_calm--;
	} else if (chaos_below(3) == 0 && (SHARED_LOAD(turn.waiters) || chaos_below(8) == 0)) {
		/* Most races need the other thread to get some way before this one goes on. */
		chaos_calm = chaos_below((uint64_t)1 << chaos_below(7));
		thread->context.attention = thread->turn_is_over = true;
	}
	return chaos_below(8) == 0;
}

void chaos_note_new_thread(void)
{
	if (settings.chaos_seed && chaos_below(thread_current()->process->threads) < 4)
		cache_unlink_all();
}
