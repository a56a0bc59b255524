#include <asm/unistd.h>

#include "extract/harness/frame.h"

/* In a ucontext. */
#define GENERAL_AT 184
#define RECORDS_AT 464

#define PC 32
#define PSTATE 33
#define NZCV 0xf0000000u
#define FPSIMD_MAGIC 0x46508001u
#define SVE_MAGIC 0x53564501u
#define SET_VECTOR_LENGTH 50

struct record {
	uint32_t magic;
	uint32_t size;
	uint16_t vector_bytes; /* for SVE */
	uint16_t unused[3];
	uint8_t registers[];
};

__asm__(".pushsection .text\n"
	".globl _start, target_trap, target_call, frame_entry\n"
	"_start: mov x0, sp; adr x1, stack_top; mov sp, x1; bl harness_main\n"
	"target_trap: brk #0; ret\n"
	"target_call: mov x8, x0; mov x0, x1; mov x1, x2; mov x2, x3; mov x3, x4; mov x4, x5\n"
	"mov x5, x6; svc #0; ret\n"
	"frame_entry: bl frame_handle; mov x8, #139; svc #0\n" FRAME_OWN_STACK ".popsection");

const struct frame_isa frame_isa = {PC, 4, 0};

static size_t vector_bytes(const struct payload_registers *registers)
{
	return 8 * frame_other_64(registers, AARCH64_VG_AT);
}

/* Most regions need no SVE, so its lack is no obstacle. Linux puts its registers in a frame only
 * once they have been used. */
const char *target_prepare(const struct payload_registers *initial)
{
	long length = (long)vector_bytes(initial);
	if (length && target_call(__NR_prctl, SET_VECTOR_LENGTH, length, 0, 0, 0, 0) == length)
		__asm__ volatile(".inst 0x2518e3e0"); /* ptrue p0.b */
	return NULL;
}

uint64_t target_cycles(void)
{
	uint64_t count;
	__asm__ volatile("isb; mrs %0, cntvct_el0; isb" : "=r"(count) : : "memory");
	return count;
}

void target_code_changed(const uint8_t *start, size_t size)
{
	const size_t shortest_line = 16;
	for (size_t at = 0; at < size; at += shortest_line)
		__asm__ volatile("dc cvau, %0; dsb ish; ic ivau, %0"
				 :
				 : "r"(start + at)
				 : "memory");
	__asm__ volatile("dsb ish; isb" : : : "memory");
}

struct frame_word frame_general(void *context, uint64_t number)
{
	uint64_t *words = (uint64_t *)((uint8_t *)context + GENERAL_AT);
	return (struct frame_word){number <= PSTATE ? words + number : NULL,
				   number == PSTATE ? NZCV : UINT64_MAX};
}

size_t frame_banks(void *context, const struct payload_registers *registers,
		   struct frame_bank out[FRAME_BANKS_MAX])
{
	size_t count = 0, length = vector_bytes(registers);
	for (struct record *record = (struct record *)((uint8_t *)context + RECORDS_AT);
	     record->magic; record = (struct record *)((uint8_t *)record + record->size)) {
		uint8_t *first = record->registers;
		if (record->magic == FPSIMD_MAGIC) {
			out[count++] =
				(struct frame_bank){NULL, first - 8, AARCH64_FPSR_AT, 2, 4, 4};
			out[count++] = (struct frame_bank){"v0-31", first, AARCH64_Z_AT,
							   32,	    16,	   AARCH64_Z_BYTES};
		} else if (record->magic == SVE_MAGIC && record->size > sizeof(*record) &&
			   record->vector_bytes == length) {
			out[count++] = (struct frame_bank){"z0-31", first,  AARCH64_Z_AT,
							   32,	    length, AARCH64_Z_BYTES};
			out[count++] =
				(struct frame_bank){"p0-15", first + 32 * length, AARCH64_P_AT,
						    17,	     length / 8,	  AARCH64_P_BYTES};
		}
	}
	return count;
}

void frame_load_rest(void *context, const struct payload_registers *registers)
{
	(void)context;
	__asm__ volatile("msr tpidr_el0, %0" : : "r"(frame_other_64(registers, AARCH64_TPIDR_AT)));
}
