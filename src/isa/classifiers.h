/* The classifier of each ISA. `out` comes with its length, its own ISA as the target's, and
 * `can_fault` set. */
#ifndef ISA_CLASSIFIERS_H
#define ISA_CLASSIFIERS_H

#include "isa/classify.h"

void classify_arm(uint32_t word, uint64_t address, struct isa_class *out);
void classify_short_thumb(uint32_t half, uint64_t address, struct isa_class *out);
/* The first halfword is the high one. */
void classify_long_thumb(uint32_t word, uint64_t address, struct isa_class *out);
void classify_aarch64(uint32_t word, uint64_t address, struct isa_class *out);
void classify_short_riscv(uint32_t half, uint64_t address, struct isa_class *out);
void classify_long_riscv(uint32_t word, uint64_t address, struct isa_class *out);
void classify_ppc(uint32_t word, uint64_t address, struct isa_class *out);
void classify_s390x(const uint8_t *bytes, uint64_t address, struct isa_class *out);
/* It finds the length too. */
bool classify_x86(bool is_64, const uint8_t *bytes, size_t size, uint64_t address,
		  struct isa_class *out);
/* For hosts without Zydis. It takes some undefined opcodes for instructions, and holds that all but
 * direct jumps can fault. */
bool classify_x86_plain(bool is_64, const uint8_t *bytes, size_t size, uint64_t address,
			struct isa_class *out);
#ifdef WITHOUT_ZYDIS
#define classify_x86 classify_x86_plain
#endif

/* Bits `high` down to `low`. */
static inline uint32_t field(uint32_t word, unsigned high, unsigned low)
{
	return word >> low & (UINT32_MAX >> (31 - high + low));
}

static inline uint64_t sign_extend(uint64_t value, unsigned width)
{
	uint64_t sign = (uint64_t)1 << (width - 1);
	return (value ^ sign) - sign;
}

/* A transfer that does nothing else, and so can't fault. */
static inline void transfer(struct isa_class *out, enum trail_ending ending, uint64_t target)
{
	out->ending = (uint8_t)ending;
	out->target = target;
	out->conditional = ending == TRAIL_ENDING_BRANCH;
	out->can_fault = false;
}

static inline void return_from_exception(struct isa_class *out)
{
	out->ending = TRAIL_ENDING_INDIRECT_JUMP;
	out->returns_from_exception = out->can_fault = true;
}

#endif
