/* When a debugged thread stops, and how it waits. */
#include "engine/runtime/debug.h"

#include <errno.h>
#include <linux/sched.h>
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

/* The last number stands for all that are higher, which only "every call" includes. */
static bool is_caught(uint64_t number)
{
	return debug_area->wishes
		.caught_calls[number < DEBUG_CALLS_MAX ? number : DEBUG_CALLS_MAX - 1];
}

/* GDB's `gcore` would read all of it. */
static void leave_out_of_cores(uint64_t start, uint64_t size)
{
	SYS(madvise, start, size, MADV_DONTDUMP);
}

void debug_begin_thread(struct thread *thread, bool is_fork)
{
	struct debug_mailbox *mailbox = &thread->channel->debug;
	if (!debug_area)
		return;
	thread->debug = (struct debug_state){.is_on = SHARED_LOAD(mailbox->is_debugged)};
	SHARED_STORE(mailbox->tid, thread->tid);
	leave_out_of_cores((uint64_t)thread->channel, CHANNEL_BYTES);
	if (is_fork && thread->debug.is_on)
		thread->debug.stop.reason = DEBUG_BORN;
	if (!is_fork || thread->debug.is_on)
		return;
	space_lock();
	debug_leave_debugger();
	space_unlock();
}

/* The parent of a vfork can't park until its child has made an exec, so that is where the debugger
 * meets the child. */
struct debug_stop debug_expect_child(const struct thread *parent, struct channel *child,
				     uint64_t flags)
{
	struct debug_mailbox *mailbox = &child->debug;
	uint64_t kind = flags & (CLONE_VM | CLONE_VFORK | CLONE_THREAD);
	if (!parent->debug.is_on || !debug_area->wishes.debugs_children || !mailbox->lineage ||
	    (kind && kind != (CLONE_VM | CLONE_VFORK)))
		return (struct debug_stop){0};
	mailbox->is_debugged_after_exec = kind != 0;
	mailbox->is_debugged = mailbox->is_newborn = !kind;
	return (struct debug_stop){kind ? DEBUG_VFORKED : DEBUG_FORKED, .child = mailbox->lineage};
}

bool debug_meet_debugger(struct thread *thread)
{
	if (!thread->channel->debug.is_debugged)
		return true;
	long address = SYS(shmat, settings.debug_area, NULL, 0);
	if (sys_failed(address))
		return false;
	debug_area = (struct debug_area *)address;
	leave_out_of_cores(cache_start(), cache_size());
	leave_out_of_cores(RUNTIME_START, (uint64_t)runtime_end - RUNTIME_START);
	leave_out_of_cores((uint64_t)debug_area, sizeof(*debug_area));
	return true;
}

void debug_begin_program(struct thread *thread)
{
	if (!debug_meet_debugger(thread))
		runtime_fail("can't reach the debugger", "its shared memory can't be attached");
	if (!debug_area)
		return;
	debug_begin_thread(thread, false);
	thread->debug.stop.reason = DEBUG_STARTED;
	thread->debug.unreported_call = is_caught(SYS_execve) ? SYS_execve : 0;
}

static void finish_step(struct thread *thread, bool has_branched)
{
	struct debug_state *debug = &thread->debug;
	uint64_t pc = thread->context.pc;
	if (!has_branched && pc == debug->step_pc)
		return;
	debug->step_pc = pc;
	if (!debug->stop.reason && (pc < debug->range_start || pc >= debug->range_end))
		debug->stop.reason = DEBUG_STEPPED;
}

bool debug_check(struct thread *thread, enum debug_arrival arrival)
{
	struct debug_state *debug = &thread->debug;
	bool is_in_block = arrival >= ARRIVAL_ACCESS;
	if (!debug->is_on)
		return is_in_block;
	debug_finish_access(thread, arrival == ARRIVAL_BRANCH);
	if (debug->is_stepping)
		finish_step(thread, arrival == ARRIVAL_BRANCH);

	/* A block of one instruction has no probe and no filter. A signal that waits comes before a
	 * breakpoint that has yet to be reached. */
	bool is_alone = debug->is_stepping || debug->stepping.count;
	if (arrival == ARRIVAL_PROBE || (is_alone && !is_in_block))
		debug_visit(thread, arrival == ARRIVAL_PROBE || !thread->context.attention);
	is_alone |= is_in_block || debug->stepping.count;
	if (debug->stop.reason || SHARED_LOAD(debug_area->halting))
		thread->context.attention = 1;
	else if (is_alone && arrival != ARRIVAL_NEAR_ACCESS)
		debug_foresee_access(thread);
	return is_alone;
}

