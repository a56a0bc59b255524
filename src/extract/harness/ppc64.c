/* For both byte orders. It always follows ELFv2, which the region's own code never notices. */
#include "extract/harness/frame.h"

/* In a ucontext. */
#define GENERAL_AT 232
#define FLOAT_AT 616
#define VECTOR_POINTER_AT 880

#define PC 32
#define MSR 33
#define MSR_VECTORS 0x2800000u
#define IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
#define FIND_TOC "lis 2, .TOC.@ha; addi 2, 2, .TOC.@l\n"

__asm__(".pushsection .text\n"
	".globl _start, target_trap, target_call, frame_entry\n"
	"_start: " FIND_TOC "mr 3, 1; lis 1, stack_top@ha; addi 1, 1, stack_top@l\n"
	"bl harness_main; nop\n"
	"target_trap: trap; blr\n"
	"target_call: mr 0, 3; mr 3, 4; mr 4, 5; mr 5, 6; mr 6, 7; mr 7, 8; mr 8, 9; sc\n"
	"bnslr; neg 3, 3; blr\n"
	"frame_entry: " FIND_TOC "bl frame_handle; nop; li 0, 172; sc\n" FRAME_OWN_STACK
	".popsection");

const struct frame_isa frame_isa = {PC, 4, 0};

const char *target_prepare(const struct payload_registers *initial)
{
	(void)initial;
	return NULL;
}

uint64_t target_cycles(void)
{
	uint64_t count;
	__asm__ volatile("isync; mfspr %0, 268; isync" : "=r"(count) : : "memory");
	return count;
}

void target_code_changed(const uint8_t *start, size_t size)
{
	const size_t shortest_line = 32;
	for (size_t at = 0; at < size; at += shortest_line)
		__asm__ volatile("dcbst 0, %0; sync; icbi 0, %0" : : "r"(start + at) : "memory");
	__asm__ volatile("sync; isync" : : : "memory");
}

static uint64_t *words_of(void *context)
{
	return (uint64_t *)((uint8_t *)context + GENERAL_AT);
}

struct frame_word frame_general(void *context, uint64_t number)
{
	/* cr, lr, ctr, and of xer, what every processor has. */
	static const struct {
		uint8_t place;
		uint64_t mask;
	} special[] = {{38, UINT32_MAX}, {36, UINT64_MAX}, {35, UINT64_MAX}, {37, 0xe000007f}};
	uint64_t index = number - MSR - 1;
	if (index < sizeof(special) / sizeof(*special))
		return (struct frame_word){words_of(context) + special[index].place,
					   special[index].mask};
	return (struct frame_word){number <= PC ? words_of(context) + number : NULL, UINT64_MAX};
}

/* After the vectors come one for vscr, one for vrsave, and then the other halves of vs0 to vs31. */
size_t frame_banks(void *context, const struct payload_registers *registers,
		   struct frame_bank out[FRAME_BANKS_MAX])
{
	uint8_t *floats = (uint8_t *)context + FLOAT_AT;
	uint8_t *vectors = *(uint8_t **)((uint8_t *)context + VECTOR_POINTER_AT);
	(void)registers;
	out[0] = (struct frame_bank){"f0-31", floats, PPC_F_AT, 32, 8, 8};
	out[1] = (struct frame_bank){NULL, floats + (IS_BIG_ENDIAN ? 260 : 256), PPC_FPSCR_AT, 1, 4,
				     4};
	if (!vectors)
		return 2;
	out[2] = (struct frame_bank){"v0-31", vectors, PPC_V_AT, 32, 16, 16};
	out[3] = (struct frame_bank){NULL, vectors + (IS_BIG_ENDIAN ? 524 : 512), PPC_VSCR_AT, 1, 4,
				     4};
	out[4] = (struct frame_bank){NULL, vectors + 528, PPC_VRSAVE_AT, 1, 4, 4};
	out[5] = (struct frame_bank){"vs0-31", vectors + 544, PPC_VS_LOW_AT, 32, 8, 8};
	return 6;
}

/* Linux restores only the vectors that the frame's msr names. QEMU takes no rounding mode from a
 * frame. */
void frame_load_rest(void *context, const struct payload_registers *registers)
{
	uint64_t status = frame_other_32(registers, PPC_FPSCR_AT);
	if (*(uint8_t **)((uint8_t *)context + VECTOR_POINTER_AT))
		words_of(context)[MSR] |= MSR_VECTORS;
	__asm__ volatile("lfd 0, 0(%0); mtfsf 255, 0" : : "b"(&status) : "f0", "memory");
}
