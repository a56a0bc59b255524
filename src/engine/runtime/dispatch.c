#include "engine/runtime/dispatch.h"

#include <cpuid.h>

#include "engine/footprint.h"
#include "engine/fuzz/fork_server.h"
#include "engine/machine/machine.h"
#include "engine/machine/pages.h"
#include "engine/machine/watch.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/detach.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/probes.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/signals.h"
#include "engine/runtime/syscalls.h"
#include "engine/state/chaos.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/state/turn.h"

/* Of leaf 7, subleaf 1: AVX-VNNI, AVX512-BF16 and the fast rep strings. Zydis 4.0 can't decode the
 * other extensions there, so the program must not choose them. */
#define DECODABLE_LEAF_7_1 0x1c30u

#define CPUID_RESULTS (1u << RAX | 1u << RBX | 1u << RCX | 1u << RDX)

/* How the thread came to want its next block, so that next time it goes there directly. */
struct arrival {
	uint32_t exit;
	uint32_t epoch;
	uint8_t passes; /* of that exit, before this one */
	bool by_lookup;
	bool past_probe;
	uint8_t for_debugger; /* an enum debug_arrival */
};

static void emulate_cpuid(struct context *context)
{
	uint32_t leaf = (uint32_t)context->registers[RAX];
	uint32_t subleaf = (uint32_t)context->registers[RCX];
	uint32_t eax, ebx, ecx, edx;
	__cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
	if (leaf == 7 && subleaf == 1) {
		eax &= DECODABLE_LEAF_7_1;
		ebx = ecx = edx = 0;
	}
	context->registers[RAX] = eax;
	context->registers[RBX] = ebx;
	context->registers[RCX] = ecx;
	context->registers[RDX] = edx;
}

static void emulate_interrupt_return(struct thread *thread, uint32_t run)
{
	struct context *context = &thread->context;
	struct {
		uint64_t pc, cs, flags, stack, ss;
	} frame;
	if (!guest_read(&frame, context->registers[RSP], sizeof(frame)) ||
	    (uint16_t)frame.cs != USER_CODE_SEGMENT || !is_canonical(frame.pc))
		detach_thread(thread, TRAIL_GAP_UNTRACED, "an iret left 64-bit code");
	if (!settings.replays)
		log_run(thread, run);
	context->pc = frame.pc;
	context->flags = (frame.flags & USER_FLAGS) | FLAGS_INITIAL;
	context->registers[RSP] = frame.stack;
}

static void emulate(struct thread *thread, const struct exit *exit)
{
	const struct block *block = cache_block(exit->block);
	uint32_t run =
		block->left_out ? footprint_word(exit->block, block->ending) : exit->block << 8 | 1;
	uint64_t next_pc = block->pc + block->size;
	enum insn_kind kind = exit->detail;
	if (block->quiet)
		log_stop_in_block(thread, block, 0);
	cache_leave(thread);
	if (thread->context.attention)
		return;
	if (settings.replays) {
		if (!machine_count_emulated(thread, run, kind < INSN_CONTROL))
			return;
		if (kind == INSN_INTERRUPT_RETURN)
			emulate_interrupt_return(thread, run);
		else
			thread->context.pc = next_pc;
		return;
	}

	switch (kind) {
	case INSN_SYSCALL:
		if (!debug_area || debug_allow_call(thread))
			syscall_perform(thread, run, next_pc);
		break;
	case INSN_SYSCALL_32:
		syscall_perform_32(thread, run, next_pc);
		break;
	case INSN_CPUID:
		log_run(thread, run);
		emulate_cpuid(&thread->context);
		thread->context.pc = next_pc;
		state_log_registers(thread, STATE_OBSERVED, CPUID_RESULTS);
		break;
	case INSN_CONTROL:
		log_run(thread, run);
		thread->context.pc = next_pc;
		probes_control(thread);
		break;
	case INSN_INTERRUPT_RETURN:
		emulate_interrupt_return(thread, run);
		break;
	default:
		detach_thread(
			thread, TRAIL_GAP_UNTRACED,
			"the program uses a far jump, or %gs in a way that can't be followed");
	}
	if ((thread->context.flags & FLAG_TRAP) && kind >= INSN_CPUID)
		signal_raise_fault(thread, SIGTRAP, TRAP_TRACE, 0);
}

