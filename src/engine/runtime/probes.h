/* Places where the runtime looks in on the program, for the user's triggers. Each starts a block.
 */
#ifndef RUNTIME_PROBES_H
#define RUNTIME_PROBES_H

#include "engine/runtime/block_source.h"

/* These need the lock. */
void probes_start(void);
void probes_add_module(uint32_t module, const struct channel *answer);
void probes_shape_block(struct guest_code *code);

/* For EXIT_PROBE. Leaves the cache. */
void probes_visit(struct thread *thread);

/* The same for a debugger's points: false if the thread was here already, and has not run since. */
bool probes_is_first_visit(struct thread *thread);

/* When the thread has been stopped at its pc, before anything is logged. */
void probes_note_interruption(struct thread *thread);

/* When the thread leaves that context for a signal's handler, and when it returns to it. */
void probes_note_handler(struct thread *thread, const struct context *context, bool is_away);

/* After a signal has been logged. */
void probes_note_signal(struct thread *thread, int number);

/* Carries out the no-op of backtrail/control.h. */
void probes_control(struct thread *thread);

#endif
