/* How GDB numbers the x86-64 registers. */
#ifndef ENGINE_GDB_REGISTERS_H
#define ENGINE_GDB_REGISTERS_H

#include "engine/context.h"
#include "trail/state.h"

/* The general registers, rip and eflags come first. The rest follow the features of GDB's own
 * description for Linux: core, sse, linux, segments. */
enum {
	GDB_NUMBER_CS = 18,
	GDB_NUMBER_SS,
	GDB_NUMBER_ST0 = 24,
	GDB_NUMBER_XMM0 = 40,
	GDB_NUMBER_MXCSR = 56,
	GDB_NUMBER_FS_BASE = 58,
	GDB_NUMBER_GS_BASE,
};

/* From an enum trail_register, which is also GDB's number up to eflags, to the state's number. */
static inline unsigned state_register_of(unsigned number)
{
	static const uint8_t order[STATE_REGISTER_COUNT] = {
		RAX, RBX, RCX,	    RDX,	 RSI,		RDI,	      RBP,
		RSP, R8,  R9,	    R10,	 R11,		R12,	      R13,
		R14, R15, STATE_PC, STATE_FLAGS, STATE_FS_BASE, STATE_GS_BASE};
	return order[number];
}

#define COLLECTED_PIECE_BYTES 32

struct collected_piece {
	uint64_t words[COLLECTED_PIECE_BYTES / sizeof(uint64_t)];
};

/* The registers in a frame that a tracepoint collected. The pieces of the vector
 * registers that are zeros, as most are, are left out. */
struct collected_registers {
	uint64_t general[STATE_REGISTER_COUNT];
	uint32_t present[STATE_COMPONENTS]; /* for each XSAVE component, a bit a piece */
					    /* Those pieces follow. */
};

#endif
