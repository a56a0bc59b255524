#include "qemu/plugin/system/threads.h"

#include <stdlib.h>

#include "base/array.h"
#include "qemu/plugin/system/arch.h"
#include "qemu/plugin/system/panic.h"
#include "qemu/plugin/system/task_layout.h"
#include "trail/lock.h"

#define PIDS_MAX (1u << 22) /* Linux's PID_MAX_LIMIT */
#define SHELF_THREADS 1024u
#define RESTORER_BYTES 12 /* up to the end of its call of sigreturn */
#define SIGNAL_MAX 64
#define PATH_TEXT_BYTES 256

static struct {
	pthread_mutex_t lock;
	struct task_layout layout;
	const struct cpu *boot_cpu;
	uint64_t studied[64];
	size_t studied_count;
	struct thread **shelves[PIDS_MAX / SHELF_THREADS]; /* by tid */
} tasks = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void study_task(struct cpu *cpu, uint64_t pointer)
{
	HOLD_LOCK(&tasks.lock);
	for (size_t i = 0; i < tasks.studied_count; i++) {
		if (tasks.studied[i] == pointer)
			return;
	}
	if (tasks.studied_count == ARRAY_LENGTH(tasks.studied) ||
	    (tasks.boot_cpu && tasks.boot_cpu != cpu))
		return;
	tasks.studied[tasks.studied_count++] = pointer;

	uint8_t bytes[TASK_BYTES];
	task_layout_learn(&tasks.layout, bytes,
			  cpu_read_mapped(cpu, pointer, bytes, sizeof(bytes)));
	if (tasks.layout.tasks && !tasks.boot_cpu) {
		tasks.boot_cpu = cpu;
		panic_expect(cpu, pointer);
	}
	if (tasks.layout.is_known)
		SHARED_STORE(machine.settings->tasks, VM_TASKS_FOUND);
}

static struct thread **place_of(uint32_t tid)
{
	struct thread ***shelf = &tasks.shelves[tid / SHELF_THREADS];
	if (!*shelf)
		*shelf = calloc(SHELF_THREADS, sizeof(struct thread *));
	return *shelf ? &(*shelf)[tid % SHELF_THREADS] : NULL;
}

static struct thread *find_thread(uint64_t task, uint32_t pid, uint32_t tid, const char *name)
{
	HOLD_LOCK(&tasks.lock);
	struct thread **place = place_of(tid);
	struct thread **leader = place_of(pid);
	if (place && !*place)
		*place = calloc(1, sizeof(struct thread));
	if (!place || !leader || !*place) {
		blocks_fail("QEMU is out of memory");
		return NULL;
	}
	struct thread *thread = *place;
	if (thread->task != task || thread->pid != pid) {
		*thread = (struct thread){.task = task, .pid = pid, .tid = tid, .leader = *leader};
		memcpy(thread->name, name, sizeof(thread->name));
		memcpy(thread->program, name, sizeof(thread->program));
	}
	return thread;
}

static bool is_exec(const struct linux_calls *calls, uint32_t call)
{
	return call == calls->execve || call == calls->execveat;
}

/* A process that renames itself stays in its scope. One that becomes another program does not. */
static void rename_thread(const struct cpu *cpu, struct thread *thread, const char *name)
{
	bool by_exec =
		thread->departure == DEPARTURE_UNSEEN ||
		(thread->departure == DEPARTURE_CALL && is_exec(cpu->arch->calls, thread->call));
	memcpy(thread->name, name, sizeof(thread->name));
	thread->is_listed = false;
	if (by_exec && thread->pid == thread->tid) {
		memcpy(thread->program, name, sizeof(thread->program));
		thread->has_new_program = true;
	}
}

/* NULL if that is no task. */
static struct thread *identify(struct cpu *cpu, uint64_t task)
{
	uint32_t ids[2]; /* the kernel's pid and tgid */
	char name[VM_TASK_NAME_BYTES];
	if (!cpu_read_numbers(cpu, task + tasks.layout.pid_offset, ids, sizeof(ids),
			      sizeof(*ids)) ||
	    !cpu_read_memory(cpu, task + tasks.layout.name_offset, name, sizeof(name)) ||
	    ids[0] >= PIDS_MAX || ids[1] >= PIDS_MAX || !ids[0] != !ids[1])
		return NULL;
	size_t length = strnlen(name, sizeof(name) - 1);
	memset(name + length, 0, sizeof(name) - length);

	struct thread *thread = ids[0] ? cpu->next_thread : &cpu->own_thread;
	if (ids[0] && (thread->task != task || thread->tid != ids[0]))
		thread = find_thread(task, ids[1], ids[0], name);
	if (thread && memcmp(thread->name, name, sizeof(name)) != 0)
		rename_thread(cpu, thread, name);
	return thread;
}

void threads_note_task(struct cpu *cpu, uint64_t pointer)
{
	bool has_changed = pointer != cpu->task;
	cpu->task = pointer;
	if (!pointer)
		return;
	if (SHARED_LOAD(machine.settings->tasks) != VM_TASKS_FOUND) {
		if (has_changed)
			study_task(cpu, pointer);
		if (SHARED_LOAD(machine.settings->tasks) != VM_TASKS_FOUND)
			return;
	}
	struct thread *thread = identify(cpu, pointer);
	cpu->next_thread = thread ? thread : &cpu->own_thread;
	if (cpu->next_thread != cpu->thread || !cpu->thread->is_listed ||
	    thread_is_in_scope(cpu->thread, &cpu->scope) != cpu->thread_matches)
		cpu_want_next_block(cpu);
}

