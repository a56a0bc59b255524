#include "engine/state/inheriting_locks.h"

#include <errno.h>
#include <linux/futex.h>

#include "engine/bell.h"
#include "engine/runtime/clock.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/state/turn.h"
#include "engine/sys.h"

#define FUTEX_LOCK_PI_2 13
#define PATIENCE_NANOSECONDS 10000000000

static struct {
	uint64_t lock; /* 0 if there is none */
	uint64_t privacy;
	uint32_t *lobby; /* where it waits; NULL once its call has returned */
} waiter;

static uint32_t command_of(const uint64_t *arguments)
{
	return (uint32_t)arguments[1] & (uint32_t)FUTEX_CMD_MASK;
}

/* What becomes of a word in shared memory is logged as it is read. */
bool inheriting_lock_is_call(uint64_t number, const uint64_t *arguments)
{
	return number == SYS_futex &&
	       (command_of(arguments) == FUTEX_LOCK_PI ||
		command_of(arguments) == FUTEX_LOCK_PI_2) &&
	       !ranges_find(&shared_ranges, arguments[0], arguments[0] + 1);
}

long inheriting_lock_take(struct thread *thread, const uint64_t *arguments)
{
	uint64_t privacy = arguments[1] & FUTEX_PRIVATE_FLAG;
	long result =
		gate_call(SYS_futex, (const uint64_t[6]){arguments[0], FUTEX_TRYLOCK_PI | privacy});
	if (result != -EAGAIN)
		return result;

	uint32_t lobby = 0;
	uint64_t clock = command_of(arguments) == FUTEX_LOCK_PI
				 ? FUTEX_CLOCK_REALTIME
				 : arguments[1] & FUTEX_CLOCK_REALTIME;
	waiter.lock = arguments[0];
	waiter.privacy = privacy;
	SHARED_STORE(waiter.lobby, &lobby);
	turn_give_up(thread);
	result = gate_call(SYS_futex, (const uint64_t[6]){(uint64_t)&lobby,
							  FUTEX_WAIT_REQUEUE_PI | privacy | clock,
							  0, arguments[3], arguments[0]});
	__sync_bool_compare_and_swap(&waiter.lobby, &lobby, NULL);
	/* After the move, a signal gives EAGAIN. FUTEX_LOCK_PI always starts again. */
	return result == -EAGAIN || result == CALL_NOT_STARTED ? CALL_RESTARTED : result;
}

void inheriting_lock_queue_waiter(struct thread *thread)
{
	if (!waiter.lock)
		return;
	uint64_t deadline = clock_now() + PATIENCE_NANOSECONDS;
	for (uint32_t *lobby; (lobby = SHARED_LOAD(waiter.lobby)) && clock_now() < deadline;) {
		long moved = SYS(futex, lobby, FUTEX_CMP_REQUEUE_PI | waiter.privacy, 1, 1,
				 waiter.lock, 0);
		if (moved != 0 && moved != -EAGAIN)
			break;
		SYS(sched_yield);
	}
	state_log_memory(thread, waiter.lock, sizeof(uint32_t), STATE_BY_KERNEL);
	waiter.lock = 0;
}
