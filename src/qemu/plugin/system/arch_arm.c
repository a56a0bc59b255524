/* 32-bit Arm: the A and R profiles, and then the M profile. */
#include "base/array.h"
#include "base/little_endian.h"
#include "qemu/plugin/system/arch.h"

#define CORE_REGISTERS \
	"pc", "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", \
		"sp", "lr"

enum {
	R0 = REGISTER_ARGUMENT,
	SP = R0 + 13,
	LR,
	PSR,
	/* A and R. Those that a secure world banks are followed by its copy. */
	SCTLR,
	VBAR = SCTLR + 2,
	DFAR = VBAR + 2,
	MVBAR = DFAR + 2,
	/* M. */
	PSP = PSR + 1,
	CONTROL,
};

enum {
	MODE_USER = 0x10,
	MODE_FIQ,
	MODE_IRQ,
	MODE_SUPERVISOR,
	MODE_MONITOR = 0x16,
	MODE_ABORT,
	MODE_UNDEFINED = 0x1b,
	MODE_FIELD = 0x1f,
};

#define PSR_THUMB 0x20u
#define SCTLR_MMU 1u
#define SCTLR_HIGH_VECTORS 0x2000u
#define HIGH_VECTORS 0xffff0000u
#define LINUX_VECTOR_STUBS 0xffff1000u
#define VECTOR_TABLE_BYTES 0x20u
#define LINUX_LOWEST_TEXT 0xc0000000u
#define MCR_TPIDRURO 0xee0d0f70u /* mcr p15, 0, r0, c13, c0, 3 */
#define MCR_REGISTER_SHIFT 12

static uint8_t instructions_left_in_it(uint64_t psr)
{
	unsigned mask = (unsigned)((psr >> 25 & 3) | (psr >> 8 & 0xc));
	return mask ? (uint8_t)(4 - __builtin_ctz(mask)) : 0;
}

static struct mode read_mode(struct cpu *cpu, uint64_t address)
{
	(void)address;
	uint64_t psr = cpu_read(cpu, PSR);
	return (struct mode){
		.isa = psr & PSR_THUMB ? TRAIL_ISA_THUMB : TRAIL_ISA_ARM,
		.level = (psr & MODE_FIELD) != MODE_USER,
		.conditional_instructions = instructions_left_in_it(psr),
	};
}

/* Returns which world's table it is, or -1. */
static int world_of_table(struct cpu *cpu, uint64_t table, bool is_monitor)
{
	for (unsigned world = 0; world < 2; world++) {
		unsigned base = (is_monitor ? MVBAR : VBAR) + world;
		if (!cpu->registers[SCTLR + world].exists)
			continue;
		bool is_high = !is_monitor && cpu_read(cpu, SCTLR + world) & SCTLR_HIGH_VECTORS;
		if (table == (is_high ? HIGH_VECTORS : cpu_read(cpu, base)))
			return (int)world;
	}
	return -1;
}

static bool read_exception(struct cpu *cpu, uint64_t address, unsigned level, bool is_sure,
			   struct exception *out)
{
	static const struct {
		const char *name;
		enum trail_exception_type type;
		uint8_t mode;
		uint8_t lr_offset;
	} vectors[VECTOR_TABLE_BYTES / 4] = {
		[1] = {"undefined instruction", TRAIL_EXCEPTION_FAULT, MODE_UNDEFINED, 4},
		[2] = {"svc", TRAIL_EXCEPTION_CALL, MODE_SUPERVISOR, 0},
		[3] = {"prefetch abort", TRAIL_EXCEPTION_FAULT, MODE_ABORT, 4},
		[4] = {"data abort", TRAIL_EXCEPTION_FAULT, MODE_ABORT, 8},
		[6] = {"irq", TRAIL_EXCEPTION_INTERRUPT, MODE_IRQ, 4},
		[7] = {"fiq", TRAIL_EXCEPTION_INTERRUPT, MODE_FIQ, 4},
	};
	(void)level;
	(void)is_sure;
	uint32_t number = address % VECTOR_TABLE_BYTES / 4;
	if (address % 4 || !vectors[number].name)
		return false;
	uint64_t mode = cpu_read(cpu, PSR) & MODE_FIELD;
	if (mode != vectors[number].mode && mode != MODE_MONITOR)
		return false;
	int world =
		world_of_table(cpu, address - address % VECTOR_TABLE_BYTES, mode == MODE_MONITOR);
	if (world < 0)
		return false;

