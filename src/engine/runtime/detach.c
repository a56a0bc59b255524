#include "engine/runtime/detach.h"

#include <limits.h>

#include "engine/bell.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/signals.h"

#define KICK_MARK 0x6b63616274726169

bool detach_is_kick(const siginfo_t *info)
{
	return info->si_signo == KICK_SIGNAL && info->si_code == SI_QUEUE &&
	       (uint64_t)info->si_ptr == KICK_MARK;
}

static bool may_leave_quietly(struct thread *thread)
{
	return SHARED_LOAD(thread->process->threads) == 1 && !thread->parent_releases &&
	       !thread->strict_seccomp && channel_is_abandoned(thread->channel);
}

void detach_notice_recorder(struct thread *thread)
{
	if (may_leave_quietly(thread))
		thread->context.attention = 1;
}

void detach_if_due(struct thread *thread)
{
	if (SHARED_LOAD(thread->process->detaching))
		detach_thread(thread, TRAIL_GAP_UNTRACED, "another thread ended the recording");
	if (may_leave_quietly(thread))
		detach_thread(thread, TRAIL_GAP_LOST, "the recorder is gone");
	thread->signals.kicked = false;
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
	log_gap(thread, reason, why);

	space_lock();
	channel_close(thread->channel, CHANNEL_FINISHED);
	thread->channel = NULL;
	if (!process->detaching) {
		SHARED_STORE(process->detaching, 1);
		kick_others(thread);
	}
	process->parked++;
	release_if_all_parked(process);
	space_unlock();

	while (!SHARED_LOAD(process->released))
		SYS(futex, &process->released, FUTEX_WAIT_PRIVATE, 0);
	signal_requeue_caught(thread);
	signal_frame_go_native(thread, NULL);
}
