/* Under `--state`, the threads of an address space take turns, so that their order can be logged.
 * A thread gives its turn up for a call that may block, and loses it when another has waited a
 * while. None of this may be called inside the cache, or with the lock. */
#ifndef STATE_TURN_H
#define STATE_TURN_H

#include "engine/runtime/thread.h"

/* The first does nothing if it has it already, and the second if it has not. */
void turn_take(struct thread *thread);
void turn_give_up(struct thread *thread);

/* Asks for attention if its time is up. May be called from anywhere. */
void turn_note_time(struct thread *thread, uint64_t now);

/* For the dispatcher. The thread's state has been logged. */
void turn_pass_if_over(struct thread *thread);

/* In the child of a fork. */
void turn_start_over(struct thread *thread);

/* The state has ended: everyone may run. */
void turn_abolish(struct thread *thread);

#endif
