/* The part of a thread's state that translated code reaches through %gs. Assembly includes this.
 *
 * In translated code every guest register is in its own place but r11, which holds the log cursor.
 * A register that is borrowed for a moment waits in its slot of `registers`, as r11 does. */
#ifndef ENGINE_CONTEXT_H
#define ENGINE_CONTEXT_H

#define CONTEXT_REGISTER(number) (8 * (number))
#define CONTEXT_FLAGS 128
#define CONTEXT_PC 136
#define CONTEXT_CURSOR 144
#define CONTEXT_GS_BASE 152
#define CONTEXT_SELF 160
#define CONTEXT_STACK 168
#define CONTEXT_HOST_PC 176
#define CONTEXT_EXIT 184
#define CONTEXT_ATTENTION 188
#define CONTEXT_EDGE 192

/* Values of `exit` that are not an index into the cache's exits. */
#define EXIT_LOOKUP_MISS 0xffffffff
#define EXIT_INTERRUPTED 0xfffffffe

#define FLAG_TRAP 0x100
#define FLAG_DIRECTION 0x400
#define FLAG_RESUME 0x10000
#define FLAG_ALIGNMENT 0x40000
#define FLAGS_INITIAL 0x202
#define USER_FLAGS 0x250dd5u

#ifndef __ASSEMBLER__
#include <stddef.h>
#include <stdint.h>

/* The processor's own numbering. */
enum reg {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8,
	R9,
	R10,
	R11,
	R12,
	R13,
	R14,
	R15,
	NO_REG
};

struct context {
	uint64_t registers[16];
	uint64_t flags;
	uint64_t pc;
	uint32_t *cursor;
	uint64_t gs_base; /* the guest's; the real one points here */
	void *self;
	uint64_t stack;		     /* top of the runtime's stack */
	uint64_t host_pc;	     /* where translated code resumes */
	uint32_t exit;		     /* why it left */
	volatile uint32_t attention; /* a signal waits: neither resume nor enter a system call */
	uint64_t edge;		     /* under `afl`: stands for the previous block */
};

_Static_assert(offsetof(struct context, flags) == CONTEXT_FLAGS, "layout");
_Static_assert(offsetof(struct context, gs_base) == CONTEXT_GS_BASE, "layout");
_Static_assert(offsetof(struct context, attention) == CONTEXT_ATTENTION, "layout");
_Static_assert(offsetof(struct context, edge) == CONTEXT_EDGE, "layout");
#endif

#endif
