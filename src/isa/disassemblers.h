/* The libraries that print other ISAs. Both are large, so each is loaded when first needed. They
 * return false if the library is missing or does not know the instruction. */
#ifndef ISA_DISASSEMBLERS_H
#define ISA_DISASSEMBLERS_H

#include "isa/isa.h"

bool disassemble_with_capstone(enum trail_isa isa, const uint8_t *bytes, size_t size,
			       uint64_t address, struct isa_instruction *out);

/* Its branches give the distance, not the target. */
bool disassemble_with_llvm(enum trail_isa isa, const uint8_t *bytes, size_t size, uint64_t address,
			   struct isa_instruction *out);

/* With Zydis, or else Capstone. It sets the target too. */
bool disassemble_x86(bool is_64, const uint8_t *bytes, size_t size, uint64_t address,
		     struct isa_instruction *out);

#endif
