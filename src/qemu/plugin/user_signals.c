/* To deliver a signal, QEMU asks sigismember whether it is blocked, starts the handler's mask with
 * sigemptyset, and finishes that with sigorset, all before it changes a register. To die of one, it
 * calls kill. Outside a system call it does these for no other reason. */
#include <stdlib.h>
#include <unistd.h>

#include "isa/isa.h"
#include "qemu/plugin/imports.h"
#include "qemu/plugin/user.h"

#define FIRST_REAL_TIME 32

/* What the kernel said of a signal that QEMU caught. */
struct cause {
	int code;
	uint64_t address;
};

/* It has a handler, or will resume, at an address that only its next arrival tells. */
struct awaited_event {
	struct trail_event event;
	uint64_t registers[TRAIL_REGISTERS_MAX];
};

static void (*qemu_handler)(int number, siginfo_t *info, void *context);
static uint64_t handlers[NSIG]; /* the guest's, where registers can't tell */

static __thread int last_tested;
static __thread int being_delivered;
static __thread volatile uint64_t caught; /* a bit for each, and none for a fault */
static __thread int16_t caught_codes[NSIG];
static __thread volatile int fault_number;
static __thread volatile struct cause fault;
static __thread const siginfo_t *volatile fault_info; /* while QEMU's handler has it */
static __thread struct awaited_event *awaited;
static __thread bool is_awaiting;

/* QEMU shifts the real-time signals past those of its own C library. Newer ones also keep two for
 * themselves, of which one stands for the guest's SIGABRT. */
static int guest_signal(int host)
{
	int reserved = plugin.api_version > 1 ? 2 : 0;
	if (host < SIGRTMIN)
		return host;
	return host < SIGRTMIN + reserved ? SIGABRT : host - SIGRTMIN - reserved + FIRST_REAL_TIME;
}

static uint64_t bit_of(int host)
{
	return (uint64_t)1 << (host - 1);
}

static void catch_signal(int host, siginfo_t *info, void *context)
{
	bool is_fault = (host == SIGSEGV || host == SIGBUS) && info->si_code > 0;
	if (is_fault) {
		uint64_t address = (uintptr_t)info->si_addr - user.guest_base;
		fault = (struct cause){info->si_code, address};
		fault_number = host;
		fault_info = info;
	} else {
		caught_codes[host] = (int16_t)info->si_code;
		caught |= bit_of(host);
	}
	qemu_handler(host, info, context);
	/* It returns from a fault only after a write to a page that it was guarding. */
	if (is_fault) {
		fault_number = 0;
		fault_info = NULL;
	}
}

/* QEMU corrects the code where it has reserved pages that the guest has not mapped. */
void user_signals_note_leaving(void)
{
	if (fault_info)
		fault.code = fault_info->si_code;
	fault_info = NULL;
}

static int watch_sigaction(int host, const struct sigaction *action, struct sigaction *old)
{
	if (!action || !(action->sa_flags & SA_SIGINFO) || action->sa_handler == SIG_DFL ||
	    action->sa_handler == SIG_IGN || (qemu_handler && action->sa_sigaction != qemu_handler))
		return sigaction(host, action, old);
	struct sigaction ours = *action;
	qemu_handler = action->sa_sigaction;
	ours.sa_sigaction = catch_signal;
	return sigaction(host, &ours, old);
}

static struct trail_event *await_event(enum trail_event_kind kind)
{
	if (!awaited)
		awaited = malloc(sizeof(*awaited));
	if (!awaited) {
		blocks_fail("QEMU is out of memory");
		return NULL;
	}
	awaited->event = (struct trail_event){.kind = kind, .time = plugin_now()};
	is_awaiting = true;
	user_await_arrival();
	return &awaited->event;
}

bool user_signals_saw_fault(void)
{
	return fault_number;
}

void user_signals_end_thread(void)
{
	free(awaited);
	awaited = NULL;
}

void user_signals_note_return(void)
{
	await_event(TRAIL_EVENT_SIGNAL_RETURN);
}

void user_signals_arrive(uint64_t address)
{
	fault_number = 0;
	if (!is_awaiting)
		return;
	struct trail_event *event = &awaited->event;
	if (event->kind == TRAIL_EVENT_SIGNAL)
		event->signal.handler = address;
	else
		event->signal.pc = address == USER_NOWHERE ? 0 : address;
	is_awaiting = false;
	log_event(user_thread.log, event);
}

static int code_of_own_fault(int number)
{
	switch (number) {
	case SIGSEGV:
		return SEGV_MAPERR;
	case SIGBUS:
		return BUS_ADRALN;
	case SIGILL:
		return ILL_ILLOPC;
	case SIGTRAP:
		return TRAP_BRKPT;
	default:
		/* No other guest traps an integer division. */
		return user.guest->isa == TRAIL_ISA_X86_64 || user.guest->isa == TRAIL_ISA_X86_32 ||
				       user.guest->isa == TRAIL_ISA_S390X
			       ? FPE_INTDIV
			       : FPE_FLTINV;
	}
}

/* QEMU raises some faults itself, with no help from the kernel. Of those, only a failed fetch and
 * a bad instruction have an address that we know. */
