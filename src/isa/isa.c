#include "isa/isa.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "isa/classify.h"
#include "isa/disassemblers.h"

/* It is the last operand on every ISA. The libraries differ in how they write it, and Capstone
 * leaves out that of a PowerPC branch to itself. */
static void respell_target(struct isa_instruction *instruction)
{
	char *last = strrchr(instruction->text, ' ');
	bool has_number = last && strchr("#.-0123456789", last[1]);
	char *end = has_number ? last : strchr(instruction->text, '\0');
	snprintf(end, sizeof(instruction->text) - (size_t)(end - instruction->text),
		 "%s 0x%" PRIx64, last && !has_number ? "," : "", instruction->target);
}

static bool disassemble_other(enum trail_isa isa, const uint8_t *bytes, size_t size,
			      uint64_t address, struct isa_instruction *out)
{
	struct isa_class class;
	if (!isa_classify(isa, bytes, size, address, &class))
		return false;
	out->target = class.target;
	if (!disassemble_with_capstone(isa, bytes, class.length, address, out) &&
	    !disassemble_with_llvm(isa, bytes, class.length, address, out))
		return false;
	if (out->target)
		respell_target(out);
	return true;
}

void isa_disassemble(enum trail_isa isa, const uint8_t *bytes, size_t size, uint64_t address,
		     struct isa_instruction *out)
{
	out->target = 0;
	if (isa == TRAIL_ISA_X86_64 || isa == TRAIL_ISA_X86_32
		    ? disassemble_x86(isa == TRAIL_ISA_X86_64, bytes, size, address, out)
		    : disassemble_other(isa, bytes, size, address, out))
		return;

	size_t used = (size_t)snprintf(out->text, sizeof(out->text), ".byte");
	for (size_t i = 0; i < size && used < sizeof(out->text); i++)
		used += (size_t)snprintf(out->text + used, sizeof(out->text) - used, "%s 0x%02x",
					 i ? "," : "", bytes[i]);
}

const char *isa_name(enum trail_isa isa)
{
	static const char *const names[] = {
		[TRAIL_ISA_UNKNOWN] = "unknown", [TRAIL_ISA_X86_64] = "x86-64",
		[TRAIL_ISA_X86_32] = "x86-32",	 [TRAIL_ISA_ARM] = "arm",
		[TRAIL_ISA_THUMB] = "thumb",	 [TRAIL_ISA_AARCH64] = "aarch64",
		[TRAIL_ISA_RISCV64] = "riscv64", [TRAIL_ISA_PPC64] = "ppc64",
		[TRAIL_ISA_PPC64LE] = "ppc64le", [TRAIL_ISA_S390X] = "s390x",
	};
	return names[(size_t)isa < ARRAY_LENGTH(names) ? isa : TRAIL_ISA_UNKNOWN];
}
