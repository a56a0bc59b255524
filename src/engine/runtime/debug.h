/* The runtime's side of live debugging: see engine/debug_protocol.h. A child of vfork has
 * the `debug_area`, and the breakpoints in its code, but is not debugged. */
#ifndef RUNTIME_DEBUG_H
#define RUNTIME_DEBUG_H

#include "engine/debug_protocol.h"
#include "engine/runtime/cache.h"

extern struct debug_area *debug_area;

/* debug.c */

/* For the first thread. Returns false if there is a debugger, and it can't be reached. */
bool debug_meet_debugger(struct thread *thread);

/* Once the thread has its channel. A debugged program stops before its first instruction. */
void debug_begin_program(struct thread *thread);
void debug_begin_thread(struct thread *thread, bool is_fork);

/* Before a clone. Returns the stop that the parent makes if the child comes to be debugged, without
 * its pid; or one with no reason. */
struct debug_stop debug_expect_child(const struct thread *parent, struct channel *child,
				     uint64_t flags);

/* How a thread came to the dispatcher. */
enum debug_arrival {
	ARRIVAL_OTHER,
	ARRIVAL_BRANCH, /* it ran a block to its end */
	ARRIVAL_PROBE,
	ARRIVAL_ACCESS,	     /* before an instruction that may touch a watched range */
	ARRIVAL_NEAR_ACCESS, /* or that only seemed to */
};

/* For the dispatcher, outside the cache. Asks for attention if the thread must stop, and returns
 * whether the next instruction must run alone. */
bool debug_check(struct thread *thread, enum debug_arrival arrival);

/* Around a system call at the pc. The first returns false if the thread must stop before it. */
bool debug_allow_call(struct thread *thread);
void debug_finish_call(struct thread *thread, uint64_t number, long result);

/* Just before signals are delivered, with the others blocked and the thread's state logged. Parks
 * for as long as there is a reason to, and leaves only the signals that the debugger lets through.
 */
void debug_attend(struct thread *thread);

/* debug_step.c */

/* A block of just the next instruction. Returns inside the cache, or NULL after a fault. */
const struct block *debug_step_block(struct thread *thread);

/* debug_points.c */

/* Takes up the debugger's latest points and experiment, when the thread is released. */
void debug_update_points(struct thread *thread);

/* In a process that the debugger has left. */
void debug_drop_points(void);

/* Whether memory that is shared with the debugger starts there. */
bool debug_shares(uint64_t address);

/* In the child of a fork, or a process that goes on natively. Needs the lock. */
void debug_leave_debugger(void);

/* The thread is about to run the instruction at its pc, and may have been about to before. */
void debug_visit(struct thread *thread, bool may_stop);

/* For EXIT_WATCH, inside the cache: takes the rest of the block back. */
enum debug_arrival debug_leave_at_access(struct thread *thread, const struct exit *exit);

/* Around an instruction that runs alone. The second makes a watchpoint's stop if it did run. */
void debug_foresee_access(struct thread *thread);
void debug_finish_access(struct thread *thread, bool has_branched);

/* The runtime or the kernel has written there. */
void debug_note_write(struct thread *thread, uint64_t address, uint64_t size);

/* debug_state.c: the orders of those names. */

void debug_end_state(struct thread *thread);
long debug_note_mappings(struct debug_order order);
long debug_begin_state(struct thread *thread, uint64_t vdso);
void debug_join_state(struct thread *thread);

/* debug_orders.c */

void debug_get_registers(const struct context *context, struct machine_thread *out);

/* The thread is parked, and has no turn before or after. */
int64_t debug_carry_out(struct thread *thread, struct debug_order order);

#endif
