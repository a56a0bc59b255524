/* The guest's system calls. Most go straight to the kernel; a table names the others. */
#ifndef RUNTIME_SYSCALLS_H
#define RUNTIME_SYSCALLS_H

#include "engine/runtime/thread.h"

/* Carries out the instruction at the context's pc, unless a signal comes first. `run` is its word
 * for the log. */
void syscall_perform(struct thread *thread, uint32_t run, uint64_t next_pc);
void syscall_perform_32(struct thread *thread, uint32_t run, uint64_t next_pc);

/* A handler finds the context as the call will leave it, and may change `arguments`. It returns the
 * result, or CALL_NOT_STARTED if it has done and logged nothing. */
typedef long call_handler(struct thread *thread, uint64_t number, uint64_t *arguments);

/* memory_calls.c */
call_handler call_mmap, call_munmap, call_mprotect, call_mremap, call_madvise, call_shmat,
	call_shmdt, call_brk, call_personality;

/* clone.c */
call_handler call_clone, call_exit;
NORETURN void thread_begin(struct thread *thread);

/* exec.c */
call_handler call_exec;

/* seccomp.c */
long seccomp_set_strict(struct thread *thread);
bool seccomp_strict_allows(uint64_t number);

/* For a call whose third argument is a filter. */
call_handler call_with_filter;

#endif
