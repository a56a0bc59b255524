/* New threads and processes, and the ends of threads. */
#include <errno.h>
#include <linux/sched.h>
#include <string.h>

#include "engine/bell.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/detach.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/syscalls.h"
#include "engine/state/chaos.h"
#include "engine/state/state.h"
#include "engine/state/turn.h"

/* Any of the four calls, in a form whose stack can be replaced. */
struct clone_call {
	uint64_t number;
	uint64_t *arguments;
	uint64_t flags;
	uint64_t stack; /* the guest's for the child, or 0 to go on with the parent's */
	uint64_t parent_tid;
	uint64_t child_tid;
	uint64_t pidfd;
	struct debug_stop for_debugger;
	union {
		struct clone_args fields;
		uint8_t bytes[256];
	} extended;
};

static long parse(struct clone_call *call)
{
	uint64_t *arguments = call->arguments;
	if (call->number == SYS_vfork) {
		call->number = SYS_clone;
		arguments[0] = CLONE_VM | CLONE_VFORK | SIGCHLD;
		arguments[1] = 0;
	}
	if (call->number == SYS_clone) {
		call->flags = (uint32_t)arguments[0];
		call->stack = arguments[1];
		call->parent_tid = call->pidfd = arguments[2];
		call->child_tid = arguments[3];
	}
	if (call->number != SYS_clone3)
		return 0;

	const struct clone_args *fields = &call->extended.fields;
	if (arguments[1] < CLONE_ARGS_SIZE_VER0)
		return -EINVAL;
	if (arguments[1] > sizeof(call->extended))
		return -E2BIG;
	if (!guest_read(&call->extended, arguments[0], arguments[1]))
		return -EFAULT;
	if (!fields->stack != !fields->stack_size)
		return -EINVAL;
	call->flags = fields->flags;
	call->parent_tid = fields->parent_tid;
	call->child_tid = fields->child_tid;
	call->pidfd = fields->pidfd;
	call->stack = fields->stack + fields->stack_size;
	arguments[0] = (uint64_t)&call->extended;
	return 0;
}

static long call_on_stack(struct clone_call *call, uint64_t top)
{
	call->extended.fields.stack_size = top ? PAGE_BYTES : 0;
	call->extended.fields.stack = top ? top - PAGE_BYTES : 0;
	if (call->number == SYS_clone)
		call->arguments[1] = top;
	return gate_call(call->number, call->arguments);
}

static void own_copy_of_process(struct thread *thread, const struct process *original)
{
	if (original != &thread->own_process)
		thread->own_process = *original;
	thread->process = &thread->own_process;
	thread->process->threads = 1;
	thread->process->detaching = thread->process->parked = 0;
}

static void finish_child_setup(struct thread *thread, struct channel *channel)
{
	if (thread->clears_handlers)
		signal_take_over(thread->process, signal_ignored_faults(thread->process));
	log_start(thread, channel);
}

void thread_begin(struct thread *thread)
{
	space_lock();
	thread_adopt(thread);
	thread->context.attention = thread->process->detaching;
	space_unlock();
	finish_child_setup(thread, thread->channel);
	debug_begin_thread(thread, false);
	state_begin_thread(thread);
	signal_apply_mask(thread);
	enter_interrupted();
}

static struct thread *make_sharing_child(const struct thread *parent, const struct clone_call *call)
{
	struct thread *child = thread_allocate();
	if (!child)
		return NULL;
	struct context *context = &child->context;
	memcpy(context->registers, parent->context.registers, sizeof(context->registers));
	context->registers[RAX] = 0;
	if (call->stack)
		context->registers[RSP] = call->stack;
	context->flags = parent->context.flags;
	context->pc = parent->context.pc;
	context->gs_base = parent->context.gs_base;

	child->cleared_tid = call->flags & CLONE_CHILD_CLEARTID ? call->child_tid : 0;
	child->signals.mask = parent->signals.mask;
	child->parent_releases = (call->flags & (CLONE_VFORK | CLONE_THREAD)) == CLONE_VFORK;
	child->clears_handlers = call->flags & CLONE_CLEAR_SIGHAND;
	if (call->flags & CLONE_VFORK)
		child->signals.alternate = parent->signals.alternate;
	if (call->flags & CLONE_SIGHAND) {
		child->process = parent->process;
		child->process->threads++;
	} else {
		own_copy_of_process(child, parent->process);
	}
	return child;
}

/* Frees what a child that never started, or that has left by exec or exit, had in our memory. */
static void release_child(struct thread *child, enum channel_state state)
{
	space_lock();
	if (child->channel)
		channel_close(child->channel, state);
	if (child->successor)
		channel_close(child->successor, CHANNEL_CLAIMED);
	if (child->exec_arguments)
		SYS(munmap, child->exec_arguments, child->exec_arguments_size);
	if (child->process != &child->own_process)
		detach_count_exit(child->process);
	child->in_use = child->in_cache = 0;
	space_unlock();
}