/* It is the branch to a non-canonical address that faults, so its effects are undone. */
static void undo_wild_branch(struct thread *thread)
{
	struct context *context = &thread->context;
	signal_raise_fault(thread, SIGSEGV, SI_KERNEL, 0);
	if (settings.logs_nothing)
		return;
	const struct block *block = cache_block(context->cursor[-1] >> 8);
	if (block->ending == TRAIL_ENDING_RETURN)
		context->registers[RSP] -= sizeof(uint64_t) + block->popped;
	else if (block->ending == TRAIL_ENDING_INDIRECT_CALL)
		context->registers[RSP] += sizeof(uint64_t);
	context->pc = block->pc + block->size - cache_ops(block)[block->count - 1].length;
	if (block->left_out)
		log_correct_run(thread, 0);
	log_stop_in_block(thread, block, block->count - 1u);
}

static void forget_changed_block(struct thread *thread, const struct exit *exit, uint32_t epoch)
{
	struct block *block = cache_block(exit->block);
	log_stop_in_block(thread, block, exit->detail);
	probes_note_interruption(thread);
	cache_leave(thread);
	space_lock();
	if (cache_epoch() == epoch)
		cache_forget_block(block);
	space_unlock();
}

static void observe(struct thread *thread, const struct exit *exit)
{
	const struct block *block = cache_block(exit->block);
	uint8_t kind = exit->detail;
	uint8_t length = cache_ops(block)[block->count - 1].length;
	cache_leave(thread);
	state_observe(thread, kind, length);
}

/* Brings the context to a guest instruction, and leaves the cache. */
static struct arrival settle(struct thread *thread)
{
	struct context *context = &thread->context;
	struct arrival arrival = {.epoch = cache_epoch()};
	if (context->exit == EXIT_LOOKUP_MISS) {
		arrival.by_lookup = is_canonical(context->pc);
		if (!arrival.by_lookup)
			undo_wild_branch(thread);
	} else if (context->exit != EXIT_INTERRUPTED && debug_area &&
		   cache_exit(context->exit)->kind == EXIT_WATCH) {
		arrival.for_debugger = debug_leave_at_access(thread, cache_exit(context->exit));
	} else if (context->exit != EXIT_INTERRUPTED) {
		struct exit *exit = cache_exit(context->exit);
		arrival.passes = exit->passes++;
		context->pc = exit->target;
		arrival.past_probe = exit->kind == EXIT_PROBE;
		/* A signal may come next. */
		if (exit->kind == EXIT_BRANCH && exit->detail)
			log_run(thread, footprint_word(0, TRAIL_ENDING_JUMP));
		if (exit->kind == EXIT_BRANCH)
			arrival.exit = context->exit;
		else if (exit->kind == EXIT_OBSERVE)
			observe(thread, exit);
		else if (exit->kind == EXIT_PROBE && debug_area)
			arrival.for_debugger = ARRIVAL_PROBE;
		else if (exit->kind == EXIT_PROBE)
			probes_visit(thread);
		else if (exit->kind == EXIT_CHANGED)
			forget_changed_block(thread, exit, arrival.epoch);
		else
			emulate(thread, exit);
	}
	cache_leave(thread);
	return arrival;
}

/* Gives up the lock. */
static const struct block *enter_or_fault(struct thread *thread, const struct block *block,
					  const struct cache_failure *failure)
{
	if (block)
		cache_enter(thread);
	space_unlock();
	if (!block)
		signal_raise_fault(thread, failure->signal, failure->code, failure->address);
	return block;
}

