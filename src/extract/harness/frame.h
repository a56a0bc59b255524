/* For ISAs whose signal frames hold plain arrays of registers. frame.c makes most of target.h from
 * what the ISA's own file says here. */
#ifndef HARNESS_FRAME_H
#define HARNESS_FRAME_H

#include "extract/harness/target.h"
#include "qemu/rerun_layouts.h"

/* The stack for `_start`. */
#define FRAME_OWN_STACK ".section .bss\n.balign 16\n.skip 32768\nstack_top:\n.skip 256\n"

#define FRAME_BANKS_MAX 8

struct frame_isa {
	uint8_t pc; /* its place in `general` */
	uint8_t trap_size;
	uint8_t sigill_overshoot; /* how far the pc is past a trap that raised SIGILL */
};

/* The kernel enters `frame_entry`, which calls frame_handle() and then makes the rt_sigreturn call
 * itself: the region's pages may have replaced the kernel's code for that. */
void frame_entry(void);
void frame_handle(int number, void *info, void *context);

extern const struct frame_isa frame_isa;

/* Of a place in `general`: where it is, and which of its bits the region owns. */
struct frame_word {
	uint64_t *place; /* NULL if the frame lacks it */
	uint64_t mask;
};

struct frame_word frame_general(void *context, uint64_t number);

/* Registers that lie end to end in the frame. */
struct frame_bank {
	const char *name; /* NULL for status, which processors keep differently */
	uint8_t *place;
	size_t at; /* in `others` */
	size_t count;
	size_t size;
	size_t stride; /* in `others` */
};

/* Returns how many. */
size_t frame_banks(void *context, const struct payload_registers *registers,
		   struct frame_bank out[FRAME_BANKS_MAX]);

/* Sets what returning from the handler would not. */
void frame_load_rest(void *context, const struct payload_registers *registers);

static inline uint32_t frame_other_32(const struct payload_registers *registers, size_t at)
{
	return *(const uint32_t *)(registers->others + at);
}

static inline uint64_t frame_other_64(const struct payload_registers *registers, size_t at)
{
	return *(const uint64_t *)(registers->others + at);
}

#endif
