/* Letting a process go on natively.
 *
 * Signal actions belong to the whole process, so its threads must leave together. The first one
 * kicks the others with a marked signal, which gets them out of translated code and out of blocking
 * calls. When the last has stopped, the guest's actions are put back, and all go on.
 *
 * A kick can cut a blocked write short, as any signal can. So when the recorder merely dies, a
 * launched process detaches only if it has one thread; others go on in translated code, logging to
 * nobody. */
#ifndef RUNTIME_DETACH_H
#define RUNTIME_DETACH_H

#include "engine/runtime/thread.h"

bool detach_is_kick(const siginfo_t *info);

/* Asks for attention if the recorder is gone. May be called from the signal handler. */
void detach_notice_recorder(struct thread *thread);

/* For the dispatcher, when the thread has asked for attention. */
void detach_if_due(struct thread *thread);

/* Logs a gap, and goes on natively at the context's pc, as will the rest of the process. */
NORETURN void detach_thread(struct thread *thread, enum trail_gap_reason reason, const char *why);

/* After a call that nothing but a kick can have interrupted. Returns its result. */
long detach_restart_call(struct thread *thread, uint64_t number, const uint64_t *arguments,
			 long result);

/* Around an exec, after which there may be no runtime to take one from the recorder. */
void detach_allow_kicks(struct thread *self, bool allowed);

/* One thread fewer will take part. Needs the lock. */
void detach_count_exit(struct process *process);

#endif
