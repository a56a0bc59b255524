/* The runtime's state for each thread, and the lock for what an address space shares. */
#ifndef RUNTIME_THREAD_H
#define RUNTIME_THREAD_H

#include <signal.h>

#include "agent/collect.h"
#include "engine/attachment.h"
#include "engine/bell.h"
#include "engine/runtime/entry.h"

#define SIGNAL_COUNT 64
#define FAULT_SIGNAL_COUNT 5

/* The kernel's layout, which is not libc's. */
struct action {
	uint64_t handler;
	uint64_t flags;
	uint64_t restorer;
	uint64_t mask;
};

/* Threads that share signal actions. */
struct process {
	struct action actions[SIGNAL_COUNT + 1]; /* the guest's, by number */
	uint32_t threads;
	uint32_t detaching;
	uint32_t parked;
	uint32_t released;
};

struct fault {
	siginfo_t info; /* si_signo is 0 when there is none */
	uint64_t trap_number;
	uint64_t error_code;
	uint64_t address;
};

struct signal_state {
	uint64_t mask; /* the guest's */
	uint64_t wait_mask;
	bool wait_mask_applies; /* a call like sigsuspend was interrupted */
	stack_t alternate;	/* the guest's */
	struct fault fault;
	/* Asynchronous signals that wait for delivery: a place for each fault signal, since those
	 * are never really blocked, and one for the rest, which are blocked once it is taken. */
	siginfo_t caught[FAULT_SIGNAL_COUNT + 1];
	bool own_trap_flag;  /* we set it, to step to an op */
	bool held_trap_flag; /* the guest's, cleared so that the runtime can run */
	bool op_passed;	     /* under the guest's trap flag */
	bool kicked;
	uint8_t restart; /* an enum restart, for the call at the pc */
};

/* A probe is passed before its instruction starts. If a signal gets in between, it comes again. */
struct probe_visit {
	uint64_t pc;
	uint64_t stack_pointer;
	bool is_away; /* in a handler, which may never return */
};

struct probe_state {
	struct probe_visit latest;
	const uint32_t *cursor; /* just after that */
	struct probe_visit interrupted[4];
	uint32_t interruptions;
	uint32_t resolved_triggers; /* wait for the function that an ifunc's resolver returns */
	uint64_t resolver_stack_pointer;
};

struct debug_state {
	bool is_on;
	bool is_stepping;
	bool passes_breakpoint; /* at `step_pc`, once */
	bool has_marked_change; /* at this stop */
	uint64_t step_pc;	/* the instruction that is to run next */
	uint64_t range_start;
	uint64_t range_end;
	uint64_t sent_signals;	 /* by the debugger, so it need not hear of them */
	uint64_t interrupted_pc; /* just after a call that a signal has ended, or 0 */
	uint64_t interrupted_call;
	uint64_t unreported_call; /* whose return must wait for another stop, or 0 */
	uint64_t announced_call;  /* the address of one that was reported, until it returns */
	uint64_t access_pc;	  /* of the instruction that is to run next, if it is watched */
	uint64_t access_count;	  /* rcx before it */
	uint64_t access_reach;	  /* how often it must repeat to touch the range */
	struct debug_stop access;
	uint32_t experiment_round;
	struct agent_stepping stepping;
	struct debug_stop stop; /* that is yet to be reported */
};

struct thread {
	struct context context; /* first: %gs points here */
	struct channel *channel;
	uint32_t *log_end;
	uint32_t *last_record;
	uint32_t block_base;
	uint32_t in_cache;
	uint32_t in_use;
	uint32_t pid;
	uint32_t tid;
	bool parent_releases; /* it came from vfork */
	bool strict_seccomp;
	bool clears_handlers;
	struct process *process;
	struct thread *next;
	struct residue_area area;
	/* Made for an exec. After vfork they are left in the parent's memory, for it to free. */
	struct channel *successor;
	void *exec_arguments;
	size_t exec_arguments_size;
	char name[TASK_NAME_BYTES + 1];
	struct probe_state probes;
	bool has_state; /* its log has a part in one that it has not closed */
	bool has_turn;
	bool turn_is_over;
	uint32_t patience;    /* under `--chaos`: when all are away, the least patient returns */
	uint64_t turn_number; /* the latest that it had */
	uint64_t cleared_tid; /* the address that the kernel clears at its exit */
	struct signal_state signals;
	struct process own_process;
	struct debug_state debug;
};

static inline struct thread *thread_current(void)
{
	struct thread *thread;
	__asm__ volatile("mov %%gs:%c1, %0" : "=r"(thread) : "i"(CONTEXT_SELF));
	return thread;
}

/* Guards the code cache, the regions, signal actions and the list of threads. Signal handlers never
 * take it. */
void space_lock(void);
void space_unlock(void);

/* Every thread there has been, in use or not. Needs the lock. */
struct thread *thread_list(void);

/* Zeroed but for its stacks. NULL if memory is short. Needs the lock. */
struct thread *thread_allocate(void);

/* Makes it the calling thread's: %gs and the signal stack. Signals must be blocked. */
void thread_adopt(struct thread *thread);

/* Whether it is about to go on with an interrupted wait, whose end only the kernel knows. */
bool thread_may_restart(const struct thread *thread);

/* A signal that interrupts a timed wait of ours makes the kernel forget the guest's, if that is yet
 * to be restarted. So these go around ours, and then hold signals back. */
uint64_t thread_begin_timed_wait(const struct thread *thread);
void thread_end_timed_wait(const struct thread *thread, uint64_t mask);
void thread_wait_for_bell(const struct thread *thread, struct bell *bell, uint32_t seen,
			  long microseconds);

bool thread_has_space_to_itself(const struct process *process);

/* Anonymous memory for the runtime: anywhere, or from the given address on. Gives -errno. */
long runtime_map(uint64_t size, int protection);
void runtime_map_from(uint64_t address);

/* In the child of a fork, which holds the lock. */
void thread_forget_others(struct thread *survivor);

/* Lists memory that outlives a detach. `area` is part of it, or static. */
void residue_add(struct residue_area *area, uint64_t start, uint64_t size);
void residue_mark_left(void);

/* Prints "backtrail: WHAT: DETAIL" and exits with 125. */
NORETURN void runtime_fail(const char *what, const char *detail);

#endif