/* Starts with the lock, and gives it up. */
static long clone_sharing(struct thread *parent, struct clone_call *call, struct channel *channel)
{
	struct thread *child = make_sharing_child(parent, call);
	channel_keep_from_children(channel);
	if (!child) {
		channel_close(channel, CHANNEL_CANCELLED);
		space_unlock();
		return -ENOMEM;
	}
	child->channel = channel;
	bool parent_releases = child->parent_releases;
	chaos_note_new_thread(parent);
	space_unlock();
	if (call->flags & CLONE_VFORK)
		turn_give_up(parent);

	uint64_t *stack = (uint64_t *)child->context.stack - 4;
	stack[0] = (uint64_t)thread_entry;
	stack[1] = (uint64_t)child;
	long result = call_on_stack(call, (uint64_t)stack);
	if (!parent_releases || !child->successor || !channel->debug.is_debugged_after_exec)
		call->for_debugger.reason = 0;
	if (parent_releases)
		turn_give_up(child); /* in case it was killed in its turn */
	if (result < 0)
		release_child(child, CHANNEL_CANCELLED);
	else if (parent_releases)
		release_child(child, CHANNEL_CLAIMED);
	return result;
}

/* The same. The child goes on from here too, on its copy of this stack. */
static long clone_copying(struct thread *thread, struct clone_call *call, struct channel *channel)
{
	long result = call_on_stack(call, 0);
	if (result != 0) {
		channel_close(channel, result < 0 ? CHANNEL_CANCELLED : CHANNEL_CLAIMED);
		space_unlock();
		return result;
	}

	thread_forget_others(thread);
	own_copy_of_process(thread, thread->process);
	thread_adopt(thread);
	channel_keep_from_children(channel);
	channel_use_code_ring(channel);
	space_unlock();

	memset(thread->signals.caught, 0, sizeof(thread->signals.caught));
	thread->parent_releases = false;
	thread->clears_handlers = call->flags & CLONE_CLEAR_SIGHAND;
	thread->context.registers[RAX] = 0;
	if (call->stack)
		thread->context.registers[RSP] = call->stack;
	finish_child_setup(thread, channel);
	debug_begin_thread(thread, true);
	thread->cleared_tid = call->flags & CLONE_CHILD_CLEARTID ? call->child_tid : 0;
	state_begin_fork(thread, call->flags & CLONE_CHILD_SETTID ? call->child_tid : 0);
	signal_apply_mask(thread);
	enter_interrupted();
}

static void log_written_ids(struct thread *thread, const struct clone_call *call, uint32_t tid)
{
	turn_take(thread);
	if (call->flags & CLONE_PARENT_SETTID)
		state_log_memory(thread, call->parent_tid, sizeof(tid), STATE_BY_KERNEL);
	if (call->flags & CLONE_PIDFD)
		state_log_memory(thread, call->pidfd, sizeof(int), STATE_BY_KERNEL);
	/* The kernel writes this one only when the child first runs. */
	if ((call->flags & (CLONE_CHILD_SETTID | CLONE_VM | CLONE_VFORK)) ==
		    (CLONE_CHILD_SETTID | CLONE_VM) &&
	    state_is_on && guest_write(call->child_tid, &tid, sizeof(tid)))
		state_log_memory(thread, call->child_tid, sizeof(tid), STATE_BY_KERNEL);
}

long call_clone(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	struct clone_call call = {.number = number};
	call.arguments = arguments;
	long result = parse(&call);
	if (result != 0)
		return result;
	if (!signal_block_unless_caught())
		return CALL_NOT_STARTED;

	/* A fork must inherit exactly the blocks that the recorder is told of, and no channel but
	 * its own, so the lock is held from here. */
	space_lock();
	enum request_kind kind = call.flags & CLONE_VM ? REQUEST_SHARING_PROCESS : REQUEST_FORK;
	int channel_number;
	struct channel *channel = channel_request(
		thread, call.flags & CLONE_THREAD ? REQUEST_THREAD : kind, &channel_number);
	bool is_lost = !channel;
	if (is_lost)
		channel = channel_make_private();
	else
		call.for_debugger = debug_expect_child(thread, channel, call.flags);

	if (!channel) {
		space_unlock();
		result = -ENOMEM;
	} else if (call.flags & CLONE_VM) {
		result = clone_sharing(thread, &call, channel);
	} else {
		result = clone_copying(thread, &call, channel);
	}

	if (result > 0)
		log_written_ids(thread, &call, (uint32_t)result);
	call.for_debugger.number = (int32_t)result;
	if (result > 0 && call.for_debugger.reason)
		thread->debug.stop = call.for_debugger;
	if (is_lost && result > 0 && (call.flags & CLONE_VM))
		state_end(thread, "a thread could not be recorded");
	if (is_lost && result > 0) {
		struct record_task lost = {call.flags & CLONE_THREAD ? thread->pid
								     : (uint32_t)result,
					   (uint32_t)result};
		log_record(thread, RECORD_LOST_CHILD, &lost, sizeof(lost), NULL);
	}
	signal_apply_mask(thread);
	return result;
}

long call_exit(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	if (!signal_block_unless_caught())
		return CALL_NOT_STARTED;

	state_leave(thread, number == SYS_exit_group);
	space_lock();
	struct process *process = thread->process;
	bool is_last = number == SYS_exit_group || process->threads == 1;
	struct record_exit record = {.process = is_last, .code = (uint8_t)arguments[0]};
	log_record(thread, RECORD_EXIT, &record, sizeof(record), NULL);
	channel_close(thread->channel, CHANNEL_FINISHED);
	thread->channel = NULL;
	thread->tid = 0;
	if (number == SYS_exit)
		detach_count_exit(process);
	space_unlock();

	/* The first thread holds the actions that the others go on using. */
	uint32_t unused;
	bool keep = thread->parent_releases || (process == &thread->own_process && !is_last);
	exit_releasing_stack(keep ? &unused : &thread->in_use, number, arguments[0]);
}
