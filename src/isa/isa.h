/* Instructions and registers as text. */
#ifndef ISA_ISA_H
#define ISA_ISA_H

#include <backtrail/code.h>
#include <stdbool.h>
#include <stddef.h>

struct isa_instruction {
	char text[160];
	uint64_t target; /* of a direct call or jump; otherwise 0 */
};

/* x86 is in Intel's syntax: Zydis's AT&T syntax loses operand sizes and misspells suffixes. Bytes
 * that it can't decode, or of an ISA that it doesn't know, become ".byte 0x.., ...". */
void isa_disassemble(enum trail_isa isa, const uint8_t *bytes, size_t size, uint64_t address,
		     struct isa_instruction *out);

const char *isa_name(enum trail_isa isa);

/* In the order of a signal event's registers. NULL if unknown. */
const char *isa_register_name(enum trail_isa isa, size_t index);

/* The index of the program counter among those. */
size_t isa_pc_register(enum trail_isa isa);

#endif
