/* The guest's signal actions and mask, and the real ones that stand in for them. */
#include <errno.h>

#include "engine/runtime/detach.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/signals.h"
#include "engine/sys.h"

#define ACTION_EXPOSES_TAG_BITS 0x800u
#define KNOWN_ACTION_FLAGS \
	(SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | \
	 SA_RESETHAND | ACTION_HAS_RESTORER | ACTION_EXPOSES_TAG_BITS)
#define SET_BYTES sizeof(uint64_t)

bool signal_is_fatal_by_default(int number)
{
	const uint64_t harmless = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) |
				  SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) |
				  SIGNAL_BIT(SIGTTOU) | SIGNAL_BIT(SIGSTOP);
	return !(SIGNAL_BIT(number) & harmless);
}

static bool needs_catching(int number, const struct action *guest)
{
	if (SIGNAL_BIT(number) & FAULT_SIGNALS)
		return true;
	return guest->handler == HANDLER_DEFAULT ? signal_is_fatal_by_default(number)
						 : guest->handler != HANDLER_IGNORE;
}

static struct action real_action(int number, const struct action *guest)
{
	if (!needs_catching(number, guest))
		return *guest;
	uint64_t kept = guest->flags & (SA_NOCLDSTOP | SA_NOCLDWAIT | SA_RESTART);
	return (struct action){
		.handler = (uint64_t)signal_catch,
		.flags = SA_SIGINFO | SA_ONSTACK | ACTION_HAS_RESTORER |
			 (guest->handler > HANDLER_IGNORE ? kept : SA_RESTART),
		.restorer = (uint64_t)signal_restorer,
		.mask = ALL_SIGNALS,
	};
}

long signal_set_real_action(int number, const struct action *action)
{
	return SYS(rt_sigaction, number, action, NULL, SET_BYTES);
}

void signal_install(const struct process *process, int number)
{
	struct action real = real_action(number, &process->actions[number]);
	signal_set_real_action(number, &real);
}

void signal_take_over(struct process *process, uint64_t ignored)
{
	for (int number = 1; number <= SIGNAL_COUNT; number++) {
		struct action *guest = &process->actions[number];
		if (SIGNAL_BIT(number) & UNBLOCKABLE_SIGNALS)
			continue;
		SYS(rt_sigaction, number, NULL, guest, SET_BYTES);
		if (SIGNAL_BIT(number) & ignored)
			guest->handler = HANDLER_IGNORE;
		if (needs_catching(number, guest))
			signal_install(process, number);
	}
}

void signal_hand_back(const struct process *process)
{
	for (int number = 1; number <= SIGNAL_COUNT; number++) {
		if (needs_catching(number, &process->actions[number]))
			signal_set_real_action(number, &process->actions[number]);
	}
}

uint64_t signal_ignored_faults(const struct process *process)
{
	uint64_t ignored = 0;
	for (int number = 1; number <= SIGSEGV; number++) {
		if (process->actions[number].handler == HANDLER_IGNORE)
			ignored |= SIGNAL_BIT(number);
	}
	return ignored & FAULT_SIGNALS;
}

long call_sigaction(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	int signal = (int)arguments[0];
	struct action wanted;
	if (signal < 1 || signal > SIGNAL_COUNT || arguments[3] != SET_BYTES ||
	    (SIGNAL_BIT(signal) & UNBLOCKABLE_SIGNALS))
		return gate_call(number, arguments);
	if (arguments[1] && !guest_read(&wanted, arguments[1], sizeof(wanted)))
		return -EFAULT;

	space_lock();
	struct action *guest = &thread->process->actions[signal];
	struct action old = *guest;
	long result = 0;
	if (arguments[1]) {
		wanted.flags &= KNOWN_ACTION_FLAGS;
		wanted.mask &= ~UNBLOCKABLE_SIGNALS;
		struct action real = real_action(signal, &wanted);
		result = gate_call(number,
				   (uint64_t[6]){arguments[0], (uint64_t)&real, 0, SET_BYTES});
		if (result == 0)
			*guest = wanted;
	}
	space_unlock();

	if (result == 0 && arguments[2] && !guest_write(arguments[2], &old, sizeof(old)))
		return -EFAULT;
	return result;
}

void signal_set_real_mask(uint64_t mask)
{
	SYS(rt_sigprocmask, SIG_SETMASK, &mask, NULL, SET_BYTES);
}

