#include "symbols/plt_stubs.h"

#include "isa/classifiers.h"

#define WORD ((size_t)4)

/* 0, which starts no stub, past the end. */
static uint32_t word_at(const struct stub_code *code, size_t at)
{
	uint32_t word = 0;
	for (size_t i = 0; at + WORD <= code->size && i < WORD; i++)
		word = word << 8 | code->bytes[at + (code->is_big_endian ? i : WORD - 1 - i)];
	return word;
}

static uint32_t rotated_immediate(uint32_t word)
{
	uint32_t value = field(word, 7, 0), rotation = 2 * field(word, 11, 8);
	return value >> rotation | value << (-rotation & 31);
}

/* [bx pc; filler] add ip, pc, #a; {add ip, ip, #b}; ldr pc, [ip, #c]! */
static size_t decode_arm(const struct stub_code *code, size_t start, uint64_t *slot)
{
	size_t at = start + ((word_at(code, start) & 0xffff) == 0x4778 ? WORD : 0);
	if (word_at(code, at) >> 12 != 0xe28fc)
		return 0;
	uint32_t address = (uint32_t)(code->address + at + 8);
	do {
		address += rotated_immediate(word_at(code, at));
		at += WORD;
	} while (word_at(code, at) >> 12 == 0xe28cc);
	*slot = address + field(word_at(code, at), 11, 0);
	return word_at(code, at) >> 12 == 0xe5bcf ? at + WORD - start : 0;
}

/* [bti c] adrp x16, page; ldr x17, [x16, #offset]; add; br x17 */
static size_t decode_aarch64(const struct stub_code *code, size_t start, uint64_t *slot)
{
	size_t at = start + (word_at(code, start) == 0xd503245f ? WORD : 0);
	uint32_t page = word_at(code, at), load = word_at(code, at + WORD);
	if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;
	uint64_t pages = sign_extend(field(page, 23, 5) << 2 | field(page, 30, 29), 21);
	*slot = ((((code->address + at) >> 12) + pages) << 12) + 8 * field(load, 21, 10);
	return at + 4 * WORD - start;
}

/* auipc t3, high; ld t3, low(t3); jalr t1, t3; nop */
static size_t decode_riscv(const struct stub_code *code, size_t at, uint64_t *slot)
{
	uint32_t high = word_at(code, at), load = word_at(code, at + WORD);
	if (field(high, 11, 0) != 0xe17 || field(load, 19, 0) != 0xe3e03)
		return 0;
	*slot = code->address + at + sign_extend(high & 0xfffff000, 32) +
		sign_extend(load >> 20, 12);
	return 4 * WORD;
}

/* larl %r1, slot; lg %r1, 0(%r1); br %r1; and then its way to the dynamic linker */
static size_t decode_s390x(const struct stub_code *code, size_t at, uint64_t *slot)
{
	if (word_at(code, at) >> 16 != 0xc010 || word_at(code, at + 6) != 0xe3101000)
		return 0;
	*slot = code->address + at + 2 * sign_extend(word_at(code, at + 2), 32);
	return 8 * WORD;
}

/* [std r2] [addis r11 or r12, r2, high] ld r12, low(that); mtctr r12; then a few more, up to bctr
 * or a branch to the dynamic linker */
static size_t decode_ppc64(const struct stub_code *code, size_t start, uint64_t *slot)
{
	size_t at = start + (word_at(code, start) >> 8 == 0xf84100 ? WORD : 0);
	uint32_t high = word_at(code, at), base = 2;
	*slot = code->toc;
	if (high >> 16 == 0x3d62 || high >> 16 == 0x3d82) {
		*slot += sign_extend(field(high, 15, 0), 16) << 16;
		base = field(high, 25, 21);
		at += WORD;
	}
	if (word_at(code, at) >> 16 != (0xe980 | base))
		return 0;
	*slot += sign_extend(word_at(code, at) & 0xfffc, 16);
	for (size_t end = at + 8 * WORD; (at += WORD) < end;) {
		if (word_at(code, at) == 0x4e800420 ||
		    (word_at(code, at) & 0xfc000003) == 0x48000000)
			return at + WORD - start;
	}
	return 0;
}

size_t plt_stub_decode(const struct stub_code *code, size_t at, uint64_t *slot)
{
	switch (code->machine) {
	case EM_ARM:
		return decode_arm(code, at, slot);
	case EM_AARCH64:
		return decode_aarch64(code, at, slot);
	case EM_RISCV:
		return decode_riscv(code, at, slot);
	case EM_S390:
		return decode_s390x(code, at, slot);
	case EM_PPC64:
		return decode_ppc64(code, at, slot);
	default:
		return 0;
	}
}
