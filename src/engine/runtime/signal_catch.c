/* The one real signal handler. It runs with every signal blocked. */
#include <ucontext.h>

#include "engine/machine/pages.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/detach.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/signals.h"
#include "engine/translator/change_check.h"

#define TRAP_NUMBER_DEBUG 1
#define TRAP_NUMBER_INVALID_OPCODE 6
#define TRAP_NUMBER_PROTECTION 13
#define TRAP_NUMBER_PAGE_FAULT 14
#define PAGE_FAULT_PRESENT 1
#define PAGE_FAULT_WRITE 2
#define PAGE_FAULT_USER_FETCH 0x14

/* Where a host instruction lies among a block's ops. */
struct place {
	const struct block *block; /* NULL if before the first op, or in no block */
	uint32_t index;		   /* of the last op that starts at or before it */
	bool at_op;
};

static bool is_within(uint64_t pc, const void *start, const void *end)
{
	return pc >= (uint64_t)start && pc < (uint64_t)end;
}

static struct place locate(uint64_t host_pc)
{
	const struct block *block = cache_block_at(host_pc);
	if (!block || block->emulated)
		return (struct place){0};
	const struct op *ops = cache_ops(block);
	uint64_t offset = host_pc - cache_host_pc(block);
	uint32_t after = 0;
	while (after < block->count && ops[after].offset <= offset)
		after++;
	if (after == 0)
		return (struct place){0};
	return (struct place){block, after - 1, ops[after - 1].offset == offset};
}

static void divert_to_dispatcher(greg_t *host)
{
	host[REG_RIP] = (greg_t)enter_interrupted;
	host[REG_EFL] = FLAGS_INITIAL;
}

/* Takes the guest's registers, and leaves translated code. */
static void capture_registers(struct thread *thread, ucontext_t *ucontext, uint32_t borrowed)
{
	struct context *context = &thread->context;
	struct context host;
	signal_context_capture(ucontext, &host);

	if (!(borrowed & OP_HOLDS_GUEST_R11))
		context->cursor = (uint32_t *)host.registers[R11];
	uint32_t in_slots = borrowed & OP_HOLDS_GUEST_R11 ? borrowed & ~OP_HOLDS_GUEST_R11
							  : borrowed | 1u << R11;
	for (unsigned reg = 0; reg < NO_REG; reg++) {
		if (!(in_slots >> reg & 1))
			context->registers[reg] = host.registers[reg];
	}
	context->flags = host.flags & ~(uint64_t)(thread->signals.own_trap_flag ? FLAG_TRAP : 0);
	thread->signals.own_trap_flag = thread->signals.op_passed = false;
	divert_to_dispatcher(ucontext->uc_mcontext.gregs);
}

/* The same just before an op. */
static void capture(struct thread *thread, ucontext_t *ucontext, struct place place)
{
	const struct op *ops = cache_ops(place.block);
	capture_registers(thread, ucontext, ops[place.index].borrowed);
	thread->context.pc = place.block->pc;
	for (uint32_t i = 0; i < place.index; i++)
		thread->context.pc += ops[i].length;
	log_stop_in_block(thread, place.block, place.index);
}

/* Makes sure that the dispatcher runs before any more of the guest does. */
static void head_for_dispatcher(struct thread *thread, ucontext_t *ucontext)
{
	greg_t *host = ucontext->uc_mcontext.gregs;
	uint64_t pc = (uint64_t)host[REG_RIP];
	if (cache_contains(pc)) {
		struct place place = locate(pc);
		if (place.at_op) {
			capture(thread, ucontext, place);
		} else if (!(host[REG_EFL] & FLAG_TRAP)) {
			host[REG_EFL] |= FLAG_TRAP;
			thread->signals.own_trap_flag = true;
		}
	} else if (is_within(pc, resume_guest, resume_guest_end)) {
		divert_to_dispatcher(host);
	} else if (is_within(pc, gate_check, gate_returned)) {
		/* The gate clears rcx, and the syscall instruction sets it. */
		bool restarted = host[REG_RCX] == (greg_t)gate_returned;
		host[REG_RAX] = restarted ? CALL_RESTARTED : CALL_NOT_STARTED;
		host[REG_RIP] = (greg_t)gate_returned;
	}
}