	/* QEMU does not show the saved status, so the code that ran last stands in for it. */
	uint64_t lr = cpu_read(cpu, LR);
	bool was_thumb = cpu->last->mode.isa == TRAIL_ISA_THUMB || lr % 4;
	*out = (struct exception){
		.type = vectors[number].type,
		.number = number,
		.name = mode == MODE_MONITOR && number == 2 ? "smc" : vectors[number].name,
		.pc = (uint32_t)(lr - (number == 1 && was_thumb ? 2 : vectors[number].lr_offset)),
		.handler = address,
		.address = number == 4 ? cpu_read(cpu, DFAR + (unsigned)world) : 0,
		.from_level = cpu->last->mode.level,
	};
	if (cpu->last->returns_from_exception)
		out->from_level = out->pc >= (cpu->last->address & LINUX_LOWEST_TEXT);
	return true;
}

/* That is how Linux gets from the mode of each exception to the supervisor's. */
static bool feigns_return(const struct placement *block, uint64_t next)
{
	return block->address - LINUX_VECTOR_STUBS < VM_PAGE_BYTES && next < HIGH_VECTORS;
}

static enum switch_kind classify_switch(struct mode mode, const uint8_t *bytes, size_t size,
					unsigned *source)
{
	uint32_t word;
	if (size != sizeof(word))
		return SWITCH_NONE;
	memcpy(&word, bytes, sizeof(word));
	little_endian_fields(&word, "4");
	if (mode.isa == TRAIL_ISA_THUMB)
		word = word << 16 | word >> 16;
	if ((word & ~(0xfu << MCR_REGISTER_SHIFT)) != MCR_TPIDRURO)
		return SWITCH_NONE;
	*source = R0 + (word >> MCR_REGISTER_SHIFT & 0xf);
	return *source <= LR ? SWITCH_TASK : SWITCH_NONE;
}

/* The kernel runs where it was linked. */
static uint64_t find_anchor(struct cpu *cpu, uint64_t address, uint64_t known)
{
	return known || (address >= LINUX_LOWEST_TEXT &&
			 (cpu_read(cpu, SCTLR) | cpu_read(cpu, SCTLR + 1)) & SCTLR_MMU);
}

const struct arch arch_arm = {
	.registers = {CORE_REGISTERS, "cpsr", "SCTLR", "SCTLR_S", "VBAR", "VBAR_S", "DFAR",
		      "DFAR_S", "MVBAR", "MVBAR_S"},
	.address_mask = UINT32_MAX,
	.untraced = "code that QEMU could not read",
	.read_mode = read_mode,
	.read_exception = read_exception,
	.has_known_vectors = true,
	.feigns_return = feigns_return,
	.classify_switch = classify_switch,
	.calls = &(const struct linux_calls){TRAIL_ISA_ARM, R0 + 7, LR, 11, 387, 1, 248, 119, 173},
	.find_anchor = find_anchor,
};

#define XPSR_EXCEPTION 0x1ffu
#define CONTROL_UNPRIVILEGED 1u
#define EXC_RETURN_PREFIX 0xff000000u
#define EXC_RETURN_PROCESS_STACK 4u
#define LEVEL_HANDLER 2

static struct mode read_m_mode(struct cpu *cpu, uint64_t address)
{
	(void)address;
	uint64_t psr = cpu_read(cpu, PSR);
	bool is_handler = psr & XPSR_EXCEPTION;
	return (struct mode){
		.isa = TRAIL_ISA_THUMB,
		.level = is_handler ? LEVEL_HANDLER
				    : !(cpu_read(cpu, CONTROL) & CONTROL_UNPRIVILEGED),
		.conditional_instructions = instructions_left_in_it(psr),
		.is_watched = is_handler,
	};
}

