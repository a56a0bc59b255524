#include "engine/state/turn.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/uio.h>

#include "engine/bell.h"
#include "engine/runtime/settings.h"
#include "engine/state/chaos.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"

#define SLICE_NANOSECONDS 4000000
#define NAP_NANOSECONDS 150000
#define NAPS_MAX 150

enum {
	FREE,
	TAKEN,
	OFFERED, /* to anyone but the last holder */
};

static struct {
	uint32_t word;
	uint32_t waiters;
	uint32_t holder_pid;
	uint64_t number;
	uint64_t wanted_since; /* as far as the holder has noticed */
} turn;

static bool is_last_holder(const struct thread *thread)
{
	return thread->turn_number && thread->turn_number == SHARED_LOAD(turn.number);
}

/* Another process that shares this memory may be killed in its turn. A zombie has none to read. */
static bool holder_is_dead(const struct thread *thread)
{
	char byte;
	struct iovec place = {&byte, 1};
	uint32_t pid = SHARED_LOAD(turn.holder_pid);
	return pid != thread->pid &&
	       SYS(process_vm_readv, pid, &place, 1, &place, 1, 0) == -ESRCH &&
	       __sync_bool_compare_and_swap(&turn.holder_pid, pid, thread->pid);
}

/* Returns false if it had to be taken from the dead. */
static bool wait_for_turn(struct thread *thread)
{
	bool is_given = true;
	uint64_t mask = thread_begin_timed_wait(thread);
	__atomic_add_fetch(&turn.waiters, 1, __ATOMIC_SEQ_CST);
	while (SHARED_LOAD(state_is_on)) {
		uint32_t seen = SHARED_LOAD(turn.word);
		if (seen != TAKEN && (seen != OFFERED || !is_last_holder(thread))) {
			if (__sync_bool_compare_and_swap(&turn.word, seen, TAKEN))
				break;
			continue;
		}
		struct timespec patience = {0, seen == TAKEN ? 500000000 : 10000000};
		is_given =
			SYS(futex, &turn.word, FUTEX_WAIT_PRIVATE, seen, &patience) != -ETIMEDOUT ||
			SHARED_LOAD(turn.word) != TAKEN || !holder_is_dead(thread);
		if (!is_given)
			break;
	}
	__atomic_sub_fetch(&turn.waiters, 1, __ATOMIC_SEQ_CST);
	thread_end_timed_wait(thread, mask);
	return is_given;
}

void turn_take(struct thread *thread)
{
	if (thread->has_turn)
		return;
	bool is_given = !state_is_on || __sync_bool_compare_and_swap(&turn.word, FREE, TAKEN) ||
			wait_for_turn(thread);
	if (!state_is_on) {
		state_log_missed_turn(thread);
		return;
	}
	thread->has_turn = true;
	SHARED_PUBLISH(turn.holder_pid, thread->pid);
	if (is_last_holder(thread))
		return;
	thread->turn_number = turn.number + 1;
	SHARED_STORE(turn.number, thread->turn_number);
	turn.wanted_since = 0;
	STATE_LOG(thread, STATE_TURN, thread->turn_number);
	state_log_departure(thread);
	if (!is_given)
		state_end(thread, "a process that shares this memory was killed");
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

static bool is_any_about_to_start(void)
{
	bool found = false;
	space_lock();
	for (const struct thread *thread = thread_list(); thread; thread = thread->next)
		found |= thread->in_use && !thread->turn_number;
	space_unlock();
	return found;
}

static void stay_away(struct thread *thread)
{
	release(thread, FREE);
	for (unsigned naps = 0, idle = 0; naps < NAPS_MAX && idle < 2 * thread->patience; naps++) {
		uint64_t number = SHARED_LOAD(turn.number);
		SYS(pselect6, 0, NULL, NULL, NULL, (&(struct timespec){0, NAP_NANOSECONDS}), NULL);
		bool is_idle = SHARED_LOAD(turn.word) == FREE && !SHARED_LOAD(turn.waiters) &&
			       SHARED_LOAD(turn.number) == number && !is_any_about_to_start();
		idle = is_idle ? idle + 1 : 0;
	}
}

void turn_pass_if_over(struct thread *thread)
{
	if (!thread->turn_is_over)
		return;
	thread->turn_is_over = false;
	if (!thread->has_turn)
		return;
	uint64_t left_at = settings.chaos_seed ? chaos_begin_absence(thread) : 0;
	if (left_at)
		stay_away(thread);
	else if (SHARED_LOAD(turn.waiters))
		release(thread, OFFERED);
	turn_take(thread);
	if (left_at)
		chaos_end_absence(left_at);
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
	thread->turn_number = 0;
	SHARED_STORE(turn.word, FREE);
	SYS(futex, &turn.word, FUTEX_WAKE_PRIVATE, INT_MAX);
}
