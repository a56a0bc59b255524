#include "base/array.h"
#include "base/little_endian.h"
#include "qemu/plugin/system/arch.h"

#define LEVEL_MACHINE 3
#define TVEC_MODE 3u
#define TVEC_VECTORED 1u
#define CAUSE_FIRST_CALL 8
#define CAUSE_LAST_CALL 11
#define SATP_ROOT ((UINT64_C(1) << 44) - 1)
#define LINUX_LOWEST_TEXT 0xffffffff80000000u
#define CSR_SATP 0x180u
#define OPCODE_SYSTEM 0x73u

enum {
	PRIV = REGISTER_ARGUMENT + 2,
	SATP,
	MSTATUS,
	/* Each for supervisor mode, and then machine mode. */
	TVEC,
	EPC = TVEC + 2,
	CAUSE = EPC + 2,
	TVAL = CAUSE + 2,
};

static struct mode read_mode(struct cpu *cpu, uint64_t address)
{
	(void)address;
	return (struct mode){TRAIL_ISA_RISCV64, .level = cpu_read(cpu, PRIV) & 3};
}

static void name_fault(struct cpu *cpu, unsigned bank, struct exception *out)
{
	static const char *const names[] = {
		"misaligned fetch", "fetch access fault",      "illegal instruction",
		"breakpoint",	    "misaligned load",	       "load access fault",
		"misaligned store", "store access fault",      [12] = "fetch page fault",
		"load page fault",  [15] = "store page fault",
	};
	if (out->number >= CAUSE_FIRST_CALL && out->number <= CAUSE_LAST_CALL) {
		out->type = TRAIL_EXCEPTION_CALL;
		out->name = "ecall";
		out->pc += 4;
		return;
	}
	out->type = TRAIL_EXCEPTION_FAULT;
	out->name = out->number < ARRAY_LENGTH(names) ? names[out->number] : NULL;
	if (out->number != 2)
		out->address = cpu_read(cpu, TVAL + bank);
}

static bool read_exception(struct cpu *cpu, uint64_t address, unsigned level, bool is_sure,
			   struct exception *out)
{
	(void)is_sure;
	unsigned bank = level == LEVEL_MACHINE;
	uint64_t vector = cpu_read(cpu, TVEC + bank);
	uint64_t offset = address - (vector & ~(uint64_t)TVEC_MODE);
	if (offset && ((vector & TVEC_MODE) != TVEC_VECTORED || offset >= 64 * 4))
		return false;
	uint64_t cause = cpu_read(cpu, CAUSE + bank);
	bool is_interrupt = (int64_t)cause < 0;
	if (offset && (!is_interrupt || offset != cause * 4))
		return false;
	/* Firmware starts a kernel at its vector, with these as they were at reset. */
	if (!cause && !cpu_read(cpu, EPC + bank))
		return false;
	uint64_t status = cpu_read(cpu, MSTATUS);
	*out = (struct exception){
		.type = TRAIL_EXCEPTION_INTERRUPT,
		.number = (uint32_t)cause,
		.pc = cpu_read(cpu, EPC + bank),
		.handler = address,
		.from_level = (uint8_t)(bank ? status >> 11 & 3 : status >> 8 & 1),
	};
	if (!is_interrupt)
		name_fault(cpu, bank, out);
	return true;
}

static enum switch_kind classify_switch(struct mode mode, const uint8_t *bytes, size_t size,
					unsigned *source)
{
	uint32_t word = 0;
	(void)mode;
	(void)source;
	memcpy(&word, bytes, size < sizeof(word) ? size : sizeof(word));
	little_endian_fields(&word, "4");
	bool is_csrrw = (word & 0x7f) == OPCODE_SYSTEM && (word >> 12 & 7) == 1;
	return is_csrrw && word >> 20 == CSR_SATP ? SWITCH_SPACE : SWITCH_NONE;
}

static uint64_t read_address_space(struct cpu *cpu)
{
	return (cpu_read(cpu, SATP) & SATP_ROOT) * VM_PAGE_BYTES;
}

/* The kernel is taken to run where it was linked. */
static uint64_t find_anchor(struct cpu *cpu, uint64_t address, uint64_t known)
{
	(void)cpu;
	return known || address >= LINUX_LOWEST_TEXT;
}

const struct arch arch_riscv64 = {
	.registers = {"pc", "a0", "a1", "priv", "satp", "mstatus", "stvec", "mtvec", "sepc", "mepc",
		      "scause", "mcause", "stval", "mtval"},
	.address_mask = UINT64_MAX,
	.untraced = "code that QEMU could not read",
	.read_mode = read_mode,
	.read_exception = read_exception,
	.has_known_vectors = true,
	.classify_switch = classify_switch,
	.read_address_space = read_address_space,
	.find_anchor = find_anchor,
};
