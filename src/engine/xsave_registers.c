#include "engine/xsave_registers.h"

#include <string.h>

#include "engine/gdb_registers.h"
#include "trail/bytes.h"

/* In fxsave's area. */
enum {
	AT_CONTROL = 0,
	AT_STATUS = 2,
	AT_TAGS = 4,
	AT_MXCSR = 24,
	AT_X87 = 32,
	AT_XMM = 160,
};

enum {
	COMPONENT_X87,
	COMPONENT_SSE,
	COMPONENT_YMM,
	COMPONENT_MASKS = 5,
	COMPONENT_ZMM_HALVES,
	COMPONENT_ZMM_16,
};

#define X87_INITIAL_CONTROL 0x37f

/* xsave leaves a component's bytes stale if that is all zeros. */
static void unpack_vectors(const struct processor *processor, const uint8_t *area,
			   struct trail_registers *out)
{
	uint64_t present = processor->components ? load_le(area + XSAVE_HEADER_AT, 8) : 3;
	const uint32_t *at = processor->offsets;
	out->mxcsr = (uint32_t)load_le(area + AT_MXCSR, 4);
	out->x87_control = X87_INITIAL_CONTROL;
	if (present >> COMPONENT_X87 & 1) {
		out->x87_control = (uint16_t)load_le(area + AT_CONTROL, 2);
		out->x87_status = (uint16_t)load_le(area + AT_STATUS, 2);
		out->x87_tags = area[AT_TAGS];
		for (size_t i = 0; i < 8; i++)
			memcpy(out->x87[i], area + AT_X87 + 16 * i, sizeof(out->x87[i]));
	}
	for (size_t i = 0; i < 16; i++) {
		if (present >> COMPONENT_SSE & 1)
			memcpy(out->vectors[i], area + AT_XMM + 16 * i, 16);
		if (present >> COMPONENT_YMM & 1)
			memcpy(out->vectors[i] + 16, area + at[COMPONENT_YMM] + 16 * i, 16);
		if (present >> COMPONENT_ZMM_HALVES & 1)
			memcpy(out->vectors[i] + 32, area + at[COMPONENT_ZMM_HALVES] + 32 * i, 32);
		if (present >> COMPONENT_ZMM_16 & 1)
			memcpy(out->vectors[16 + i], area + at[COMPONENT_ZMM_16] + 64 * i, 64);
	}
	if (present >> COMPONENT_MASKS & 1)
		memcpy(out->masks, area + at[COMPONENT_MASKS], sizeof(out->masks));
}

void registers_unpack(const struct processor *processor, const uint64_t *registers,
		      const uint8_t *vectors, struct trail_registers *out)
{
	if (vectors) {
		*out = (struct trail_registers){0};
		unpack_vectors(processor, vectors, out);
	}
	for (unsigned i = 0; i < TRAIL_REGISTER_COUNT; i++)
		out->general[i] = registers[state_register_of(i)];
	out->general[TRAIL_EFLAGS] &= ~(uint64_t)FLAG_RESUME;
}

bool registers_unpack_collected(const void *bytes, size_t size, struct trail_registers *out)
{
	struct processor layout = {.components = STATE_COMPONENT_MASK};
	struct collected_registers head;
	uint8_t area[XSAVE_BYTES] = {0};
	size_t used = sizeof(head);
	if (size < used)
		return false;
	memcpy(&head, bytes, used);
	for (uint32_t i = 0, next = XSAVE_HEADER_AT + sizeof(uint64_t); i < STATE_COMPONENTS; i++) {
		layout.offsets[i] = i ? next : 0;
		next += i ? (uint32_t)state_component_size(i) : 0;
		for (uint32_t left = head.present[i]; left; left &= left - 1) {
			size_t at = (size_t)__builtin_ctz(left) * COLLECTED_PIECE_BYTES;
			if (at + COLLECTED_PIECE_BYTES > state_component_size(i) ||
			    size - used < COLLECTED_PIECE_BYTES)
				return false;
			memcpy(area + layout.offsets[i] + at, (const uint8_t *)bytes + used,
			       COLLECTED_PIECE_BYTES);
			used += COLLECTED_PIECE_BYTES;
		}
	}
	uint64_t components = STATE_COMPONENT_MASK | 1u << COMPONENT_X87 | 1u << COMPONENT_SSE;
	memcpy(area + XSAVE_HEADER_AT, &components, sizeof(components));
	registers_unpack(&layout, head.general, area, out);
	return true;
}

static void pack_vectors(const struct processor *processor, const struct trail_registers *from,
			 uint8_t *area)
{
	const uint32_t *at = processor->offsets;
	uint64_t present =
		processor->components & (1u << COMPONENT_YMM | 1u << COMPONENT_MASKS |
					 1u << COMPONENT_ZMM_HALVES | 1u << COMPONENT_ZMM_16);
	memcpy(area + AT_CONTROL, &from->x87_control, sizeof(from->x87_control));
	memcpy(area + AT_STATUS, &from->x87_status, sizeof(from->x87_status));
	memcpy(area + AT_MXCSR, &from->mxcsr, sizeof(from->mxcsr));
	area[AT_TAGS] = from->x87_tags;
	for (size_t i = 0; i < 8; i++)
		memcpy(area + AT_X87 + 16 * i, from->x87[i], sizeof(from->x87[i]));
	for (size_t i = 0; i < 16; i++) {
		memcpy(area + AT_XMM + 16 * i, from->vectors[i], 16);
		if (present >> COMPONENT_YMM & 1)
			memcpy(area + at[COMPONENT_YMM] + 16 * i, from->vectors[i] + 16, 16);
		if (present >> COMPONENT_ZMM_HALVES & 1)
			memcpy(area + at[COMPONENT_ZMM_HALVES] + 32 * i, from->vectors[i] + 32, 32);
		if (present >> COMPONENT_ZMM_16 & 1)
			memcpy(area + at[COMPONENT_ZMM_16] + 64 * i, from->vectors[16 + i], 64);
	}
	if (present >> COMPONENT_MASKS & 1)
		memcpy(area + at[COMPONENT_MASKS], from->masks, sizeof(from->masks));
	area[XSAVE_HEADER_AT] |= (uint8_t)(present | 1u << COMPONENT_X87 | 1u << COMPONENT_SSE);
}

void registers_pack(const struct processor *processor, const struct trail_registers *from,
		    uint64_t *registers, uint8_t *vectors)
{
	for (unsigned i = 0; i < TRAIL_REGISTER_COUNT; i++)
		registers[state_register_of(i)] = from->general[i];
	pack_vectors(processor, from, vectors);
}
