/* When a debugged thread stops, and how it waits. */
#include "engine/runtime/debug.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "engine/bell.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/signals.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/state/turn.h"

#define PATIENCE_MICROSECONDS 1000000

_Static_assert(sizeof(siginfo_t) == DEBUG_SIGINFO_BYTES, "size");

struct debug_area *debug_area;

void debug_begin_thread(struct thread *thread)
{
	struct debug_mailbox *mailbox = &thread->channel->debug;
	if (!debug_area)
		return;
	thread->debug = (struct debug_state){.is_on = SHARED_LOAD(mailbox->is_debugged)};
	SHARED_STORE(mailbox->tid, thread->tid);
}

void debug_begin_program(struct thread *thread)
{
	if (!thread->channel->debug.is_debugged)
		return;
	long address = SYS(shmat, settings.debug_area, NULL, 0);
	if (sys_failed(address))
		runtime_fail("can't reach the debugger", "its shared memory can't be attached");
	debug_area = (struct debug_area *)address;
	debug_begin_thread(thread);
	thread->debug.stop.reason = DEBUG_STARTED;
}

static void finish_step(struct thread *thread, bool has_branched)
{
	struct debug_state *debug = &thread->debug;
	uint64_t pc = thread->context.pc;
	if (!has_branched)
		debug_forget_steps();
	if (!has_branched && pc == debug->step_pc)
		return;
	debug->step_pc = pc;
	if (!debug->stop.reason && (pc < debug->range_start || pc >= debug->range_end))
		debug->stop.reason = DEBUG_STEPPED;
}

void debug_check(struct thread *thread, bool has_branched)
{
	if (!thread->debug.is_on)
		return;
	if (thread->debug.is_stepping)
		finish_step(thread, has_branched);
	if (thread->debug.stop.reason || SHARED_LOAD(debug_area->halting))
		thread->context.attention = 1;
}

/* Returns false if the debugger has gone. */
static bool obey_until_released(struct thread *thread)
{
	struct debug_mailbox *mailbox = &thread->channel->debug;
	for (;;) {
		uint32_t seen = bell_read(&mailbox->bell);
		if (!SHARED_LOAD(mailbox->is_parked))
			return SHARED_LOAD(mailbox->is_debugged);
		if (channel_is_abandoned(thread->channel))
			return false;
		if (SHARED_LOAD(mailbox->has_order)) {
			debug_area->result = debug_carry_out(thread, debug_area->order);
			SHARED_STORE(mailbox->has_order, 0);
			bell_ring(&debug_area->debugger_bell);
		} else {
			bell_wait(&mailbox->bell, seen, PATIENCE_MICROSECONDS);
		}
	}
}

/* Only the faults of its own copying can interrupt it, so a sleep that is to be restarted keeps its
 * deadline. Returns the signal that the debugger wants delivered. */
static int park(struct thread *thread)
{
	struct debug_state *debug = &thread->debug;
	struct debug_mailbox *mailbox = &thread->channel->debug;
	signal_set_real_mask(~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)));
	if (debug->stop.reason)
		SHARED_STORE(debug_area->halting, 1);
	turn_give_up(thread);
	SYS(prctl, PR_GET_NAME, mailbox->name);
	mailbox->stop = debug->stop;
	debug->stop = (struct debug_stop){0};
	debug->has_marked_change = false;
	SHARED_STORE(mailbox->is_parked, 1);
	bell_ring(&debug_area->debugger_bell);

	debug->is_on = obey_until_released(thread);
	struct debug_resumption resumption = mailbox->resumption;
	mailbox->resumption.signal = 0;
	debug->is_stepping = debug->is_on && resumption.steps;
	debug->step_pc = thread->context.pc;
	debug->range_start = resumption.range_start;
	debug->range_end = resumption.range_end;
	debug_forget_steps();
	turn_take(thread);
	shared_hide();
	signal_set_real_mask(~FAULT_SIGNALS);
	return resumption.signal > 0 && resumption.signal <= SIGNAL_COUNT ? resumption.signal : 0;
}

/* The first that would be delivered now, apart from those in `approved`. */
static siginfo_t *next_signal(struct signal_state *signals, uint64_t approved)
{
	if (signals->fault.info.si_signo && !(approved & SIGNAL_BIT(signals->fault.info.si_signo)))
		return &signals->fault.info;
	for (unsigned slot = 0; slot <= FAULT_SIGNAL_COUNT; slot++) {
		siginfo_t *info = &signals->caught[slot];
		uint64_t held = slot < FAULT_SIGNAL_COUNT ? signal_mask_in_force(signals) : 0;
		if (info->si_signo && !((approved | held) & SIGNAL_BIT(info->si_signo)))
			return info;
	}
	return NULL;
}

static void describe_signal(struct thread *thread, const siginfo_t *info)
{
	struct debug_stop *stop = &thread->debug.stop;
	*stop = (struct debug_stop){.reason = DEBUG_SIGNAL, .signal = info->si_signo};
	siginfo_t shown = *info;
	if (info == &thread->signals.fault.info && info->si_signo != SIGSEGV &&
	    info->si_signo != SIGBUS && info->si_code != SI_KERNEL)
		shown.si_addr = (void *)thread->context.pc;
	memcpy(stop->siginfo, &shown, sizeof(shown));
}

/* The program must not see a call fail for a signal that it never got. */
static void discard(struct thread *thread, siginfo_t *info)
{
	struct context *context = &thread->context;
	info->si_signo = 0;
	if (context->pc != thread->debug.interrupted_pc ||
	    context->registers[RAX] != (uint64_t)-EINTR ||
	    thread->debug.interrupted_call == SYS_close || next_signal(&thread->signals, 0))
		return;
	context->registers[RAX] = thread->debug.interrupted_call;
	thread->debug.step_pc = context->pc -= SYSCALL_BYTES;
	state_log_registers(thread, STATE_REGISTERS, 1u << RAX | 1u << STATE_PC);
}

void debug_attend(struct thread *thread)
{
	struct debug_state *debug = &thread->debug;
	uint64_t approved = debug->sent_signals;
	debug->sent_signals = 0;
	for (bool has_parked = false; debug->is_on; has_parked = true) {
		uint64_t passed = debug->is_stepping ? 0 : SHARED_LOAD(debug_area->passed_signals);
		siginfo_t *info = debug->stop.reason
					  ? NULL
					  : next_signal(&thread->signals, approved | passed);
		if (info)
			describe_signal(thread, info);
		if (!debug->stop.reason && (has_parked || !SHARED_LOAD(debug_area->halting)))
			break;

		int wanted = park(thread);
		if (info && info->si_signo == wanted) {
			approved |= SIGNAL_BIT(wanted);
			continue;
		}
		if (info)
			discard(thread, info);
		if (wanted) {
			debug->sent_signals |= SIGNAL_BIT(wanted);
			approved |= SIGNAL_BIT(wanted);
			SYS(tgkill, thread->pid, thread->tid, wanted);
		}
	}
	debug->interrupted_pc = 0;
}
