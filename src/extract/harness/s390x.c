#include "extract/harness/frame.h"

/* In a ucontext. */
#define GENERAL_AT 40
#define ACCESS_AT 184
#define FPC_AT 248
#define FLOAT_AT 256
#define VECTORS_AT 512

#define PSW_MASK 0
#define PSW_ADDRESS 1
#define GENERAL_COUNT 18
#define CONDITION_AND_PROGRAM_MASK 0x00003f0000000000u

/* The last two arguments of target_call() are on the stack, and r6 and r7 are the caller's. */
__asm__(".pushsection .text\n"
	".globl _start, target_trap, target_call, frame_entry\n"
	"_start: lgr %r2, %r15; larl %r15, stack_top; brasl %r14, harness_main\n"
	"target_trap: .short 0; br %r14\n"
	"target_call: stmg %r6, %r7, 48(%r15); lgr %r1, %r2; lgr %r2, %r3; lgr %r3, %r4\n"
	"lgr %r4, %r5; lgr %r5, %r6; lmg %r6, %r7, 160(%r15)\n"
	/* mmap takes the address of its arguments. */
	"cghi %r1, 90; jne 1f; stmg %r2, %r7, 64(%r15); la %r2, 64(%r15)\n"
	"1: svc 0; lmg %r6, %r7, 48(%r15); br %r14\n"
	"frame_entry: brasl %r14, frame_handle; svc 173\n" FRAME_OWN_STACK ".popsection");

const struct frame_isa frame_isa = {PSW_ADDRESS, 2, 2};

const char *target_prepare(const struct payload_registers *initial)
{
	(void)initial;
	return NULL;
}

uint64_t target_cycles(void)
{
	uint64_t count;
	__asm__ volatile("stck %0" : "=Q"(count) : : "cc", "memory");
	return count;
}

void target_code_changed(const uint8_t *start, size_t size)
{
	(void)start;
	(void)size;
}

struct frame_word frame_general(void *context, uint64_t number)
{
	uint64_t *words = (uint64_t *)((uint8_t *)context + GENERAL_AT);
	return (struct frame_word){number < GENERAL_COUNT ? words + number : NULL,
				   number == PSW_MASK ? CONDITION_AND_PROGRAM_MASK : UINT64_MAX};
}

size_t frame_banks(void *context, const struct payload_registers *registers,
		   struct frame_bank out[FRAME_BANKS_MAX])
{
	uint8_t *frame = context;
	(void)registers;
	out[0] = (struct frame_bank){"a0-15", frame + ACCESS_AT, S390X_ACCESS_AT, 16, 4, 4};
	out[1] = (struct frame_bank){NULL, frame + FPC_AT, S390X_FPC_AT, 1, 4, 4};
	out[2] = (struct frame_bank){"f0-15", frame + FLOAT_AT, S390X_F_AT, 16, 8, 8};
	out[3] = (struct frame_bank){"v0-15", frame + VECTORS_AT, S390X_V_LOW_AT, 16, 8, 8};
	out[4] = (struct frame_bank){"v16-31", frame + VECTORS_AT + 128, S390X_V16_AT, 16, 16, 16};
	return 5;
}

/* QEMU leaves fpc out of its frames. */
void frame_load_rest(void *context, const struct payload_registers *registers)
{
	(void)context;
	__asm__ volatile("sfpc %0" : : "d"(frame_other_32(registers, S390X_FPC_AT)));
}
