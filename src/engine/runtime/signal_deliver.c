/* Does with a caught signal what the kernel would have done. */
#include <errno.h>

#include "engine/gdb_registers.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/probes.h"
#include "engine/runtime/signals.h"
#include "engine/state/state.h"
#include "engine/sys.h"

static void log_signal(struct thread *thread, const siginfo_t *info, uint64_t handler,
		       const struct context *context)
{
	bool is_fault = (SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS) && info->si_code > 0;
	struct record_signal record = {
		.pc = context->pc,
		.address = is_fault ? (uint64_t)info->si_addr : 0,
		.handler = handler,
		.number = info->si_signo,
		.code = info->si_code,
	};
	if (is_fault || !handler) {
		for (unsigned i = 0; i < NO_REG; i++)
			record.registers[i] = context->registers[state_register_of(i)];
		record.registers[16] = context->pc;
		record.registers[17] = context->flags;
	}
	log_record(thread, RECORD_SIGNAL, &record, sizeof(record), NULL);
}

void signal_requeue(const struct thread *thread, const siginfo_t *info)
{
	if (SYS(rt_tgsigqueueinfo, thread->pid, thread->tid, info->si_signo, info) < 0)
		SYS(tgkill, thread->pid, thread->tid, info->si_signo);
}

void signal_requeue_caught(struct thread *thread)
{
	for (unsigned slot = 0; slot <= FAULT_SIGNAL_COUNT; slot++) {
		siginfo_t *info = &thread->signals.caught[slot];
		if (info->si_signo)
			signal_requeue(thread, info);
		info->si_signo = 0;
	}
}

void signal_cut_call_short(struct thread *thread)
{
	uint64_t pending = 0;
	enum restart restart = thread->signals.restart;
	/* The kernel offers a process's signals to its first thread before any other. */
	if (restart == RESTART_ALWAYS || thread->tid != thread->pid)
		return;
	SYS(rt_sigpending, &pending, sizeof(pending));
	for (pending &= ~thread->signals.mask & ~FAULT_SIGNALS; pending; pending &= pending - 1) {
		const struct action *action =
			&thread->process->actions[__builtin_ctzl(pending) + 1];
		if (action->handler <= HANDLER_IGNORE ||
		    (restart == RESTART_IF_HANDLER_ALLOWS && (action->flags & SA_RESTART)))
			continue;
		thread->context.registers[RAX] = (uint64_t)-EINTR;
		thread->context.pc += SYSCALL_BYTES;
		return;
	}
}

/* The kernel does the killing, with the guest's own registers, so a core dump shows those. */
NORETURN static void die(struct thread *thread, const siginfo_t *info)
{
	struct record_exit record = {.process = 1, .signal = info->si_signo};
	state_leave(thread, true);
	log_signal(thread, info, 0, &thread->context);
	log_record(thread, RECORD_EXIT, &record, sizeof(record), NULL);
	channel_close(thread->channel, CHANNEL_FINISHED);

	/* A namespace's first process is immune to its own signals; a real fault still ends it. */
	bool faults_again = (SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS) &&
			    info->si_signo != SIGTRAP && info->si_code > 0 &&
			    info->si_code != SI_KERNEL;
	if (thread->pid == 1 && !faults_again)
		SYS(exit_group, 128 + info->si_signo);
	signal_set_real_action(info->si_signo, &(struct action){0});
	thread->signals.mask = ~SIGNAL_BIT(info->si_signo);
	signal_frame_go_native(thread, info);
}

static struct action take_action(struct thread *thread, int number)
{
	space_lock();
	struct action *current = &thread->process->actions[number];
	struct action action = *current;
	if (action.handler > HANDLER_IGNORE && (action.flags & SA_RESETHAND)) {
		current->handler = HANDLER_DEFAULT;
		signal_install(thread->process, number);
	}
	space_unlock();
	return action;
}

uint64_t signal_mask_in_force(const struct signal_state *signals)
{
	return signals->wait_mask_applies ? signals->wait_mask : signals->mask;
}

