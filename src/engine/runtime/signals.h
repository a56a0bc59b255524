/* Signals.
 *
 * The kernel delivers to the runtime's handler, on the runtime's stack, every signal that the guest
 * handles or would die of. The handler only notes it and asks for attention. If the thread was in
 * translated code, it sets the trap flag and steps to the next op, where the guest's state is
 * exact. The dispatcher then builds the frame that the kernel would have built, on the guest's
 * stack.
 *
 * The real mask is the guest's, less the fault signals: the log's guard page needs SIGSEGV, and a
 * crash must be seen even if the guest has them blocked. While a caught signal waits, all others
 * are really blocked, so the kernel goes on queueing them. */
#ifndef RUNTIME_SIGNALS_H
#define RUNTIME_SIGNALS_H

#include "engine/runtime/thread.h"

#define SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))
#define FAULT_SIGNALS \
	(SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGSEGV))
#define UNBLOCKABLE_SIGNALS (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
#define ALL_SIGNALS (~(uint64_t)0)

#define HANDLER_DEFAULT 0
#define HANDLER_IGNORE 1
#define ACTION_HAS_RESTORER 0x04000000u
#define USER_CODE_SEGMENT 0x33
#define USER_STACK_SEGMENT 0x2b

/* signal_catch.c */

void signal_catch(int number, siginfo_t *info, void *ucontext);

/* For a fault that the runtime found, at the context's pc. */
void signal_raise_fault(struct thread *thread, int number, int code, uint64_t address);

/* signal_actions.c */

/* Reads the real actions as the guest's, and installs the handler. `ignored` are ignored too. */
void signal_take_over(struct process *process, uint64_t ignored);

/* Makes the guest's actions the real ones. */
void signal_hand_back(const struct process *process);

/* Makes the real action fit the guest's. Needs the lock. */
void signal_install(const struct process *process, int number);
long signal_set_real_action(int number, const struct action *action);

/* The fault signals that the guest ignores, which the kernel does not know. */
uint64_t signal_ignored_faults(const struct process *process);
bool signal_is_fatal_by_default(int number);

void signal_set_real_mask(uint64_t mask);

/* Makes the real mask fit the guest's, when no caught signal waits. */
void signal_apply_mask(struct thread *thread);

/* Sets both, as the guest's call would. A signal that was caught first gives CALL_NOT_STARTED. */
long signal_change_mask(struct thread *thread, uint64_t mask);

/* Really blocks everything, faults too, unless a signal has been caught already. */
bool signal_block_unless_caught(void);

long call_sigaction(struct thread *thread, uint64_t number, uint64_t *arguments);
long call_sigprocmask(struct thread *thread, uint64_t number, uint64_t *arguments);
long call_sigpending(struct thread *thread, uint64_t number, uint64_t *arguments);

/* Any call that takes a set of signals to wait for, or a mask to wait under. */
long call_with_signal_set(struct thread *thread, uint64_t number, uint64_t *arguments);

/* signal_deliver.c */

/* The guest's, or that of the wait that a signal has just ended. */
uint64_t signal_mask_in_force(const struct signal_state *signals);

/* For when a fault has been dealt with. Returns false if something else needs attention. */
bool signal_withdraw_attention(struct thread *thread);

/* Clears attention, and sends the guest into its handlers. A fatal signal does not return. */
void signal_deliver(struct thread *thread);

/* With every signal blocked. If one is pending that would have ended the call that we interrupted,
 * ends it now. */
void signal_cut_call_short(struct thread *thread);

/* These give signals back to the kernel, whose real mask must be blocking them. */
void signal_requeue(const struct thread *thread, const siginfo_t *info);
void signal_requeue_caught(struct thread *thread);

/* signal_frame.c */

/* The kernel's own frames tell the size and contents of the vector state. */
void signal_frame_learn(const void *ucontext);

/* Makes sure that it has, by a fault made on purpose if need be. */
void signal_frame_prepare(void);

/* Pushes a frame and points the context at the handler. False if the stack can't take it. */
bool signal_frame_push(struct thread *thread, const struct fault *cause,
		       const struct action *action);

/* Leaves the runtime for good, with the guest's registers, mask and signal stack. `last`, if any,
 * is pending as it does. */
NORETURN void signal_frame_go_native(struct thread *thread, const siginfo_t *last);

/* Like sigreturn, which would also make the kernel forget how much of an interrupted sleep is left.
 */
NORETURN void signal_frame_return_quietly(const void *ucontext);

void signal_context_capture(const void *ucontext, struct context *context);

long call_sigreturn(struct thread *thread, uint64_t number, uint64_t *arguments);
long call_sigaltstack(struct thread *thread, uint64_t number, uint64_t *arguments);

#endif