void signal_raise_fault(struct thread *thread, int number, int code, uint64_t address)
{
	struct fault *fault = &thread->signals.fault;
	*fault = (struct fault){.info = {.si_signo = number, .si_code = code}};
	fault->info.si_addr = (void *)address;
	if (number == SIGTRAP) {
		fault->trap_number = TRAP_NUMBER_DEBUG;
	} else if (number == SIGILL) {
		fault->trap_number = TRAP_NUMBER_INVALID_OPCODE;
	} else if (code == SI_KERNEL) {
		fault->trap_number = TRAP_NUMBER_PROTECTION;
	} else {
		bool present = number == SIGSEGV && code == SEGV_ACCERR;
		fault->trap_number = TRAP_NUMBER_PAGE_FAULT;
		fault->error_code = PAGE_FAULT_USER_FETCH | (present ? PAGE_FAULT_PRESENT : 0);
		fault->address = address;
	}
	thread->context.attention = 1;
}

/* The trap flag stops after each host instruction. The guest's is owed one trap for each op. */
static void on_step(struct thread *thread, greg_t *host)
{
	struct signal_state *signals = &thread->signals;
	uint64_t pc = (uint64_t)host[REG_RIP];
	if (signals->op_passed) {
		signals->op_passed = false;
		signal_raise_fault(thread, SIGTRAP, TRAP_TRACE, 0);
	}
	if (!cache_contains(pc)) {
		signals->held_trap_flag = !signals->own_trap_flag && (host[REG_EFL] & FLAG_TRAP);
		signals->own_trap_flag = false;
		host[REG_EFL] &= ~(greg_t)FLAG_TRAP;
	} else if (!thread->context.attention) {
		signals->op_passed = locate(pc).at_op;
	}
}

static void note_fault(struct thread *thread, const siginfo_t *info, const greg_t *host)
{
	thread->signals.fault = (struct fault){*info, (uint64_t)host[REG_TRAPNO],
					       (uint64_t)host[REG_ERR], (uint64_t)host[REG_CR2]};
	thread->context.attention = 1;
}

/* Returns whether the thread may just carry on. */
static bool on_fault(struct thread *thread, const siginfo_t *info, ucontext_t *ucontext)
{
	greg_t *host = ucontext->uc_mcontext.gregs;
	uint64_t pc = (uint64_t)host[REG_RIP];
	if (settings.replays && info->si_signo == SIGSEGV && info->si_code == SEGV_ACCERR &&
	    pages_take_fault((uint64_t)info->si_addr, host[REG_ERR] & PAGE_FAULT_WRITE,
			     !cache_contains(pc)))
		return true;
	if (is_within(pc, guarded_copy, guarded_failed)) {
		host[REG_RIP] = (greg_t)guarded_failed;
		signal_frame_return_quietly(ucontext);
	}
	if (!cache_contains(pc))
		runtime_fail("the runtime crashed",
			     "the program may have overwritten it; if not, please report this");

	/* A stamp takes two words, so it can meet the guard page with one to spare. */
	const uint32_t *cursor = (const uint32_t *)host[REG_R11];
	if (info->si_addr >= (void *)thread->log_end && info->si_addr <= (void *)(cursor + 1) &&
	    (cursor == thread->log_end || cursor + 1 == thread->log_end)) {
		if (settings.replays) {
			capture_registers(thread, ucontext, 0);
			thread->context.pc = cache_block_at(pc)->pc;
			return true;
		}
		bool just_probed = thread->probes.cursor == cursor;
		log_next_buffer(thread);
		thread->probes.cursor = just_probed ? thread->context.cursor : NULL;
		host[REG_R11] = (greg_t)thread->context.cursor;
		detach_notice_recorder(thread);
		return false;
	}

	struct place place = locate(pc);
	const uint8_t *changed = place.at_op ? NULL : change_check_failure_of((const uint8_t *)pc);
	if (changed) {
		host[REG_RIP] = (greg_t)changed;
		return false;
	}
	if (!place.block)
		runtime_fail("translated code crashed", "please report this");
	note_fault(thread, info, host);
	capture(thread, ucontext, place);
	return true;
}

