/* The runtime's side of live debugging: see engine/debug_protocol.h. Unless `thread->debug.is_on`,
 * only the first two are called. */
#ifndef RUNTIME_DEBUG_H
#define RUNTIME_DEBUG_H

#include "engine/debug_protocol.h"
#include "engine/runtime/cache.h"

extern struct debug_area *debug_area;

/* debug.c */

/* Once the thread has its channel. A debugged program stops before its first instruction. */
void debug_begin_program(struct thread *thread);
void debug_begin_thread(struct thread *thread);

/* For the dispatcher, outside the cache. Asks for attention if the thread must stop.
 * `has_branched` says that it has just run a block to its end. */
void debug_check(struct thread *thread, bool has_branched);

/* Just before signals are delivered, with the others blocked and the thread's state logged. Parks
 * for as long as there is a reason to, and leaves only the signals that the debugger lets through.
 */
void debug_attend(struct thread *thread);

/* debug_step.c */

/* A block of just the next instruction. Returns inside the cache, or NULL after a fault. */
const struct block *debug_step_block(struct thread *thread);

/* Code may have changed, or what it is translated for. */
void debug_forget_steps(void);

/* debug_orders.c */

/* The thread is parked, and has no turn before or after. */
int64_t debug_carry_out(struct thread *thread, struct debug_order order);

#endif