void signal_apply_mask(struct thread *thread)
{
	signal_set_real_mask(thread->signals.mask & ~FAULT_SIGNALS);
}

bool signal_block_unless_caught(void)
{
	uint64_t all = ALL_SIGNALS;
	uint64_t before = 0;
	SYS(rt_sigprocmask, SIG_SETMASK, &all, &before, SET_BYTES);
	if (!thread_current()->context.attention)
		return true;
	signal_set_real_mask(before);
	return false;
}

static uint64_t held_faults(const struct thread *thread)
{
	uint64_t held = 0;
	for (unsigned slot = 0; slot < FAULT_SIGNAL_COUNT; slot++) {
		if (thread->signals.caught[slot].si_signo)
			held |= SIGNAL_BIT(thread->signals.caught[slot].si_signo);
	}
	return held;
}

long signal_change_mask(struct thread *thread, uint64_t mask)
{
	uint64_t real = mask & ~FAULT_SIGNALS;
	long result = gate_call(SYS_rt_sigprocmask,
				(uint64_t[6]){SIG_SETMASK, (uint64_t)&real, 0, SET_BYTES});
	if (result != 0)
		return result;
	thread->signals.mask = mask & ~UNBLOCKABLE_SIGNALS;
	if (held_faults(thread) & ~mask)
		thread->context.attention = 1;
	return 0;
}

long call_sigprocmask(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	int how = (int)arguments[0];
	uint64_t old = thread->signals.mask;
	uint64_t set;
	if (arguments[3] != SET_BYTES)
		return gate_call(number, arguments);
	if (arguments[1]) {
		if (!guest_read(&set, arguments[1], SET_BYTES))
			return -EFAULT;
		if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
			return -EINVAL;
		if (how != SIG_SETMASK)
			set = how == SIG_BLOCK ? old | set : old & ~set;
		long result = signal_change_mask(thread, set);
		if (result != 0)
			return result;
	}
	return arguments[2] && !guest_write(arguments[2], &old, SET_BYTES) ? -EFAULT : 0;
}

long call_sigpending(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	long result = gate_call(number, arguments);
	uint64_t pending;
	if (result == 0 && arguments[1] == SET_BYTES &&
	    guest_read(&pending, arguments[0], SET_BYTES)) {
		pending = (pending | held_faults(thread)) & thread->signals.mask;
		guest_write(arguments[0], &pending, SET_BYTES);
	}
	return result;
}

struct set_argument {
	uint8_t index;
	bool in_pair; /* it points at the set's address and size */
	bool is_mask;
};

static struct set_argument find_set_argument(uint64_t number)
{
	switch (number) {
	case SYS_rt_sigsuspend:
		return (struct set_argument){0, false, true};
	case SYS_ppoll:
		return (struct set_argument){3, false, true};
	case SYS_pselect6:
	case SYS_io_pgetevents:
		return (struct set_argument){5, true, true};
	case SYS_rt_sigtimedwait:
		return (struct set_argument){0, false, false};
	case SYS_signalfd:
	case SYS_signalfd4:
		return (struct set_argument){1, false, false};
	default: /* epoll_pwait and epoll_pwait2 */
		return (struct set_argument){4, false, true};
	}
}

long call_with_signal_set(struct thread *thread, uint64_t number, uint64_t *arguments)
{
	struct set_argument where = find_set_argument(number);
	uint64_t pair[2] = {arguments[where.index], SET_BYTES};
	uint64_t set;
	if (pair[0] && where.in_pair && !guest_read(pair, pair[0], sizeof(pair)))
		pair[0] = 0;
	if (!pair[0] || !guest_read(&set, pair[0], SET_BYTES))
		return gate_call(number, arguments);

	/* A kick must be able to end any wait, and must never be the guest's to read. */
	uint64_t real = set & ~SIGNAL_BIT(KICK_SIGNAL);
	pair[0] = (uint64_t)&real;
	arguments[where.index] = where.in_pair ? (uint64_t)pair : pair[0];
	long result = gate_call(number, arguments);
	if (where.is_mask && result == -EINTR && thread->context.attention) {
		thread->signals.wait_mask = set & ~UNBLOCKABLE_SIGNALS;
		thread->signals.wait_mask_applies = true;
	}
	return result;
}
