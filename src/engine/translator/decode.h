/* What the translator needs to know about one instruction. */
#ifndef TRANSLATOR_DECODE_H
#define TRANSLATOR_DECODE_H

#include <stdbool.h>

#include "engine/context.h"

#define INSN_BYTES_MAX 15
#define INSN_NOWHERE 0xff

enum insn_kind {
	INSN_PLAIN,
	INSN_POP_FLAGS,
	INSN_READ_GS_BASE,
	INSN_WRITE_GS_BASE,
	/* Conditional. */
	INSN_BRANCH,
	INSN_COUNT_BRANCH, /* loop and jrcxz, which have no long form */
	/* These end a block. */
	INSN_JUMP,
	INSN_BEGIN_TRANSACTION,
	INSN_CALL,
	INSN_INDIRECT_JUMP,
	INSN_INDIRECT_CALL,
	INSN_RETURN,
	/* The runtime carries these out; each is a block of its own. */
	INSN_SYSCALL,
	INSN_SYSCALL_32,
	INSN_CPUID,
	INSN_CONTROL, /* the no-op of backtrail/control.h */
	INSN_INTERRUPT_RETURN,
	INSN_UNSUPPORTED,
};

struct insn {
	const uint8_t *bytes;
	int32_t immediate; /* a branch's distance, or what a return pops */
	uint8_t kind;
	uint8_t length;
	uint8_t opcode;
	uint8_t modrm_at;     /* offsets into `bytes`, or INSN_NOWHERE */
	uint8_t extension_at; /* the byte with the X and B bits */
	uint8_t tail_at;      /* what follows the memory operand */
	bool inverted_extension;
	bool rip_relative;
	bool short_address;
	bool through_fs;
	bool through_gs;
	bool uses_r11;
	bool writes_r11;
};

/* The costlier half of decoding, which few instructions need. */
struct operands {
	uint32_t used; /* a bit for each general register, implicit ones included */
	uint32_t written;
	bool stores;	      /* may write memory */
	bool stores_to_stack; /* and only through rsp */
	bool plain_address;   /* the fields below describe its one ModRM memory operand */
	uint8_t base;
	uint8_t index;
	uint8_t scale;
	int32_t displacement;
};

enum decode_status {
	DECODE_OK,
	DECODE_INVALID,
	DECODE_NEEDS_MORE
};

enum decode_status decode_insn(const uint8_t *bytes, size_t available, struct insn *out);
void decode_operands(const struct insn *insn, struct operands *out);

#endif
