#include "engine/state/turn.h"

#include <limits.h>
#include <string.h>

#include "engine/bell.h"
#include "engine/runtime/settings.h"
#include "engine/state/chaos.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"

#define SLICE_NANOSECONDS 4000000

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
	if (settings.chaos_seed ? chaos_ends_slice() : now - turn.wanted_since >= SLICE_NANOSECONDS)
		thread->context.attention = thread->turn_is_over = true;
}

void turn_pass_if_over(struct thread *thread)
{
	if (!thread->turn_is_over)
		return;
	thread->turn_is_over = false;
	if (!thread->has_turn)
		return;
	long absence = settings.chaos_seed ? chaos_choose_absence(thread) : 0;
	if (absence) {
		release(thread, FREE);
		SYS(pselect6, 0, NULL, NULL, NULL, (&(struct timespec){0, absence}), NULL);
	} else if (SHARED_LOAD(turn.waiters)) {
		release(thread, OFFERED);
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