/* A debugger that shares the terminal hears Ctrl-C too, and stops the program itself. */
static bool only_wakes(const struct thread *thread, const siginfo_t *info)
{
	return detach_is_kick(info) || (info->si_signo == SIGINT && info->si_code == SI_KERNEL &&
					thread->debug.is_on && settings.shares_terminal);
}

static void on_asynchronous(struct thread *thread, const siginfo_t *info, ucontext_t *ucontext)
{
	struct signal_state *signals = &thread->signals;
	uint64_t bit = SIGNAL_BIT(info->si_signo);
	if (only_wakes(thread, info)) {
		signals->kicked = true;
	} else if (bit & FAULT_SIGNALS) {
		uint64_t below = FAULT_SIGNALS & (bit - 1);
		unsigned slot = 0;
		for (; below; below &= below - 1)
			slot++;
		signals->caught[slot] = *info;
	} else {
		signals->caught[FAULT_SIGNAL_COUNT] = *info;
		ucontext->uc_sigmask.__val[0] |= ~FAULT_SIGNALS;
	}
	thread->context.attention = 1;
}

/* Kicks that come one upon another would pile their frames up, so each takes over the return that
 * it interrupts. */
static ucontext_t *frame_to_return_by(ucontext_t *ucontext)
{
	const greg_t *host = ucontext->uc_mcontext.gregs;
	if (!is_within((uint64_t)host[REG_RIP], return_unmasked, return_unmasked_end))
		return ucontext;
	ucontext_t *outer = (ucontext_t *)(host[REG_RSP] + RETURN_STACK_BYTES);
	outer->uc_sigmask.__val[0] = ucontext->uc_sigmask.__val[0];
	return outer;
}

void signal_catch(int number, siginfo_t *info, void *ucontext)
{
	struct thread *thread = thread_current();
	greg_t *host = ((ucontext_t *)ucontext)->uc_mcontext.gregs;
	/* The kernel clears the other flags for a handler, but not this one. */
	if (host[REG_EFL] & FLAG_ALIGNMENT)
		__builtin_ia32_writeeflags_u64(FLAGS_INITIAL);
	signal_frame_learn(ucontext);

	bool from_processor = (SIGNAL_BIT(number) & FAULT_SIGNALS) && info->si_code > 0 &&
			      !(number == SIGBUS && info->si_code == BUS_MCEERR_AO);
	if (!from_processor)
		on_asynchronous(thread, info, ucontext);
	else if (number == SIGTRAP && info->si_code == TRAP_TRACE)
		on_step(thread, host);
	else if (number == SIGTRAP)
		note_fault(thread, info, host); /* int3 and the like have already run */
	else if (on_fault(thread, info, ucontext))
		return;
	else if (thread_may_restart(thread))
		thread->context.attention = 1; /* a signal could go unseen in the quiet return */

	/* Our own traps, such as the steps out of a block, must not cost the guest its sleep. */
	bool is_quiet = only_wakes(thread, info) ||
			(from_processor && thread->context.attention && thread_may_restart(thread));
	if (only_wakes(thread, info))
		ucontext = frame_to_return_by(ucontext);
	if (thread->context.attention)
		head_for_dispatcher(thread, ucontext);
	if (is_quiet)
		signal_frame_return_quietly(ucontext);
}
