#include "record/tracees.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "record/recording.h"

#define STOP_PATIENCE_NANOSECONDS ((uint64_t)5000000000)
#define NO_CALL ((unsigned long long)-1)
#define CALL_STOP (SIGTRAP | 0x80)
#define VDSO_BYTES (2 * PAGE_BYTES)
#define USER_CODE_64 0x33

/* The kernel's own errors, from include/linux/errno.h. */
enum {
	ERESTARTSYS = 512,
	ERESTARTNOINTR = 513,
	ERESTARTNOHAND = 514,
	ERESTART_RESTARTBLOCK = 516,
};

static bool is_known(const struct tracees *tracees, pid_t tid)
{
	for (size_t i = 0; i < tracees->count; i++) {
		if (tracees->items[i].tid == tid)
			return true;
	}
	return false;
}

static struct trail_error *seize(const struct target *target, struct tracees *tracees, pid_t tid)
{
	if (is_known(tracees, tid))
		return NULL;
	if (!ARRAY_RESERVE(tracees->items, tracees->capacity, tracees->count + 1))
		return error_no_memory();
	if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) < 0) {
		int error = errno;
		char state = task_state(tid);
		return !state || state == 'Z' || state == 'X'
			       ? NULL
			       : target_explain_refusal(target, error);
	}
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	tracees->items[tracees->count++] = (struct tracee){.tid = tid};
	return NULL;
}

static struct trail_error *seize_new(const struct target *target, struct tracees *tracees)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task", target->pid);
	DIR *tasks = opendir(path);
	if (!tasks)
		return target_explain_refusal(target, ESRCH);
	struct trail_error *err = NULL;
	for (const struct dirent *task; !err && (task = readdir(tasks));) {
		if (task->d_name[0] != '.')
			err = seize(target, tracees, (pid_t)strtol(task->d_name, NULL, 10));
	}
	closedir(tasks);
	return err;
}

/* Some calls, such as epoll_wait, fail with EINTR at a mere stop: see signal(7). */
static void prepare_restart(struct tracee *tracee)
{
	struct user_regs_struct *registers = &tracee->registers;
	long long error = (int)registers->orig_rax < 0 ? 0 : -(long long)registers->rax;
	unsigned long long number = registers->orig_rax;
	registers->orig_rax = NO_CALL;
	if (error == ERESTARTSYS)
		tracee->restart = RESTART_IF_HANDLER_ALLOWS;
	else if (error == ERESTARTNOHAND || error == ERESTART_RESTARTBLOCK ||
		 (error == EINTR && number != SYS_close))
		tracee->restart = RESTART_UNLESS_HANDLED;
	else if (error != ERESTARTNOINTR)
		return;
	registers->rax = error == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : number;
	registers->rip -= SYSCALL_BYTES;
}

/* Leaves `tid` 0 if it has gone. A signal that comes first is delivered as usual. */
static struct trail_error *await_stop(struct tracee *tracee, uint64_t deadline)
{
	for (int status; !tracee->is_stopped;) {
		pid_t changed = waitpid(tracee->tid, &status, __WALL | WNOHANG);
		if (changed < 0 || (changed && !WIFSTOPPED(status)) ||
		    (!changed && task_state(tracee->tid) == 'Z')) {
			tracee->tid = 0;
			return NULL;
		}
		if (!changed && monotonic_now() > deadline)
			return error_new(
				TRAIL_ERROR_SYSTEM,
				"thread %d is in a wait that can't be interrupted; try later",
				tracee->tid);
		if (!changed) {
			usleep(50);
		} else if (status >> 16 != PTRACE_EVENT_STOP) {
			ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
			ptrace(PTRACE_CONT, tracee->tid, 0, WSTOPSIG(status));
		} else {
			ptrace(PTRACE_GETREGS, tracee->tid, 0, &tracee->registers);
			ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(uint64_t),
			       &tracee->signal_mask);
			if (WSTOPSIG(status) != SIGTRAP)
				return error_new(TRAIL_ERROR_SYSTEM,
						 "it is stopped; send it SIGCONT first");
			if (tracee->registers.cs != USER_CODE_64)
				return error_new(TRAIL_ERROR_UNSUPPORTED,
						 "only 64-bit programs can be recorded");
			prepare_restart(tracee);
			tracee->is_stopped = true;
		}
	}
	return NULL;
}

static struct trail_error *await_stops(struct tracees *tracees, uint64_t deadline)
{
	struct trail_error *first_error = NULL;
	size_t kept = 0;
	for (size_t i = 0; i < tracees->count; i++) {
		struct trail_error *err = await_stop(&tracees->items[i], deadline);
		if (first_error)
			trail_error_destroy(err);
		else
			first_error = err;
		if (tracees->items[i].tid)
			tracees->items[kept++] = tracees->items[i];
	}
	tracees->count = kept;
	return first_error;
}