/* Returns inside the cache, or NULL outside it if the guest can't run that address. */
static const struct block *find_block(struct thread *thread, struct arrival arrival)
{
	struct context *context = &thread->context;
	if (!arrival.exit && !arrival.by_lookup) {
		cache_enter(thread);
		const struct block *known = cache_find(context->pc);
		if (known)
			return known;
		cache_leave(thread);
	}

	struct cache_failure failure;
	space_lock();
	struct block *block =
		cache_get(context->pc, context->registers[RSP], arrival.by_lookup, &failure);
	if (block && arrival.exit && arrival.epoch == cache_epoch())
		cache_link(arrival.exit, block);
	return enter_or_fault(thread, block, &failure);
}

/* Like find_block(), for at most `count` instructions. */
static const struct block *make_partial_block(struct thread *thread, uint32_t count)
{
	struct cache_failure failure;
	space_lock();
	struct block *block = cache_get_partial(thread->context.pc, thread->context.registers[RSP],
						count, &failure);
	return enter_or_fault(thread, block, &failure);
}

static const struct block *next_replayed_block(struct thread *thread, struct arrival arrival)
{
	for (;; arrival = (struct arrival){0}) {
		if (machine_advance(thread))
			arrival = (struct arrival){0};
		const struct block *block = find_block(thread, arrival);
		uint32_t allowed = block ? machine_allow(thread) : 0;
		if (block && (block->count > allowed || machine_is_stepping())) {
			cache_leave(thread);
			machine_visit(thread);
			block = make_partial_block(thread, machine_is_stepping() ? 1 : allowed);
		}
		pages_close_fetched(allowed ? thread->context.pc : 0);
		if (block)
			return block;
	}
}

static void attend(struct thread *thread, struct arrival *arrival)
{
	probes_note_interruption(thread);
	signal_deliver(thread);
	detach_if_due(thread);
	turn_pass_if_over(thread);
	*arrival = (struct arrival){0};
}

static const struct block *next_debugged_block(struct thread *thread, struct arrival *arrival)
{
	for (;; *arrival = (struct arrival){0}) {
		bool has_branched = arrival->exit || arrival->by_lookup;
		bool is_alone =
			debug_check(thread, has_branched ? ARRIVAL_BRANCH : arrival->for_debugger);
		if (thread->context.attention) {
			attend(thread, arrival);
			continue;
		}
		const struct block *block =
			is_alone ? debug_step_block(thread) : find_block(thread, *arrival);
		if (block)
			return block;
	}
}

static const struct block *next_recorded_block(struct thread *thread, struct arrival *arrival)
{
	if (fork_server_address && thread->context.pc == fork_server_address) {
		fork_server_serve(thread);
		*arrival = (struct arrival){0};
	}
	if (shared_step(thread)) {
		const struct block *alone =
			signal_withdraw_attention(thread) ? make_partial_block(thread, 1) : NULL;
		if (alone)
			return alone;
		shared_cancel_step();
	}
	if (debug_area)
		return next_debugged_block(thread, arrival);
	if (arrival->exit && settings.chaos_seed && !chaos_visit(thread, arrival->passes))
		arrival->exit = 0;
	for (;;) {
		if (thread->context.attention)
			attend(thread, arrival);
		const struct block *block = find_block(thread, *arrival);
		if (block)
			return block;
	}
}

void dispatch(struct thread *thread)
{
	struct context *context = &thread->context;
	if (thread->signals.held_trap_flag)
		context->flags |= FLAG_TRAP;
	thread->signals.held_trap_flag = thread->signals.op_passed = false;

	if (settings.replays && context->exit < EXIT_INTERRUPTED &&
	    machine_watch_exit(thread, cache_exit(context->exit)))
		resume_guest();

	struct arrival arrival = settle(thread);
	const struct block *block = settings.replays ? next_replayed_block(thread, arrival)
						     : next_recorded_block(thread, &arrival);
	context->host_pc = cache_host_pc(block) + (arrival.past_probe ? block->probe_size : 0);
	/* A quiet block may start with its first op, and then no trap comes before that. */
	if (block->quiet && !block->emulated)
		thread->signals.op_passed =
			(context->flags & FLAG_TRAP) && !cache_ops(block)->offset;
	resume_guest();
}
