/* The registers that an x86-64 instruction names or implies, as small numbers. */
#ifndef ISA_OPERAND_REGISTERS_H
#define ISA_OPERAND_REGISTERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OPERAND_REGISTERS_MAX 16

/* A part of a register has the number of the whole. */
enum {
	OPERAND_GENERAL = 0, /* in the processor's order */
	OPERAND_STACK_POINTER = 4,
	OPERAND_FLAGS = 16,
	OPERAND_VECTOR,
	OPERAND_MASK = OPERAND_VECTOR + 32,
	OPERAND_X87 = OPERAND_MASK + 8, /* one for them all */
};

/* With no repeats, and without the instruction pointer or segment registers. */
struct operand_registers {
	uint8_t read[OPERAND_REGISTERS_MAX];
	uint8_t written[OPERAND_REGISTERS_MAX];
	size_t read_count;
	size_t written_count;
};

/* Leaves both lists empty if the bytes can't be decoded. */
void isa_operand_registers(const uint8_t *bytes, size_t size, struct operand_registers *out);

#endif
