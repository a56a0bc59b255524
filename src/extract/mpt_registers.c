#include "extract/mpt_registers.h"

#include <inttypes.h>

#include "qemu/rerun_layouts.h"

/* Registers with consecutive numbers; or just one, with none. */
struct row {
	const char *name;
	uint8_t first;
	uint8_t count;
	uint16_t at; /* in `general` if `size` is 0, and otherwise in `others` */
	uint8_t size;
	uint8_t stride;	 /* if it is not `size` */
	uint16_t low_at; /* unless 0, as many bytes again from there are the low half */
};

static const struct row aarch64[] = {
	{"X", 0, 31, .at = 0},
	{"SP", .at = 31},
	{"PC", .at = 32},
	{"PSTATE", .at = 33},
	{"V", 0, 32, AARCH64_Z_AT, 16, .stride = AARCH64_Z_BYTES},
	{"FPSR", .at = AARCH64_FPSR_AT, 4},
	{"FPCR", .at = AARCH64_FPCR_AT, 4},
	{"TPIDR_EL0", .at = AARCH64_TPIDR_AT, 8},
	{0},
};

static const struct row riscv[] = {
	{"X", 0, 32, .at = 0},
	{"PC", .at = 32},
	{"F", 0, 32, .at = RISCV_F_AT, 8},
	{0},
};

static const struct row power[] = {
	{"GPR", 0, 32, .at = 0},
	{"PC", .at = 32},
	{"CR", .at = 34},
	{"LR", .at = 35},
	{"CTR", .at = 36},
	{"XER", .at = 37},
	{"FPR", 0, 32, .at = PPC_F_AT, 8},
	{"VR", 0, 32, .at = PPC_V_AT, 16},
	{"VSR", 0, 32, PPC_F_AT, 8, .low_at = PPC_VS_LOW_AT},
	{"VSR", 32, 32, .at = PPC_V_AT, 16},
	{"FPSCR", .at = PPC_FPSCR_AT, 4},
	{"VSCR", .at = PPC_VSCR_AT, 4},
	{0},
};

static const struct row z[] = {
	{"PSW_MASK", .at = 0},
	{"PSW_ADDR", .at = 1},
	{"GR", 0, 16, .at = 2},
	{"AR", 0, 16, .at = S390X_ACCESS_AT, 4},
	{"FPR", 0, 16, .at = S390X_F_AT, 8},
	{"VR", 0, 16, S390X_F_AT, 8, .low_at = S390X_V_LOW_AT},
	{"VR", 16, 16, .at = S390X_V16_AT, 16},
	{"FPC", .at = S390X_FPC_AT, 4},
	{0},
};

static void write_digits(enum trail_isa isa, const uint8_t *bytes, size_t size, FILE *out)
{
	for (size_t i = 0; i < size; i++)
		fprintf(out, "%02x", bytes[mpt_is_big_endian(isa) ? i : size - 1 - i]);
}

static void write_register(enum trail_isa isa, const struct payload_registers *registers,
			   const struct row *row, size_t index, FILE *out)
{
	size_t offset = index * (row->stride ? row->stride : row->size);
	fprintf(out, "R %s", row->name);
	if (row->count)
		fprintf(out, "%zu", row->first + index);
	fputs(" 0x", out);
	if (row->size)
		write_digits(isa, registers->others + row->at + offset, row->size, out);
	else
		fprintf(out, "%016" PRIx64, registers->general[row->at + index]);
	if (row->low_at)
		write_digits(isa, registers->others + row->low_at + offset, row->size, out);
	fputc('\n', out);
}

void mpt_write_registers(enum trail_isa isa, const struct payload_registers *registers, FILE *out)
{
	const struct row *row = isa == TRAIL_ISA_AARCH64   ? aarch64
				: isa == TRAIL_ISA_RISCV64 ? riscv
				: isa == TRAIL_ISA_S390X   ? z
							   : power;
	for (; row->name; row++) {
		for (size_t i = 0; i == 0 || i < row->count; i++)
			write_register(isa, registers, row, i, out);
	}
}
