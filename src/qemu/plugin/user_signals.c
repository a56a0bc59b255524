/* To deliver a signal, QEMU asks sigismember whether it is blocked, starts the handler's mask with
 * sigemptyset, and finishes that with sigorset, all before it changes a register. To die of one, it
 * calls kill. Outside a system call it does these for no other reason. */
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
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
static __thread const sigset_t *last_mask;
static __thread int being_delivered;
static __thread const sigset_t *mask_of_delivery;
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

/* QEMU raises some faults itself, with no help from the kernel. It keeps each thread's in a table
 * of pending signals, just before the mask that it tests them against. An entry is a flag and a
 * siginfo_t of the guest's. Returns false if no such signal is there. */
static bool read_own_fault(int number, struct cause *out)
{
	size_t word = user.guest->word_bytes;
	uintptr_t table = (uintptr_t)mask_of_delivery - NSIG * (word + sizeof(siginfo_t));
	int32_t words[8] = {0};
	struct iovec local = {words, sizeof(words)};
	struct iovec remote = {(void *)(table + word - sizeof(*words)), sizeof(words)};
	if (process_vm_readv(gettid(), &local, 1, &remote, 1, 0) < 0)
		return false;
	/* Its number, errno, code and address. Padding may follow a 32-bit guest's table. */
	const int32_t *info = word == 4 && words[0] == number ? words : words + 1;
	if (info[0] != number)
		return false;
	*out = (struct cause){(int16_t)info[2], 0};
	if (word == 8)
		memcpy(&out->address, &info[4], word);
	else
		out->address = (uint32_t)info[3];
	return true;
}

/* `unfetched` is where the thread was going, if no instruction is to blame. */
static struct cause find_cause(int host, uint64_t unfetched)
{
	struct cause cause = {SI_KERNEL, 0};
	if (fault_number == host)
		cause = fault;
	else if (read_own_fault(host, &cause) && host == SIGSEGV && unfetched != USER_NOWHERE)
		cause.address = unfetched; /* for PowerPC, QEMU's is stale */
	if (user.guest->word_bytes == 4)
		cause.address &= UINT32_MAX;
	return cause;
}

/* Ends the flow before the instruction that faulted, and returns its address; or `pc`, if the fault
 * was in fetching from there. */
static uint64_t take_fault(int host, uint64_t pc, struct cause *cause)
{
	/* The kernel tells of any fault in a jump's own load or store. */
	if (!user.sees_registers && host == SIGSEGV && fault_number != host)
		user_acquit_transfer();
	uint64_t blamed = user_thread.left_at;
	bool was_cut = user_abandon_block();
	*cause = find_cause(host, was_cut ? USER_NOWHERE : blamed);
	if (was_cut)
		return blamed; /* s390x's pc is past an instruction that it refused */
	bool is_fetch = host == SIGSEGV && cause->code != SI_KERNEL;
	return pc == USER_NOWHERE && is_fetch ? cause->address : pc;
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
	user_await_arrival();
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
		pc = take_fault(host, pc, &cause);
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
	last_mask = set;
	return sigismember(set, host);
}

static int watch_sigemptyset(sigset_t *set)
{
	being_delivered = last_tested;
	mask_of_delivery = last_mask;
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
		mask_of_delivery = last_mask;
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
