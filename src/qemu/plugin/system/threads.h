/* The guest's threads: which one a CPU runs, whether it is in the scope, and what Linux did to it
 * between leaving user code and coming back. */
#ifndef QEMU_PLUGIN_SYSTEM_THREADS_H
#define QEMU_PLUGIN_SYSTEM_THREADS_H

#include "agent/collect.h"
#include "qemu/vm_protocol.h"

struct cpu;
struct exception;

/* Why it last left user code. */
enum departure {
	DEPARTURE_UNSEEN,
	DEPARTURE_CALL,
	DEPARTURE_FAULT,
	DEPARTURE_INTERRUPT,
};

/* It belongs to the CPU that runs it, and is never freed. */
struct thread {
	uint64_t task;
	uint32_t pid;
	uint32_t tid;
	char name[VM_TASK_NAME_BYTES];
	char program[VM_TASK_NAME_BYTES]; /* its name at its creation or its latest exec */
	const struct thread *leader;	  /* may be NULL */
	bool is_listed;			  /* under this name, in the trail */
	bool has_new_program;		  /* which has not run yet */

	bool was_recorded;
	uint32_t scope_changes; /* when it last was */
	enum departure departure;
	uint32_t call;
	uint64_t resume_address;
	uint64_t signalled_at; /* where its latest signal struck */

	/* For user and privileged code: a tracepoint's instruction that will be started again. */
	uint64_t retried[2];
	uint32_t experiment_serial;
	struct agent_stepping stepping;
};

/* The kernel is about to write `pointer` to the register that holds its current task. */
void threads_note_task(struct cpu *cpu, uint64_t pointer);

bool thread_is_in_scope(const struct thread *thread, const struct vm_scope *scope);

/* These log a Linux thread's system calls, signals, exec and exit. The first is for an exception
 * from user code that was recorded. */
void thread_leave_user_code(struct cpu *cpu, const struct exception *exception,
			    bool kernel_follows);
void thread_resume_user_code(struct cpu *cpu, uint64_t address);

#endif