/* Ends the exceptions that are nested in `number`: all, for thread mode's 0. Returns how many. */
static unsigned unwind_to(struct cpu *cpu, uint32_t number)
{
	unsigned depth = cpu->nesting;
	while (depth && cpu->active[depth - 1].number != number)
		depth--;
	unsigned returns = number && !depth ? 0 : cpu->nesting - depth;
	cpu->nesting -= returns;
	return returns;
}

static bool starts_m_handler(const struct cpu *cpu, uint32_t number, uint64_t address)
{
	for (unsigned i = 0; i < cpu->nesting; i++) {
		/* An exception that is pending again follows its own return. */
		if (cpu->active[i].number == number)
			return i + 1 == cpu->nesting && cpu->active[i].handler == address &&
			       ending_is_indirect(cpu->last->ending);
	}
	return number != 0;
}

/* What the processor pushed as it took an exception. */
struct m_frame {
	uint32_t r0_to_r3[4], r12, lr, pc, psr;
};

static bool read_m_frame(struct cpu *cpu, uint64_t exc_return, uint64_t main_stack,
			 struct m_frame *out)
{
	return exc_return >= EXC_RETURN_PREFIX &&
	       cpu_read_numbers(
		       cpu, exc_return & EXC_RETURN_PROCESS_STACK ? cpu_read(cpu, PSP) : main_stack,
		       out, sizeof(*out), sizeof(out->pc));
}

static void enter_m_handler(struct cpu *cpu, uint32_t number, uint64_t handler,
			    const struct m_frame *frame, struct transition *out)
{
	static const char *const names[] = {
		[2] = "NMI",	    [3] = "HardFault",	 [4] = "MemManage", [5] = "BusFault",
		[6] = "UsageFault", [7] = "SecureFault", [11] = "SVCall",   [12] = "DebugMonitor",
		[14] = "PendSV",    [15] = "SysTick",
	};
	if (frame) {
		/* A handler that chains to the next leaves its frame to that one. */
		out->returns += unwind_to(cpu, frame->psr & XPSR_EXCEPTION);
		out->taken[out->count++] = (struct exception){
			.type = number == 11		     ? TRAIL_EXCEPTION_CALL
				: number >= 3 && number <= 7 ? TRAIL_EXCEPTION_FAULT
							     : TRAIL_EXCEPTION_INTERRUPT,
			.number = number,
			.name = number < ARRAY_LENGTH(names) ? names[number] : NULL,
			.pc = frame->pc,
			.handler = handler,
			.from_level = cpu->last->mode.level,
		};
	}
	if (cpu->nesting < CPU_NESTING_MAX)
		cpu->active[cpu->nesting++] = (struct active_exception){number, handler};
}

static void read_m_transition(struct cpu *cpu, const struct placement *now, struct transition *out)
{
	uint32_t number = now->mode.is_watched ? cpu_read(cpu, PSR) & XPSR_EXCEPTION : 0;
	if (!starts_m_handler(cpu, number, now->address)) {
		out->returns = unwind_to(cpu, number);
		return;
	}
	uint64_t stack = cpu_read(cpu, SP);
	struct m_frame frame, outer;
	bool has_frame = read_m_frame(cpu, cpu_read(cpu, LR), stack, &frame);
	/* It may have interrupted a handler before that one's first instruction. */
	if (has_frame && starts_m_handler(cpu, frame.psr & XPSR_EXCEPTION, frame.pc) &&
	    read_m_frame(cpu, frame.lr, stack + sizeof(frame), &outer))
		enter_m_handler(cpu, frame.psr & XPSR_EXCEPTION, frame.pc, &outer, out);
	enter_m_handler(cpu, number, now->address, has_frame ? &frame : NULL, out);
}

const struct arch arch_cortex_m = {
	.registers = {CORE_REGISTERS, "xpsr", "psp", "control"},
	.address_mask = UINT32_MAX,
	.untraced = "code that QEMU could not read",
	.read_mode = read_m_mode,
	.read_transition = read_m_transition,
};
