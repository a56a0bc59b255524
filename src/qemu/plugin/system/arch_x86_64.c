/* QEMU shows no descriptor table, so an exception is known by the frame that it pushed. */
#include "qemu/plugin/system/arch.h"

#define EFER_LONG_MODE_ACTIVE 0x400u
#define LINUX_USER32_CS 0x23
#define FLAGS_ALWAYS_SET 2u
#define FLAGS_ALWAYS_CLEAR (~UINT64_C(0x3f7fd7))
#define FLAGS_INTERRUPTS 0x200u
#define FLAGS_RESUME 0x10000u
#define RESET_VECTOR 0xfffffff0u
#define LINUX_LOWEST_TEXT 0xffffffff80000000u
#define LINUX_TEXT_ALIGNMENT 0x200000u
/* Linux's page-table isolation flips the lowest bit of the root at each entry. */
#define CR3_ROOT 0x000fffffffffe000u

enum {
	RSP = REGISTER_ARGUMENT + 2,
	RCX,
	CS,
	CR3,
	EFER,
	FLAGS,
};

struct frame {
	uint64_t rip, cs, flags, rsp, ss;
};

static struct mode read_mode(struct cpu *cpu, uint64_t address)
{
	if (!(cpu_read(cpu, EFER) & EFER_LONG_MODE_ACTIVE))
		return (struct mode){TRAIL_ISA_UNKNOWN, .level = 1};
	uint64_t cs = cpu_read(cpu, CS);
	struct mode mode = {cs == LINUX_USER32_CS ? TRAIL_ISA_X86_32 : TRAIL_ISA_X86_64,
			    .level = (cs & 3) != 3};
	if (cpu_read(cpu, REGISTER_PC) != address)
		mode.isa = TRAIL_ISA_UNKNOWN;
	return mode;
}

static bool is_sound(struct cpu *cpu, const struct frame *frame)
{
	if (frame->cs > UINT16_MAX || frame->ss > UINT16_MAX || frame->flags & FLAGS_ALWAYS_CLEAR ||
	    !(frame->flags & FLAGS_ALWAYS_SET))
		return false;
	return (frame->cs & 3) == 3 ? (frame->ss & 3) == 3 : frame->cs == cpu_read(cpu, CS);
}

/* An indirect jump may lead anywhere, with an old frame still on the stack. */
static bool may_be_left_over(struct cpu *cpu, const struct frame *frame, uint64_t rsp,
			     uint64_t address)
{
	const struct placement *last = cpu->last;
	if (!ending_is_indirect(last->ending) || !cpu->board->finished ||
	    frame->rip == placement_end(last) - last->last_length)
		return false;
	uint64_t around[2]; /* what a return has popped, and what a call has pushed */
	if (cpu_read_numbers(cpu, rsp - sizeof(uint64_t), around, sizeof(around),
			     sizeof(*around)) &&
	    ((last->ending == TRAIL_ENDING_RETURN && around[0] == address) ||
	     (last->ending == TRAIL_ENDING_INDIRECT_CALL && around[1] == placement_end(last))))
		return true;
	return cpu_read(cpu, FLAGS) & FLAGS_INTERRUPTS ||
	       !(frame->flags & (FLAGS_INTERRUPTS | FLAGS_RESUME));
}

static bool read_frame(struct cpu *cpu, uint64_t address, bool is_sure, struct exception *out)
{
	/* The processor aligns the stack, and then pushes five words or six. */
	uint64_t rsp = cpu_read(cpu, RSP);
	bool has_error_code = rsp % 16 == 0;
	struct frame frame;
	if (rsp % 8 ||
	    !cpu_read_numbers(cpu, rsp + (has_error_code ? 8 : 0), &frame, sizeof(frame),
			      sizeof(frame.rip)) ||
	    !is_sound(cpu, &frame))
		return false;
	if (!is_sure && may_be_left_over(cpu, &frame, rsp, address))
		return false;

	const struct placement *last = cpu->last;
	bool was_inside = frame.rip - last->address < last->size && !last->may_reenter;
	bool is_fault = has_error_code || (frame.flags & FLAGS_RESUME && was_inside);
	bool is_call = last->ending == TRAIL_ENDING_SYSCALL && frame.rip == placement_end(last);
	*out = (struct exception){
		.type = is_fault  ? TRAIL_EXCEPTION_FAULT
			: is_call ? TRAIL_EXCEPTION_CALL
				  : TRAIL_EXCEPTION_INTERRUPT,
		.pc = frame.rip,
		.handler = address,
		.from_level = (frame.cs & 3) != 3,
	};
	return true;
}

static bool read_exception(struct cpu *cpu, uint64_t address, unsigned level, bool is_sure,
			   struct exception *out)
{
	(void)level;
	const struct placement *last = cpu->last;
	bool after_call = last->ending == TRAIL_ENDING_SYSCALL && cpu->board->finished;
	if (read_frame(cpu, address, is_sure, out))
		return true;
	if (!is_sure && !after_call)
		return false;
	*out = (struct exception){
		.type = TRAIL_EXCEPTION_CALL,
		.name = "syscall",
		.pc = after_call ? placement_end(last) : cpu_read(cpu, RCX),
		.handler = address,
	};
	return true;
}

static enum switch_kind classify_switch(struct mode mode, const uint8_t *bytes, size_t size,
					unsigned *source)
{
	(void)mode;
	(void)source;
	size_t at = (bytes[0] & 0xf0) == 0x40;
	bool writes_cr3 = size == at + 3 && bytes[at] == 0x0f && bytes[at + 1] == 0x22 &&
			  (bytes[at + 2] >> 3 & 7) == 3;
	return writes_cr3 ? SWITCH_SPACE : SWITCH_NONE;
}

static uint64_t read_address_space(struct cpu *cpu)
{
	return cpu_read(cpu, CR3) & CR3_ROOT;
}

/* Linux's first code in the upper half lies just after the symbol `_text`. */
static uint64_t find_anchor(struct cpu *cpu, uint64_t address, uint64_t known)
{
	if (address == RESET_VECTOR && cpu->index == 0)
		return 0;
	return known || address < LINUX_LOWEST_TEXT ? known
						    : address - address % LINUX_TEXT_ALIGNMENT;
}

/* Linux returns to the very next instruction, only to serialize the CPU. */
static bool feigns_return(const struct placement *block, uint64_t next)
{
	return next == placement_end(block);
}

const struct arch arch_x86_64 = {
	.registers = {"rip", "rdi", "rsi", "rsp", "rcx", "cs", "cr3", "efer", "eflags"},
	.address_mask = UINT64_MAX,
	.untraced = "code outside long mode, such as firmware",
	.read_mode = read_mode,
	.read_exception = read_exception,
	.feigns_return = feigns_return,
	.classify_switch = classify_switch,
	.read_address_space = read_address_space,
	.find_anchor = find_anchor,
};