bool debug_allow_call(struct thread *thread)
{
	struct debug_state *debug = &thread->debug;
	uint32_t number = (uint32_t)thread->context.registers[RAX];
	if (!debug->is_on || debug->announced_call == thread->context.pc || !is_caught(number))
		return true;
	debug->announced_call = thread->context.pc;
	debug->stop = (struct debug_stop){.reason = DEBUG_CALL, .number = (int32_t)number};
	return false;
}

void debug_finish_call(struct thread *thread, uint64_t number, long result)
{
	struct debug_state *debug = &thread->debug;
	if (!debug->is_on || result == CALL_RESTARTED)
		return;
	debug->announced_call = 0;
	debug->interrupted_pc = result == -EINTR ? thread->context.pc : 0;
	debug->interrupted_call = number;
	if (debug->stop.child)
		debug->unreported_call = number;
	else if (is_caught(number))
		debug->stop =
			(struct debug_stop){.reason = DEBUG_RETURN, .number = (int32_t)number};
}

/* Returns false if the debugger has gone. */
static bool obey_until_released(struct thread *thread)
{
	struct debug_mailbox *mailbox = &thread->channel->debug;
	for (;;) {
		uint32_t seen = bell_read(&mailbox->bell);
		if (!SHARED_LOAD(mailbox->is_parked))
			return SHARED_LOAD(mailbox->is_debugged);
		if (!SHARED_LOAD(mailbox->is_debugged) || channel_is_abandoned(thread->channel) ||
		    SHARED_LOAD(thread->channel->leave))
			return false;
		if (SHARED_LOAD(mailbox->has_order)) {
			debug_area->result = debug_carry_out(thread, debug_area->order);
			debug_area->has_state = state_is_on;
			SHARED_STORE(mailbox->has_order, 0);
			bell_ring(&debug_area->debugger_bell);
		} else {
			thread_wait_for_bell(thread, &mailbox->bell, seen, PATIENCE_MICROSECONDS);
		}
	}
}

/* Under ptrace an exec and a fork are reported from inside the call. So its return comes next, and
 * a step from a fork runs no instruction. */
static void finish_reported_call(struct debug_state *debug, const struct debug_stop *reported)
{
	if (debug->unreported_call && is_caught(debug->unreported_call))
		debug->stop = (struct debug_stop){DEBUG_RETURN,
						  .number = (int32_t)debug->unreported_call};
	else if (debug->is_stepping && reported->child)
		debug->stop.reason = DEBUG_STEPPED;
	debug->unreported_call = 0;
}

/* Only the faults of its own copying can interrupt it, so a sleep that is to be restarted keeps its
 * deadline. Returns the signal that the debugger wants delivered. */
static int park(struct thread *thread)
{
	struct debug_state *debug = &thread->debug;
	struct debug_mailbox *mailbox = &thread->channel->debug;
	signal_set_real_mask(~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)));
	if (debug->stop.reason && !mailbox->is_newborn)
		SHARED_STORE(debug_area->halting, 1);
	turn_give_up(thread);
	SYS(prctl, PR_GET_NAME, mailbox->name);
	debug_area->has_state = state_is_on;
	mailbox->stop = debug->stop;
	debug->stop = (struct debug_stop){0};
	debug->has_marked_change = false;
	SHARED_STORE(mailbox->is_parked, 1);
	bell_ring(&debug_area->debugger_bell);

	debug->is_on = obey_until_released(thread);
	struct debug_resumption resumption = mailbox->resumption;
	mailbox->resumption.signal = 0;
	debug->is_stepping = debug->is_on && resumption.steps;
	debug->passes_breakpoint = resumption.passes_breakpoint;
	debug->step_pc = thread->context.pc;
	debug->range_start = resumption.range_start;
	debug->range_end = resumption.range_end;
	if (debug->is_on) {
		finish_reported_call(debug, &mailbox->stop);
		debug_update_points(thread);
	} else {
		debug_drop_points();
	}
	mailbox->is_newborn = 0;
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
	*stop = (struct debug_stop){.reason = DEBUG_SIGNAL, .number = info->si_signo};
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
		uint64_t passed =
			debug->is_stepping ? 0 : SHARED_LOAD(debug_area->wishes.passed_signals);
		siginfo_t *info = debug->stop.reason
					  ? NULL
					  : next_signal(&thread->signals, approved | passed);
		if (info)
			describe_signal(thread, info);
		if (!debug->stop.reason && (has_parked || !SHARED_LOAD(debug_area->halting)))
			break;

		int wanted = park(thread);
		if (wanted && info && info->si_signo == wanted) {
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
