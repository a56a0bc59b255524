/* Holding every thread of a process still with ptrace, and having one of them run things. */
#ifndef RECORD_TRACEES_H
#define RECORD_TRACEES_H

#include <sys/user.h>

#include "record/target.h"

struct tracee {
	pid_t tid;
	bool is_stopped;
	/* As it will go on. A call that the stop interrupted is set up to start again. */
	struct user_regs_struct registers;
	uint64_t signal_mask;
	enum restart restart;
};

struct tracees {
	struct tracee *items; /* the first is the one that runs things */
	size_t count;
	size_t capacity;
	bool owes_stop;		  /* a SIGSTOP came meanwhile */
	int memory;		  /* /proc/TID/mem */
	uint64_t syscall_address; /* of some such instruction; the caller sets it */
};

/* Release them after a failure too. */
struct trail_error *tracees_stop(const struct target *target, struct tracees *out);

/* Lets each go on with its `registers` and `signal_mask`. */
void tracees_release(struct tracees *tracees);

/* Steps on each thread that is inside the vDSO, whose loads could not be replayed. */
void tracees_leave_vdso(struct tracees *tracees);

/* Returns the call's result, or -ESRCH if the thread has died. */
long tracees_call(struct tracees *tracees, long number, const uint64_t arguments[6]);

/* Runs from `entry` until it calls getpid with ATTACH_DONE. Returns false if it never does. */
bool tracees_run(struct tracees *tracees, uint64_t entry, uint64_t argument);

#endif