/* `forced` signals come from the guest's own instructions, and can't be blocked or ignored. */
static void deliver(struct thread *thread, struct fault *cause, bool forced)
{
	struct signal_state *signals = &thread->signals;
	for (;; forced = true) {
		int number = cause->info.si_signo;
		struct action action = take_action(thread, number);
		bool blocked = signal_mask_in_force(signals) & SIGNAL_BIT(number);
		if (forced && (blocked || action.handler <= HANDLER_IGNORE))
			die(thread, &cause->info);
		if (action.handler == HANDLER_DEFAULT && !signal_is_fatal_by_default(number))
			signal_requeue(thread, &cause->info);
		else if (action.handler == HANDLER_DEFAULT && thread->pid != 1)
			die(thread, &cause->info);
		if (action.handler <= HANDLER_IGNORE)
			return;

		struct context interrupted = thread->context;
		if (signal_frame_push(thread, cause, &action)) {
			log_signal(thread, &cause->info, action.handler, &interrupted);
			state_log_everything(thread);
			probes_note_handler(thread, &interrupted, true);
			probes_note_signal(thread, number);
			signals->mask = signal_mask_in_force(signals) | action.mask |
					(action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(number));
			signals->wait_mask_applies = false;
			return;
		}
		if (number == SIGSEGV)
			die(thread, &cause->info);
		*cause = (struct fault){.info = {.si_signo = SIGSEGV, .si_code = SI_KERNEL}};
	}
}

static void deliver_fault(struct thread *thread)
{
	struct fault cause = thread->signals.fault;
	int number = cause.info.si_signo;
	thread->signals.fault.info.si_signo = 0;
	if (number != SIGSEGV && number != SIGBUS && cause.info.si_code != SI_KERNEL)
		cause.info.si_addr = (void *)thread->context.pc;
	deliver(thread, &cause, true);
}

static void deliver_caught(struct thread *thread, unsigned slot, bool is_first)
{
	struct signal_state *signals = &thread->signals;
	struct fault cause = {.info = signals->caught[slot]};
	bool blocked = signal_mask_in_force(signals) & SIGNAL_BIT(cause.info.si_signo);
	if (blocked && slot < FAULT_SIGNAL_COUNT)
		return;
	signals->caught[slot].si_signo = 0;

	bool from_seccomp = cause.info.si_signo == SIGSYS && cause.info.si_code > 0;
	if (from_seccomp)
		cause.info.si_call_addr = (void *)thread->context.pc;
	/* The kernel let it through, so only a handler entered since then can be blocking it. */
	if (blocked && !is_first)
		signal_requeue(thread, &cause.info);
	else
		deliver(thread, &cause, from_seccomp);
}

bool signal_withdraw_attention(struct thread *thread)
{
	const volatile struct signal_state *signals = &thread->signals;
	thread->context.attention = 0;
	bool is_needed = signals->kicked || thread->turn_is_over;
	for (unsigned slot = 0; slot < FAULT_SIGNAL_COUNT; slot++)
		is_needed |= signals->caught[slot].si_signo &&
			     !(signals->mask & SIGNAL_BIT(signals->caught[slot].si_signo));
	if (is_needed || signals->caught[FAULT_SIGNAL_COUNT].si_signo)
		thread->context.attention = 1;
	return !thread->context.attention;
}

void signal_deliver(struct thread *thread)
{
	struct signal_state *signals = &thread->signals;
	if (!signals->caught[FAULT_SIGNAL_COUNT].si_signo)
		signal_set_real_mask(~FAULT_SIGNALS);
	thread->context.attention = 0;

	state_log_interrupt(thread);
	if (thread->debug.is_on)
		debug_attend(thread);
	const uint32_t *start = thread->context.cursor;
	if (signals->fault.info.si_signo)
		deliver_fault(thread);
	for (unsigned slot = 0; slot <= FAULT_SIGNAL_COUNT; slot++) {
		if (signals->caught[slot].si_signo)
			deliver_caught(thread, slot, thread->context.cursor == start);
	}
	signals->wait_mask_applies = false;
	signal_apply_mask(thread);
}
