/* FUTEX_LOCK_PI. The kernel writes the lock's word as the call begins, which would be in another
 * thread's turn. So the thread waits elsewhere, and whoever gets the next turn moves it over. */
#ifndef STATE_INHERITING_LOCKS_H
#define STATE_INHERITING_LOCKS_H

#include "engine/runtime/thread.h"

bool inheriting_lock_is_call(uint64_t number, const uint64_t *arguments);

/* Instead of the call. It may give up the turn. */
long inheriting_lock_take(struct thread *thread, const uint64_t *arguments);

/* At the start of a turn. */
void inheriting_lock_queue_waiter(struct thread *thread);

#endif