static struct cause find_cause(int host, bool was_cut, uint64_t blamed)
{
	if (fault_number == host) {
		struct cause cause = fault;
		if (user.guest->word_bytes == 4)
			cause.address &= UINT32_MAX;
		return cause;
	}
	if (blamed == USER_NOWHERE || (was_cut && (host == SIGSEGV || host == SIGBUS)))
		return (struct cause){SI_KERNEL, 0};
	uint8_t byte;
	bool is_forbidden = host == SIGSEGV && user_read(blamed, &byte, 1);
	return (struct cause){is_forbidden ? SEGV_ACCERR : code_of_own_fault(host), blamed};
}

/* x86's int3 has been executed when it traps. */
static bool follows_its_instruction(int host)
{
	return host == SIGTRAP &&
	       (user.guest->isa == TRAIL_ISA_X86_64 || user.guest->isa == TRAIL_ISA_X86_32);
}

void user_signals_note_action(uint64_t number, uint64_t action)
{
	if (!user.sees_registers && action && number < NSIG)
		user_read_word(action, &handlers[number]);
}

/* Without registers. */
static uint64_t infer_next_instruction(void)
{
	if (!is_awaiting)
		return user_certain_successor();
	if (awaited->event.kind != TRAIL_EVENT_SIGNAL || user.guest->isa == TRAIL_ISA_PPC64)
		return USER_NOWHERE;
	uint64_t handler = handlers[awaited->event.signal.number];
	return user.guest->isa == TRAIL_ISA_ARM ? handler & ~(uint64_t)1 : handler;
}

/* Ends the flow where the signal struck, and describes it but for its handler. */
static void describe(int host, struct awaited_event *out)
{
	uint32_t count = user.sees_registers ? user_read_registers(out->registers) : 0;
	uint64_t pc = count ? out->registers[isa_pc_register(user.guest->isa)] : USER_NOWHERE;
	bool was_sent = caught & bit_of(host);
	struct cause cause = {was_sent ? caught_codes[host] : SI_KERNEL, 0};
	caught &= ~bit_of(host);

	/* With no room for a handler's frame, as when the stack overflows, it never starts. */
	if (is_awaiting && host == SIGSEGV && !was_sent && user_thread.left_at == USER_NOWHERE &&
	    awaited->event.kind == TRAIL_EVENT_SIGNAL) {
		is_awaiting = false;
		pc = awaited->event.signal.pc;
		if (awaited->event.signal.number == host)
			cause = (struct cause){awaited->event.signal.code,
					       awaited->event.signal.address};
	} else if (!was_sent && !follows_its_instruction(host)) {
		uint64_t blamed = user_thread.left_at;
		uint64_t written = user_thread.log->written;
		const uint32_t *run = log_open_run(user_thread.log);
		uint32_t before = run ? *run : 0;
		user_abandon_block();
		bool was_cut = run && (user_thread.log->written != written || *run != before);
		/* s390x's pc is past an instruction that it refused. */
		pc = was_cut ? blamed : pc;
		cause = find_cause(host, was_cut, blamed);
	}
	if (pc == USER_NOWHERE)
		pc = infer_next_instruction();
	user_arrive(pc);
	out->event = (struct trail_event){
		.kind = TRAIL_EVENT_SIGNAL,
		.time = plugin_now(),
		.signal = {guest_signal(host), cause.code, cause.address,
			   pc == USER_NOWHERE ? 0 : pc, 0, count, out->registers},
	};
}

static bool is_between_instructions(void)
{
	return user_thread.log && !user_thread.in_call;
}

static int watch_sigismember(const sigset_t *set, int host)
{
	last_tested = host;
	return sigismember(set, host);
}

static int watch_sigemptyset(sigset_t *set)
{
	being_delivered = last_tested;
	return sigemptyset(set);
}

static int watch_sigorset(sigset_t *out, const sigset_t *left, const sigset_t *right)
{
	if (being_delivered && is_between_instructions()) {
		struct awaited_event signal;
		describe(being_delivered, &signal);
		if (await_event(TRAIL_EVENT_SIGNAL)) {
			*awaited = signal;
			awaited->event.signal.registers = awaited->registers;
		}
	}
	return sigorset(out, left, right);
}

static int watch_kill(pid_t pid, int host)
{
	if (is_between_instructions() && host != SIGSTOP && pid == getpid()) {
		struct awaited_event signal;
		describe(host == SIGABRT && guest_signal(last_tested) == SIGABRT ? last_tested
										 : host,
			 &signal);
		log_event(user_thread.log, &signal.event);
		log_event(user_thread.log,
			  &(struct trail_event){.kind = TRAIL_EVENT_EXIT,
						.exit = {true, 0, signal.event.signal.number}});
		user_task_release(SHARED_LOG_ENDED);
	}
	return kill(pid, host);
}

bool user_signals_install(void)
{
	return imports_redirect("sigaction", watch_sigaction) &&
	       imports_redirect("sigismember", watch_sigismember) &&
	       imports_redirect("sigemptyset", watch_sigemptyset) &&
	       imports_redirect("sigorset", watch_sigorset) && imports_redirect("kill", watch_kill);
}
