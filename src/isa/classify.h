/* What one instruction of any ISA does to the flow of control. It reads only the bytes, allocates
 * nothing, and may be called from any thread.
 *
 * Arm, PowerPC and s390x have conditional calls, returns and indirect jumps. A block's ending says
 * what happened, so a source records a pass that fell through as a twin of the block: the same
 * instructions, ending in TRAIL_ENDING_BRANCH. */
#ifndef ISA_CLASSIFY_H
#define ISA_CLASSIFY_H

#include <backtrail/code.h>
#include <stdbool.h>
#include <stddef.h>

#define ISA_INSTRUCTION_BYTES_MAX 15

struct isa_class {
	uint64_t target; /* of a BRANCH, JUMP or CALL; never has Thumb's low bit */
	uint8_t length;
	uint8_t ending;	    /* an enum trail_ending: what it does if its condition holds */
	uint8_t target_isa; /* an enum trail_isa; differs from its own only for Arm's blx */
	uint8_t it_count;   /* Thumb's it: how many instructions after it are conditional */
	bool conditional;   /* it may fall through; always so for a BRANCH */
	/* False only for what raises no exception on a CPU that implements it: plain integer
	 * arithmetic and branches. */
	bool can_fault;
	bool returns_from_exception; /* iret, sysret, eret, sret and kin: an INDIRECT_JUMP */
	/* An emulator may come to it several times for one execution: x86's rep, s390x's execute.
	 */
	bool repeats;
};

/* Returns false if `size` is too short for it, or if x86 has no such instruction. On other ISAs,
 * what it does not know ends nothing and can fault. */
bool isa_classify(enum trail_isa isa, const uint8_t *bytes, size_t size, uint64_t address,
		  struct isa_class *out);

/* The same, several times quicker on x86, for bytes that are known to be code. It takes some
 * undefined opcodes for instructions, and `can_fault` errs towards true. */
bool isa_classify_quickly(enum trail_isa isa, const uint8_t *bytes, size_t size, uint64_t address,
			  struct isa_class *out);

/* For an instruction that an earlier `it` covers, which its own bytes can't tell. */
static inline void isa_class_make_conditional(struct isa_class *class)
{
	class->conditional = true;
	if (class->ending == TRAIL_ENDING_JUMP)
		class->ending = TRAIL_ENDING_BRANCH;
}

/* Whether a block that ends in it needs a twin. */
static inline bool isa_class_needs_twin(const struct isa_class *class)
{
	return class->conditional && class->ending != TRAIL_ENDING_NONE &&
	       class->ending != TRAIL_ENDING_BRANCH;
}

#endif
