#include <asm/unistd.h>

#include "extract/harness/frame.h"

/* In a ucontext. The pc takes the place of x0. */
#define GENERAL_AT 176
#define FLOAT_AT 432
#define FCSR_AT 688

#define PC 32

__asm__(".pushsection .text\n"
	".globl _start, target_trap, target_call, frame_entry\n"
	"_start: mv a0, sp; lla sp, stack_top; call harness_main\n"
	"target_trap: c.ebreak; ret\n"
	"target_call: mv a7, a0; mv a0, a1; mv a1, a2; mv a2, a3; mv a3, a4; mv a4, a5; mv a5, a6\n"
	"ecall; ret\n"
	"frame_entry: call frame_handle; li a7, 139; ecall\n" FRAME_OWN_STACK ".popsection");

const struct frame_isa frame_isa = {PC, 2, 0};

const char *target_prepare(const struct payload_registers *initial)
{
	(void)initial;
	return NULL;
}

/* Linux does not let programs read `cycle`. */
uint64_t target_cycles(void)
{
	uint64_t count;
	__asm__ volatile("fence; rdtime %0; fence" : "=r"(count) : : "memory");
	return count;
}

/* fence.i would not reach a hart to which the thread moves. */
void target_code_changed(const uint8_t *start, size_t size)
{
	target_call(__NR_riscv_flush_icache, (long)start, (long)(start + size), 0, 0, 0, 0);
}

struct frame_word frame_general(void *context, uint64_t number)
{
	uint64_t *words = (uint64_t *)((uint8_t *)context + GENERAL_AT);
	return (struct frame_word){number && number <= PC ? words + number % PC : NULL, UINT64_MAX};
}

size_t frame_banks(void *context, const struct payload_registers *registers,
		   struct frame_bank out[FRAME_BANKS_MAX])
{
	(void)registers;
	out[0] = (struct frame_bank){"f0-31", (uint8_t *)context + FLOAT_AT, RISCV_F_AT, 32, 8, 8};
	out[1] = (struct frame_bank){NULL, (uint8_t *)context + FCSR_AT, RISCV_FCSR_AT, 1, 4, 4};
	return 2;
}

void frame_load_rest(void *context, const struct payload_registers *registers)
{
	(void)context;
	(void)registers;
}
