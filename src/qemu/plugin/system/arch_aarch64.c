#include "base/little_endian.h"
#include "qemu/plugin/system/arch.h"

#define VECTOR_BYTES 0x80
#define VECTOR_TABLE_BYTES 0x800
#define MSR_SP_EL0 0xd5184100u
#define REGISTER_FIELD 0x1fu

enum {
	X0 = REGISTER_ARGUMENT,
	PSTATE = X0 + 31,
	/* Each for EL1, EL2 and EL3. */
	VBAR,
	ELR = VBAR + 3,
	ESR = ELR + 3,
	FAR = ESR + 3,
	SPSR = FAR + 3,
};

static uint8_t level_in(uint64_t pstate)
{
	return pstate >> 2 & 3;
}

static struct mode read_mode(struct cpu *cpu, uint64_t address)
{
	/* In AArch32 state, QEMU shows the registers as they were on leaving AArch64. */
	if (cpu_read(cpu, REGISTER_PC) != address)
		return (struct mode){TRAIL_ISA_UNKNOWN, .level = 0};
	return (struct mode){TRAIL_ISA_AARCH64, .level = level_in(cpu_read(cpu, PSTATE))};
}

static void read_syndrome(struct cpu *cpu, unsigned level, struct exception *out)
{
	static const struct {
		const char *name;
		bool is_call;
		bool has_address;
	} classes[64] = {
		[0x00] = {.name = "undefined instruction"},
		[0x07] = {.name = "floating-point trap"},
		[0x11] = {"svc", .is_call = true},
		[0x15] = {"svc", .is_call = true},
		[0x16] = {"hvc", .is_call = true},
		[0x17] = {"smc", .is_call = true},
		[0x18] = {.name = "system register trap"},
		[0x20] = {"instruction abort", .has_address = true},
		[0x21] = {"instruction abort", .has_address = true},
		[0x22] = {"pc alignment", .has_address = true},
		[0x24] = {"data abort", .has_address = true},
		[0x25] = {"data abort", .has_address = true},
		[0x3c] = {.name = "brk"},
	};
	out->number = cpu_read(cpu, ESR + level - 1) >> 26 & 0x3f;
	out->name = classes[out->number].name;
	out->type = classes[out->number].is_call ? TRAIL_EXCEPTION_CALL : TRAIL_EXCEPTION_FAULT;
	if (classes[out->number].has_address)
		out->address = cpu_read(cpu, FAR + level - 1);
}

static bool read_exception(struct cpu *cpu, uint64_t address, unsigned level, bool is_sure,
			   struct exception *out)
{
	static const char *const interrupts[] = {NULL, "irq", "fiq", "serror"};
	(void)is_sure;
	if (address % VECTOR_BYTES)
		return false;
	uint64_t offset = address - cpu_read(cpu, VBAR + level - 1);
	if (offset >= VECTOR_TABLE_BYTES)
		return false;
	*out = (struct exception){
		.type = TRAIL_EXCEPTION_INTERRUPT,
		.name = interrupts[offset / VECTOR_BYTES % 4],
		.pc = cpu_read(cpu, ELR + level - 1),
		.handler = address,
		.from_level = level_in(cpu_read(cpu, SPSR + level - 1)),
	};
	if (!out->name)
		read_syndrome(cpu, level, out);
	return true;
}

static enum switch_kind classify_switch(struct mode mode, const uint8_t *bytes, size_t size,
					unsigned *source)
{
	uint32_t word;
	(void)mode;
	(void)size;
	memcpy(&word, bytes, sizeof(word));
	little_endian_fields(&word, "4");
	if ((word & ~REGISTER_FIELD) != MSR_SP_EL0 || (word & REGISTER_FIELD) == REGISTER_FIELD)
		return SWITCH_NONE;
	*source = X0 + (word & REGISTER_FIELD);
	return SWITCH_TASK;
}

/* Linux's first vector table in the upper half is the symbol `vectors`. A reset clears it. */
static uint64_t find_anchor(struct cpu *cpu, uint64_t address, uint64_t known)
{
	bool is_high = (int64_t)address < 0;
	if (is_high ? known != 0 : !known || cpu->index != 0)
		return known;
	uint64_t table = cpu_read(cpu, VBAR);
	if (!is_high)
		return table ? known : 0;
	return (int64_t)table < 0 ? table : 0;
}

const struct arch arch_aarch64 = {
	.registers = {"pc",	 "x0",	    "x1",      "x2",	   "x3",       "x4",
		      "x5",	 "x6",	    "x7",      "x8",	   "x9",       "x10",
		      "x11",	 "x12",	    "x13",     "x14",	   "x15",      "x16",
		      "x17",	 "x18",	    "x19",     "x20",	   "x21",      "x22",
		      "x23",	 "x24",	    "x25",     "x26",	   "x27",      "x28",
		      "x29",	 "x30",	    "cpsr",    "VBAR",	   "VBAR_EL2", "VBAR_EL3",
		      "ELR_EL1", "ELR_EL2", "ELR_EL3", "ESR_EL1",  "ESR_EL2",  "ESR_EL3",
		      "FAR_EL1", "FAR_EL2", "FAR_EL3", "SPSR_EL1", "SPSR_EL2", "SPSR_EL3",
		      NULL},
	.address_mask = UINT64_MAX,
	.untraced = "AArch32 code on a 64-bit CPU",
	.read_mode = read_mode,
	.read_exception = read_exception,
	.has_known_vectors = true,
	.classify_switch = classify_switch,
	.calls = &(const struct linux_calls){TRAIL_ISA_AARCH64, X0 + 8, X0 + 30, 221, 281, 93, 94,
					     139, 139},
	.find_anchor = find_anchor,
};
