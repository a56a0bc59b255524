#include "engine/state/shared.h"

#include <sys/mman.h>

#include "engine/runtime/guest_memory.h"
#include "engine/state/state.h"
#include "engine/state/views.h"
#include "engine/sys.h"
#include "engine/translator/observed.h"

#define STEP_PAGES_MAX 40 /* a gather can touch 32 */
#define WIDEST_ACCESS 64
#define GUEST_REGISTERS ((1u << STATE_FS_BASE) - 1)

struct ranges shared_ranges;
static bool is_exposed;

static struct {
	uint64_t addresses[STEP_PAGES_MAX]; /* of its fault on each page */
	size_t page_count;		    /* 0 between steps */
	struct context before;
	uint8_t code[INSN_BYTES_MAX];
} step;

bool shared_is_hidden(const struct range *range)
{
	return range && range->value && !(range->value & PROT_EXEC);
}

static void protect_all(bool exposed)
{
	for (size_t i = 0; i < shared_ranges.count; i++) {
		const struct range *range = &shared_ranges.items[i];
		if (shared_is_hidden(range))
			SYS(mprotect, range->start, range->end - range->start,
			    exposed ? range->value : PROT_NONE);
	}
	is_exposed = exposed;
}

void shared_expose_all(void)
{
	if (!is_exposed)
		protect_all(true);
}

bool shared_is_exposed(void)
{
	return is_exposed;
}

void shared_hide(void)
{
	if (is_exposed && state_is_on)
		protect_all(false);
}

void shared_cancel_step(void)
{
	while (step.page_count)
		SYS(mprotect, page_down(step.addresses[--step.page_count]), PAGE_BYTES, PROT_NONE);
}

static bool is_string_move(const uint8_t *opcode)
{
	return (opcode[0] & 0xfe) == 0xa4;
}

static bool is_pop_to_memory(const uint8_t *opcode)
{
	return opcode[0] == 0x8f && opcode[1] < 0xc0 && !(opcode[1] & 0x38);
}

static bool may_load_vectors(const uint8_t *opcode)
{
	if (opcode[0] != 0x0f)
		return opcode[0] == 0x62 || (opcode[0] & 0xfe) == 0xc4 ||
		       (opcode[0] & 0xf8) == 0xd8 || opcode[0] == 0x8f;
	return (opcode[1] & 0xf0) != 0xb0 && (opcode[1] & 0xf0) != 0x40 &&
	       (opcode[1] & 0xfe) != 0xc0;
}

/* A string instruction may have gone on to either end of the page. */
static void log_other_views(struct thread *thread, const uint8_t *opcode)
{
	bool is_string = is_string_move(opcode) || (opcode[0] & 0xfe) == 0xaa;
	for (size_t i = 0; i < step.page_count; i++) {
		uint64_t address = step.addresses[i];
		if (is_string)
			views_follow_store(thread, page_down(address), PAGE_BYTES);
		else
			views_follow_store(thread, address, WIDEST_ACCESS);
	}
}

/* Replay runs the instruction on what it last saw. These entries put right whatever that got wrong.
 */
static void log_results(struct thread *thread)
{
	const uint64_t *now = thread->context.registers;
	const uint64_t *before = step.before.registers;
	const uint8_t *opcode = insn_skip_prefixes(step.code, sizeof(step.code) - 1);
	if (thread->context.pc == step.before.pc && now[RSP] == before[RSP])
		state_log_interrupt(thread);
	state_log_registers(thread, STATE_REGISTERS, GUEST_REGISTERS);
	if (may_load_vectors(opcode))
		state_log_vectors(thread);
	if (is_string_move(opcode) && now[RDI] >= before[RDI])
		state_log_memory(thread, before[RDI], now[RDI] - before[RDI], STATE_BY_INSTRUCTION);
	else if (is_string_move(opcode))
		state_log_memory(thread, now[RDI] + 1, before[RDI] - now[RDI] + 7,
				 STATE_BY_INSTRUCTION);
	if (opcode[0] == 0xff && now[RSP] < before[RSP])
		state_log_memory(thread, now[RSP], before[RSP] - now[RSP], STATE_BY_INSTRUCTION);
	if (is_pop_to_memory(opcode) && now[RSP] > before[RSP]) {
		uint8_t length = (uint8_t)(thread->context.pc - step.before.pc);
		state_log_memory(thread, state_operand_address(&thread->context, step.code, length),
				 now[RSP] - before[RSP], STATE_BY_INSTRUCTION);
	}
	log_other_views(thread, opcode);
}

/* The range that the thread has just faulted on only because it is hidden, or NULL. */
static const struct range *faulted_range(const struct thread *thread)
{
	const siginfo_t *info = &thread->signals.fault.info;
	uint64_t address = (uint64_t)info->si_addr;
	if (info->si_signo != SIGSEGV || info->si_code != SEGV_ACCERR ||
	    address == thread->context.pc)
		return NULL;
	for (size_t i = 0; i < step.page_count; i++) {
		if (page_down(step.addresses[i]) == page_down(address))
			return NULL;
	}
	const struct range *range = ranges_find(&shared_ranges, address, address + 1);
	return shared_is_hidden(range) ? range : NULL;
}

static bool has_progressed(const struct context *now)
{
	return now->pc != step.before.pc || now->registers[RCX] != step.before.registers[RCX];
}

bool shared_step(struct thread *thread)
{
	if (!state_is_on || !shared_ranges.count)
		return false;
	const struct range *range = faulted_range(thread);
	if (step.page_count) {
		log_results(thread);
		if (!range || has_progressed(&thread->context) || step.page_count == STEP_PAGES_MAX)
			shared_cancel_step();
	}
	if (!range || !state_is_on)
		return false;

	uint64_t address = (uint64_t)thread->signals.fault.info.si_addr;
	thread->signals.fault.info.si_signo = 0;
	step.before = thread->context;
	step.addresses[step.page_count++] = address;
	for (size_t size = sizeof(step.code); size && !guest_read(step.code, step.before.pc, size);)
		size--;
	SYS(mprotect, page_down(address), PAGE_BYTES, range->value);
	uint64_t on_page = PAGE_BYTES - address % PAGE_BYTES;
	state_log_interrupt(thread);
	state_log_memory(thread, address, on_page < WIDEST_ACCESS ? on_page : WIDEST_ACCESS,
			 STATE_BY_OTHERS);
	return true;
}
