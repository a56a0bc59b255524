/* Encodes the few instructions that the translator adds. None of them changes the flags. */
#ifndef TRANSLATOR_EMIT_H
#define TRANSLATOR_EMIT_H

#include <stdbool.h>

#include "engine/context.h"

/* Code runs where it is written. */
struct emitter {
	uint8_t *at;
};

static inline void emit_bytes(struct emitter *out, const void *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		out->at[i] = ((const uint8_t *)bytes)[i];
	out->at += count;
}

#define EMIT(out, ...) \
	do { \
		const uint8_t bytes_[] = {__VA_ARGS__}; \
		__builtin_memcpy((out)->at, bytes_, sizeof(bytes_)); \
		(out)->at += sizeof(bytes_); \
	} while (0)

static inline void emit_32(struct emitter *out, uint32_t value)
{
	__builtin_memcpy(out->at, &value, sizeof(value));
	out->at += sizeof(value);
}

static inline bool fits_32(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

static inline uint8_t modrm(unsigned mode, unsigned reg, unsigned rm)
{
	return (uint8_t)(mode << 6 | (reg & 7) << 3 | (rm & 7));
}

static inline void emit_context_access(struct emitter *out, uint8_t opcode, unsigned reg,
				       unsigned offset)
{
	EMIT(out, 0x65, reg < R8 ? 0x48 : 0x4c, opcode, modrm(0, reg, 4), 0x25);
	emit_32(out, offset);
}

/* mov %reg, %gs:offset */
static inline void emit_context_store(struct emitter *out, unsigned reg, unsigned offset)
{
	emit_context_access(out, 0x89, reg, offset);
}

/* mov %gs:offset, %reg */
static inline void emit_context_load(struct emitter *out, unsigned reg, unsigned offset)
{
	emit_context_access(out, 0x8b, reg, offset);
}

static inline void emit_borrow(struct emitter *out, unsigned reg)
{
	emit_context_store(out, reg, CONTEXT_REGISTER(reg));
}

static inline void emit_give_back(struct emitter *out, unsigned reg)
{
	emit_context_load(out, reg, CONTEXT_REGISTER(reg));
}

/* movabs $value, %reg, for one of the first eight registers */
static inline void emit_constant(struct emitter *out, unsigned reg, uint64_t value)
{
	EMIT(out, 0x48, (uint8_t)(0xb8 + reg));
	emit_32(out, (uint32_t)value);
	emit_32(out, (uint32_t)(value >> 32));
}

/* Ends an instruction with the distance to `target`. */
static inline void emit_distance(struct emitter *out, const void *target)
{
	emit_32(out, (uint32_t)((uintptr_t)target - (uintptr_t)(out->at + 4)));
}

/* AMD's processors have a quick `loop` instruction, and no JCC erratum. Either choice is correct on
 * any processor. */
extern bool emit_for_amd;

/* Pads so that the next `size` bytes, which end in a jump, stay inside a cache line. The jump can
 * then be patched while it runs. Half a line also escapes Skylake's JCC erratum, which keeps a jump
 * that touches such a boundary out of the decoded-instruction cache. */
static inline void emit_jump_padding(struct emitter *out, size_t size)
{
	static const uint8_t nops[][8] = {
		{0x90},
		{0x66, 0x90},
		{0x0f, 0x1f, 0x00},
		{0x0f, 0x1f, 0x40, 0x00},
		{0x0f, 0x1f, 0x44, 0x00, 0x00},
		{0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00},
		{0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00},
		{0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00},
	};
	size_t boundary = emit_for_amd ? 64 : 32;
	size_t room = boundary - ((uintptr_t)out->at & (boundary - 1));
	if (size < room)
		return;
	while (room) {
		size_t step = room < 8 ? room : 8;
		emit_bytes(out, nops[step - 1], step);
		room -= step;
	}
}

#endif
