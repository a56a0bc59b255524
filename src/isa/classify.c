#include "isa/classify.h"

#include <endian.h>
#include <string.h>

#include "isa/classifiers.h"

#define PPC_PREFIX_OPCODE 1

/* Looks at no more than four bytes. 0 for an ISA whose lengths take decoding. */
static uint8_t length_of(enum trail_isa isa, const uint8_t *bytes)
{
	switch (isa) {
	case TRAIL_ISA_ARM:
	case TRAIL_ISA_AARCH64:
		return 4;
	case TRAIL_ISA_THUMB:
		return bytes[1] >= 0xe8 ? 4 : 2;
	case TRAIL_ISA_RISCV64:
		return (bytes[0] & 3) == 3 ? 4 : 2;
	case TRAIL_ISA_PPC64:
	case TRAIL_ISA_PPC64LE:
		return bytes[isa == TRAIL_ISA_PPC64 ? 0 : 3] >> 2 == PPC_PREFIX_OPCODE ? 8 : 4;
	case TRAIL_ISA_S390X:
		return bytes[0] < 0x40 ? 2 : bytes[0] < 0xc0 ? 4 : 6;
	default:
		return 0;
	}
}

static void classify_word(enum trail_isa isa, uint32_t word, uint64_t address,
			  struct isa_class *out)
{
	bool is_short = out->length == 2;
	if (isa == TRAIL_ISA_ARM)
		classify_arm(word, address, out);
	else if (isa == TRAIL_ISA_THUMB && is_short)
		classify_short_thumb(word & 0xffff, address, out);
	else if (isa == TRAIL_ISA_THUMB)
		classify_long_thumb(word << 16 | word >> 16, address, out);
	else if (isa == TRAIL_ISA_AARCH64)
		classify_aarch64(word, address, out);
	else if (isa == TRAIL_ISA_RISCV64 && is_short)
		classify_short_riscv(word & 0xffff, address, out);
	else if (isa == TRAIL_ISA_RISCV64)
		classify_long_riscv(word, address, out);
	else
		classify_ppc(isa == TRAIL_ISA_PPC64 ? __builtin_bswap32(word) : word, address, out);
}

bool isa_classify(enum trail_isa isa, const uint8_t *bytes, size_t size, uint64_t address,
		  struct isa_class *out)
{
	struct isa_class class = {.target_isa = (uint8_t)isa, .can_fault = true};
	if (isa == TRAIL_ISA_X86_64 || isa == TRAIL_ISA_X86_32) {
		if (!classify_x86(isa == TRAIL_ISA_X86_64, bytes, size, address, &class))
			return false;
	} else {
		uint32_t word = 0;
		if (size)
			memcpy(&word, bytes, size < sizeof(word) ? size : sizeof(word));
		class.length = length_of(isa, (const uint8_t *)&word);
		if (!class.length || class.length > size)
			return false;
		if (isa == TRAIL_ISA_S390X)
			classify_s390x(bytes, address, &class);
		else
			classify_word(isa, le32toh(word), address, &class);
	}
	if (isa == TRAIL_ISA_ARM || isa == TRAIL_ISA_THUMB || isa == TRAIL_ISA_X86_32)
		class.target &= UINT32_MAX;
	*out = class;
	return true;
}

bool isa_classify_quickly(enum trail_isa isa, const uint8_t *bytes, size_t size, uint64_t address,
			  struct isa_class *out)
{
	struct isa_class class = {.target_isa = (uint8_t)isa, .can_fault = true};
	if (isa != TRAIL_ISA_X86_64)
		return isa_classify(isa, bytes, size, address, out);
	if (!classify_x86_plain(true, bytes, size, address, &class))
		return false;
	*out = class;
	return true;
}
