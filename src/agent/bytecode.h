/* Evaluates GDB's agent expressions (the GDB manual, "The GDB Agent Expression Mechanism").
 * Any bytes are safe to evaluate: stack, jumps and running time are all bounded. */
#ifndef AGENT_BYTECODE_H
#define AGENT_BYTECODE_H

#include "agent/machine.h"

enum {
	AGENT_CODE_MAX = 0xffff, /* jumps have 16 bits */
	AGENT_STACK_MAX = 64,
	AGENT_BACKWARD_JUMPS_MAX = 1024, /* GDB itself never jumps backwards */
};

enum agent_error {
	AGENT_OK,
	AGENT_ERROR_OPCODE,
	AGENT_ERROR_TRUNCATED,
	AGENT_ERROR_STACK_OVERFLOW,
	AGENT_ERROR_STACK_UNDERFLOW,
	AGENT_ERROR_TOO_LONG,
	AGENT_ERROR_DIVISION,
	AGENT_ERROR_MEMORY,
	AGENT_ERROR_REGISTER,
	AGENT_ERROR_VARIABLE,
	AGENT_ERROR_FULL,
	AGENT_ERROR_STEPPING,
	AGENT_ERROR_LOCKED,
	AGENT_ERROR_DAMAGED,
};

enum agent_opcode {
	AGENT_OP_ADD = 0x02,
	AGENT_OP_SUB,
	AGENT_OP_MUL,
	AGENT_OP_DIV_SIGNED,
	AGENT_OP_DIV_UNSIGNED,
	AGENT_OP_REM_SIGNED,
	AGENT_OP_REM_UNSIGNED,
	AGENT_OP_LSH,
	AGENT_OP_RSH_SIGNED,
	AGENT_OP_RSH_UNSIGNED,
	AGENT_OP_TRACE,
	AGENT_OP_TRACE_QUICK,
	AGENT_OP_LOG_NOT,
	AGENT_OP_BIT_AND,
	AGENT_OP_BIT_OR,
	AGENT_OP_BIT_XOR,
	AGENT_OP_BIT_NOT,
	AGENT_OP_EQUAL,
	AGENT_OP_LESS_SIGNED,
	AGENT_OP_LESS_UNSIGNED,
	AGENT_OP_EXT,
	AGENT_OP_REF8,
	AGENT_OP_REF16,
	AGENT_OP_REF32,
	AGENT_OP_REF64,
	AGENT_OP_IF_GOTO = 0x20,
	AGENT_OP_GOTO,
	AGENT_OP_CONST8,
	AGENT_OP_CONST16,
	AGENT_OP_CONST32,
	AGENT_OP_CONST64,
	AGENT_OP_REG,
	AGENT_OP_END,
	AGENT_OP_DUP,
	AGENT_OP_POP,
	AGENT_OP_ZERO_EXT,
	AGENT_OP_SWAP,
	AGENT_OP_GETV,
	AGENT_OP_SETV,
	AGENT_OP_TRACEV,
	AGENT_OP_TRACENZ,
	AGENT_OP_TRACE16,
	AGENT_OP_PICK = 0x32,
	AGENT_OP_ROT,
};

/* What an expression may do besides reading. */
struct agent_effects {
	void *context;
	enum agent_error (*get_variable)(void *context, unsigned number, uint64_t *value);
	enum agent_error (*set_variable)(void *context, unsigned number, uint64_t value);
	enum agent_error (*trace_variable)(void *context, unsigned number);
	/* With `string`, it stops after the first zero byte. */
	enum agent_error (*trace_memory)(void *context, uint64_t address, uint64_t size,
					 bool string);
};

/* Gives the top of the stack at the end, or 0 if that is empty. For a breakpoint's condition
 * `effects` is NULL, and an opcode that needs them fails; GDB expects a stop on any failure. */
enum agent_error agent_evaluate(const uint8_t *code, size_t size,
				const struct agent_machine *machine,
				const struct agent_effects *effects, uint64_t *result);

/* Where a frame's base is a register, as Clang has it, GDB 13 narrows that to the width of the
 * local variable that it is looking for. This undoes it, and leaves all other code alone. */
void agent_widen_frame_bases(uint8_t *code, size_t size);

/* Accepts any number. */
const char *agent_error_text(enum agent_error error);

#endif