struct trail_error *tracees_stop(const struct target *target, struct tracees *out)
{
	uint64_t deadline = monotonic_now() + STOP_PATIENCE_NANOSECONDS;
	*out = (struct tracees){.memory = -1};
	/* Those that still run may be making more. */
	for (bool found_new = true; found_new;) {
		size_t before = out->count;
		struct trail_error *refusal = seize_new(target, out);
		found_new = out->count > before;
		struct trail_error *err = await_stops(out, deadline);
		if (refusal)
			trail_error_destroy(err);
		if (refusal || err)
			return refusal ? refusal : err;
	}
	if (!out->count)
		return target_explain_refusal(target, ESRCH);

	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/mem", out->items[0].tid);
	out->memory = open(path, O_RDWR | O_CLOEXEC);
	return out->memory < 0 ? error_system(errno, "can't open %s", path) : NULL;
}

void tracees_release(struct tracees *tracees)
{
	for (size_t i = 0; i < tracees->count; i++) {
		struct tracee *tracee = &tracees->items[i];
		if (tracee->is_stopped) {
			ptrace(PTRACE_SETREGS, tracee->tid, 0, &tracee->registers);
			ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(uint64_t),
			       &tracee->signal_mask);
		}
		/* One that was killed meanwhile is not its parent's to reap until we have. */
		if (ptrace(PTRACE_DETACH, tracee->tid, 0, 0) < 0)
			waitpid(tracee->tid, NULL, __WALL | WNOHANG);
	}
	if (tracees->owes_stop)
		kill(tracees->items[0].tid, SIGSTOP);
	if (tracees->memory >= 0)
		close(tracees->memory);
	free(tracees->items);
}

static bool start(const struct tracee *tracee, struct user_regs_struct *registers)
{
	uint64_t all = UINT64_MAX;
	registers->eflags = FLAGS_INITIAL;
	return ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(all), &all) == 0 &&
	       ptrace(PTRACE_SETREGS, tracee->tid, 0, registers) == 0;
}

void tracees_leave_vdso(struct tracees *tracees)
{
	uint64_t vdso = task_vdso(tracees->items[0].tid);
	uint64_t all_but_trap = ~((uint64_t)1 << (SIGTRAP - 1));
	for (size_t i = 0; vdso && i < tracees->count; i++) {
		struct tracee *tracee = &tracees->items[i];
		int status;
		while (tracee->registers.rip - vdso < VDSO_BYTES &&
		       ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(uint64_t), &all_but_trap) ==
			       0 &&
		       ptrace(PTRACE_SETREGS, tracee->tid, 0, &tracee->registers) == 0 &&
		       ptrace(PTRACE_SINGLESTEP, tracee->tid, 0, 0) == 0 &&
		       waitpid(tracee->tid, &status, __WALL) > 0 && WIFSTOPPED(status)) {
			tracees->owes_stop |= WSTOPSIG(status) == SIGSTOP;
			ptrace(PTRACE_GETREGS, tracee->tid, 0, &tracee->registers);
			tracee->registers.orig_rax = NO_CALL;
		}
	}
}

/* A dead first thread is reported only after the others have been reaped. */
static bool await_change(const struct tracees *tracees, int *status)
{
	for (pid_t changed; (changed = waitpid(-1, status, __WALL)) > 0;) {
		if (changed == tracees->items[0].tid)
			return WIFSTOPPED(*status);
	}
	return false;
}

/* To the end of its next system call. Only SIGSTOP gets through the mask, and is sent again. */
static bool finish_call(struct tracees *tracees, struct user_regs_struct *registers)
{
	pid_t tid = tracees->items[0].tid;
	for (int edges = 0, status; edges < 2;) {
		if (ptrace(PTRACE_SYSCALL, tid, 0, 0) < 0 || !await_change(tracees, &status))
			return false;
		if (WSTOPSIG(status) == CALL_STOP)
			edges++;
		else if (WSTOPSIG(status) == SIGSTOP)
			tracees->owes_stop = true;
		else if (status >> 16 != PTRACE_EVENT_STOP)
			return false;
	}
	return ptrace(PTRACE_GETREGS, tid, 0, registers) == 0;
}

long tracees_call(struct tracees *tracees, long number, const uint64_t arguments[6])
{
	struct user_regs_struct registers = tracees->items[0].registers;
	registers.rip = tracees->syscall_address;
	registers.rax = (uint64_t)number;
	registers.rdi = arguments[0];
	registers.rsi = arguments[1];
	registers.rdx = arguments[2];
	registers.r10 = arguments[3];
	registers.r8 = arguments[4];
	registers.r9 = arguments[5];
	return start(&tracees->items[0], &registers) && finish_call(tracees, &registers)
		       ? (long)registers.rax
		       : -ESRCH;
}

bool tracees_run(struct tracees *tracees, uint64_t entry, uint64_t argument)
{
	struct user_regs_struct registers = tracees->items[0].registers;
	registers.rip = entry;
	registers.rdi = argument;
	for (bool alive = start(&tracees->items[0], &registers); alive;) {
		alive = finish_call(tracees, &registers);
		if (alive && registers.orig_rax == SYS_getpid && registers.rdi == ATTACH_DONE)
			return true;
	}
	return false;
}
