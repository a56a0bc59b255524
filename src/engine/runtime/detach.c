#include "engine/runtime/detach.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>

#include "engine/bell.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/signals.h"
#include "engine/state/state.h"
#include "engine/state/vdso.h"

bool detach_is_kick(const siginfo_t *info)
{
	return info->si_signo == KICK_SIGNAL && info->si_code == SI_QUEUE &&
	       (uint64_t)info->si_ptr == KICK_MARK;
}

static bool may_leave(const struct thread *thread)
{
	return !thread->parent_releases && !thread->strict_seccomp;
}

static bool is_asked_to_leave(const struct thread *thread)
{
	return SHARED_LOAD(thread->channel->leave) && may_leave(thread);
}

static bool is_left_alone(const struct thread *thread)
{
	return (SHARED_LOAD(thread->process->threads) == 1 || settings.was_attached ||
		thread->signals.kicked) &&
	       may_leave(thread) && channel_is_abandoned(thread->channel) &&
	       !settings.fuzzing.is_on;
}

void detach_notice_recorder(struct thread *thread)
{
	if (is_asked_to_leave(thread) || is_left_alone(thread))
		thread->context.attention = 1;
}

void detach_if_due(struct thread *thread)
{
	if (is_asked_to_leave(thread))
		detach_thread(thread, TRAIL_GAP_FILTERED, "the recorder detached");
	if (SHARED_LOAD(thread->process->detaching))
		detach_thread(thread, TRAIL_GAP_UNTRACED, "another thread ended the recording");
	if (is_left_alone(thread))
		detach_thread(thread, TRAIL_GAP_LOST, "the recorder is gone");
	thread->signals.kicked = false;
	thread->signals.restart = RESTART_ALWAYS;
}

/* Whether the kernel has noted when the wait ends, for restart_syscall. */
static bool is_timed_wait(uint64_t number, const uint64_t *arguments)
{
	uint64_t futex_command = arguments[1] & (uint64_t)FUTEX_CMD_MASK;
	switch (number) {
	case SYS_nanosleep:
	case SYS_poll:
	case SYS_restart_syscall:
		return true;
	case SYS_clock_nanosleep:
		return !(arguments[1] & TIMER_ABSTIME);
	case SYS_futex:
		return arguments[3] && (uint32_t)futex_command == FUTEX_WAIT;
	default:
		return false;
	}
}

long detach_restart_call(struct thread *thread, uint64_t number, const uint64_t *arguments,
			 long result)
{
	if (result == CALL_RESTARTED)
		thread->signals.restart = RESTART_IF_HANDLER_ALLOWS;
	if (result != -EINTR || number == SYS_close)
		return result;
	thread->signals.restart = RESTART_UNLESS_HANDLED;
	if (is_timed_wait(number, arguments))
		thread->context.registers[RAX] = SYS_restart_syscall;
	return CALL_RESTARTED;
}

void detach_allow_kicks(struct thread *self, bool allowed)
{
	space_lock();
	for (const struct thread *thread = thread_list(); thread; thread = thread->next) {
		if (!thread->in_use || thread->process != self->process || !thread->channel)
			continue;
		if (allowed)
			SHARED_STORE(thread->channel->kick, KICK_NONE);
		else
			channel_refuse_kicks(thread->channel);
	}
	space_unlock();
	/* One that was sent arrives as this returns. */
	SYS(getpid);
}

/* A thread that has not started yet has no tid, and looks at `detaching` itself. */
static void kick_others(const struct thread *self)
{
	siginfo_t kick = {.si_signo = KICK_SIGNAL, .si_code = SI_QUEUE};
	kick.si_ptr = (void *)KICK_MARK;
	for (const struct thread *other = thread_list(); other; other = other->next) {
		if (other != self && other->in_use && other->process == self->process && other->tid)
			SYS(rt_tgsigqueueinfo, other->pid, other->tid, KICK_SIGNAL, &kick);
	}
}

static void release_if_all_parked(struct process *process)
{
	if (!process->detaching || process->parked != process->threads)
		return;
	if (thread_has_space_to_itself(process)) {
		residue_mark_left();
		cache_destroy();
		debug_leave_debugger();
		channel_release_code_ring();
	}
	/* Ignoring a signal discards it, here for threads that parked before their kick came. */
	signal_set_real_action(KICK_SIGNAL, &(struct action){.handler = HANDLER_IGNORE});
	signal_hand_back(process);
	SHARED_STORE(process->released, 1);
	SYS(futex, &process->released, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void detach_count_exit(struct process *process)
{
	process->threads--;
	release_if_all_parked(process);
}

void detach_thread(struct thread *thread, enum trail_gap_reason reason, const char *why)
{
	struct process *process = thread->process;
	signal_frame_prepare();
	signal_set_real_mask(ALL_SIGNALS);
	/* The others are kicked first, so that none runs on once there are no more turns. */
	space_lock();
	if (!process->detaching) {
		SHARED_STORE(process->detaching, 1);
		kick_others(thread);
	}
	space_unlock();
	state_end(thread, why);
	log_gap(thread, reason, why);
	vdso_finish_stub(&thread->context);

	space_lock();
	channel_close(thread->channel, CHANNEL_FINISHED);
	thread->channel = NULL;
	process->parked++;
	release_if_all_parked(process);
	space_unlock();

	while (!SHARED_LOAD(process->released))
		SYS(futex, &process->released, FUTEX_WAIT_PRIVATE, 0);
	signal_requeue_caught(thread);
	signal_cut_call_short(thread);
	signal_frame_go_native(thread, NULL);
}
