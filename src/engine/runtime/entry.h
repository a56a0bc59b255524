/* What entry.S provides. */
#ifndef RUNTIME_ENTRY_H
#define RUNTIME_ENTRY_H

#include <backtrail/event.h>
#include <stddef.h>

#define NORETURN __attribute__((noreturn))

/* Where translated code leaves to. These save the guest's state and call dispatch(). */
extern const char exit_to_runtime[];
extern const char exit_with_borrowed[]; /* rax and rcx are in their slots already */
extern const char exit_lookup_miss[];	/* that too, and rax holds the target */

/* Drops the stack and calls dispatch(), with a context that is complete already. */
NORETURN void enter_interrupted(void);

/* Runs the context at `host_pc`, unless it needs attention. A signal that comes between the check
 * and the jump sends it to enter_interrupted(). */
NORETURN void resume_guest(void);
extern const char resume_guest_end[];

/* The guest's own system calls go through here, and only these face its seccomp filter. A signal
 * that comes before the kernel is entered gives CALL_NOT_STARTED. One that makes the kernel start
 * the call again gives CALL_RESTARTED. The kernel returns neither number to programs. */
#define CALL_RESTARTED TRAIL_SYSCALL_RESTARTED
#define CALL_NOT_STARTED (-513)
long gate_call(uint64_t number, const uint64_t arguments[6]);
extern const char gate_check[], gate_returned[], gate_end[];

/* int $0x80 */
long gate_call_32(uint64_t number, const uint64_t arguments[6]);

/* A new thread's stack holds this address, for gate_call() to return to, then its thread. */
extern const char thread_entry[];

/* Clears `*in_use`, then makes an exit call without touching the stack again. */
NORETURN void exit_releasing_stack(uint32_t *in_use, uint64_t number, uint64_t status);

void signal_restorer(void);
NORETURN void return_through_frame(void *ucontext);

/* Sets the signal mask and loads a ucontext's general registers. The stack below it is lost. Once
 * the mask is set, the ucontext lies RETURN_STACK_BYTES above the stack pointer. */
NORETURN void return_to_registers(const void *ucontext, const uint64_t *mask);
extern const char return_unmasked[], return_unmasked_end[];
#define RETURN_STACK_BYTES 40

/* These return 0, or -EFAULT after a fault. With no `features` the last two use fxsave's layout. */
long guarded_copy(void *to, const void *from, size_t size);
long guarded_save_vectors(void *area, uint64_t features);
long guarded_load_vectors(const void *area, uint64_t features);
extern const char guarded_failed[];

/* From the linker. */
extern const char runtime_text_end[] __asm__("etext");
extern const char runtime_end[] __asm__("end");

#endif