bool thread_is_in_scope(const struct thread *thread, const struct vm_scope *scope)
{
	if (!vm_scope_needs_tasks(scope) || !thread->pid)
		return false;
	if (scope->pid)
		return thread->pid == scope->pid;
	const struct thread *leader = thread->leader;
	return leader && leader->pid == thread->pid &&
	       (!strncmp(leader->name, scope->name, sizeof(scope->name)) ||
		!strncmp(leader->program, scope->name, sizeof(scope->name)));
}

static void log_call(struct cpu *cpu, bool kernel_follows)
{
	const struct linux_calls *calls = cpu->arch->calls;
	struct thread *thread = cpu->thread;
	char path[PATH_TEXT_BYTES] = "";
	thread->call = (uint32_t)cpu_read(cpu, calls->number_register);
	struct trail_event event = {.kind = TRAIL_EVENT_SYSCALL,
				    .text = path,
				    .syscall = {.isa = calls->isa, .number = thread->call}};
	for (unsigned i = 0; i < ARRAY_LENGTH(event.syscall.arguments); i++)
		event.syscall.arguments[i] = cpu_read(cpu, REGISTER_ARGUMENT + i);
	if (thread->call == calls->execve)
		cpu_read_mapped(cpu, event.syscall.arguments[0], path, sizeof(path) - 1);
	log_event(cpu->log, &event);

	/* Otherwise the thread has instructions still to come. */
	if (!kernel_follows && (thread->call == calls->exit || thread->call == calls->exit_group))
		log_event(cpu->log, &(struct trail_event){
					    .kind = TRAIL_EVENT_EXIT,
					    .exit = {.process = thread->call == calls->exit_group,
						     .code = event.syscall.arguments[0] & 0xff}});
}

void thread_leave_user_code(struct cpu *cpu, const struct exception *exception, bool kernel_follows)
{
	struct thread *thread = cpu->thread;
	if (!thread->tid)
		return;
	thread->resume_address = exception->pc;
	thread->departure = exception->type == TRAIL_EXCEPTION_CALL    ? DEPARTURE_CALL
			    : exception->type == TRAIL_EXCEPTION_FAULT ? DEPARTURE_FAULT
								       : DEPARTURE_INTERRUPT;
	if (thread->departure == DEPARTURE_CALL)
		log_call(cpu, kernel_follows);
}

static void log_result(struct cpu *cpu, int64_t result)
{
	log_event(cpu->log, &(struct trail_event){.kind = TRAIL_EVENT_SYSCALL_RESULT,
						  .syscall = {.isa = cpu->arch->calls->isa,
							      .number = cpu->thread->call,
							      .result = result}});
}

/* A signal that was pending starts its handler straight from the last one's return. Then the link
 * register leads back to the code that has just made that call. */
static bool finish_sigreturn(struct cpu *cpu, uint64_t address)
{
	struct thread *thread = cpu->thread;
	uint64_t link = cpu_read(cpu, cpu->arch->calls->link_register);
	bool has_next = thread->signalled_at && address != thread->signalled_at &&
			thread->resume_address - link <= RESTORER_BYTES;
	thread->resume_address = has_next ? thread->signalled_at : address;
	log_event(cpu->log, &(struct trail_event){.kind = TRAIL_EVENT_SIGNAL_RETURN,
						  .signal.pc = thread->resume_address});
	return !has_next;
}

/* Returns false if the call does not explain why the thread goes on at `address`. */
static bool finish_call(struct cpu *cpu, uint64_t address)
{
	const struct linux_calls *calls = cpu->arch->calls;
	struct thread *thread = cpu->thread;
	uint64_t result = cpu_read(cpu, REGISTER_ARGUMENT);
	uint64_t back = thread->resume_address - address;
	if (thread->call == calls->sigreturn || thread->call == calls->rt_sigreturn)
		return finish_sigreturn(cpu, address);
	if (back == 0)
		log_result(cpu, cpu->arch->address_mask == UINT32_MAX ? (int32_t)result
								      : (int64_t)result);
	else if (back <= sizeof(uint32_t))
		log_result(cpu, TRAIL_SYSCALL_RESTARTED);
	else if (is_exec(calls, thread->call) && result == 0)
		thread->has_new_program = true;
	else
		return false;
	return true;
}

/* A handler gets the signal's number as its first argument. */
static void log_signal(struct cpu *cpu, uint64_t handler)
{
	uint64_t number = cpu_read(cpu, REGISTER_ARGUMENT);
	cpu->thread->signalled_at = cpu->thread->resume_address;
	if (number >= 1 && number <= SIGNAL_MAX)
		log_event(cpu->log,
			  &(struct trail_event){.kind = TRAIL_EVENT_SIGNAL,
						.signal = {.number = (int32_t)number,
							   .pc = cpu->thread->resume_address,
							   .handler = handler}});
}

void thread_resume_user_code(struct cpu *cpu, uint64_t address)
{
	struct thread *thread = cpu->thread;
	if (!thread->tid)
		return;
	bool is_explained = thread->has_new_program || thread->departure == DEPARTURE_UNSEEN;
	uint64_t ahead = address - thread->resume_address;
	if (!is_explained && thread->departure == DEPARTURE_CALL)
		is_explained = finish_call(cpu, address);
	else if (!is_explained) /* the kernel emulates some instructions that fault */
		is_explained =
			ahead <= (thread->departure == DEPARTURE_FAULT ? sizeof(uint32_t) : 0);
	if (!is_explained)
		log_signal(cpu, address);
	if (thread->has_new_program)
		log_event(cpu->log,
			  &(struct trail_event){.kind = TRAIL_EVENT_EXEC, .text = thread->name});
	thread->has_new_program = false;
	thread->departure = DEPARTURE_UNSEEN;
}
