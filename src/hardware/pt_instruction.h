/* The x86 instructions that Intel PT treats in ways that their endings don't tell. */
#ifndef HARDWARE_PT_INSTRUCTION_H
#define HARDWARE_PT_INSTRUCTION_H

#include <backtrail/code.h>
#include <stdbool.h>
#include <stddef.h>

enum pt_kind {
	PT_PLAIN,
	PT_WRITE_CR3,
	PT_WRITE_TRACE, /* ptwrite */
	/* The rest change the flow. These need no packet: */
	PT_JUMP, /* also a call to the next instruction, which no return is matched with */
	PT_CALL,
	/* These take a TNT bit, or a TIP: */
	PT_BRANCH,
	PT_RETURN,
	PT_INDIRECT_JUMP,
	PT_INDIRECT_CALL,
	/* These are far transfers. */
	PT_FAR,
	PT_SYSTEM_CALL,
	PT_SYSTEM_RETURN,
	PT_VM_ENTRY,
};

/* `ending` is from isa_classify(). */
enum pt_kind pt_instruction_kind(enum trail_isa isa, const uint8_t *bytes, size_t length,
				 enum trail_ending ending);

/* Of a PT_JUMP, PT_CALL or PT_BRANCH. */
uint64_t pt_instruction_target(enum trail_isa isa, const uint8_t *bytes, size_t length,
			       uint64_t address);

/* Knows the branches that are newer than Zydis 4: APX's jmpabs, which is traced like an indirect
 * jump, and FRED's erets and eretu. Returns the length of one of those, or 0. */
size_t pt_newer_branch_length(const uint8_t *bytes, size_t size);

#endif
