/* Looking at a session's registers and memory. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "engine/gdb_registers.h"
#include "replay/session.h"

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
		size_t part = head.components >> i & 1 ? state_component_size(i) : 0;
		if (part > size - used)
			return false;
		layout.offsets[i] = i ? next : 0;
		memcpy(area + layout.offsets[i], (const uint8_t *)bytes + used, part);
		used += part;
		next += i ? (uint32_t)part : 0;
	}
	head.components |= 1u << COMPONENT_X87 | 1u << COMPONENT_SSE;
	memcpy(area + XSAVE_HEADER_AT, &head.components, sizeof(head.components));
	registers_unpack(&layout, head.general, area, out);
	return true;
}

struct trail_error *session_registers(struct replayer *replayer, const struct session *session,
				      uint32_t stream, struct trail_registers *out)
{
	const struct schedule *schedule = &session->schedule;
	struct machines *machines = &replayer->machines;
	size_t at = image_thread_of(schedule->image, stream);
	if (at == schedule->image->thread_count || schedule->threads[at].phase != THREAD_LIVING)
		return error_new(TRAIL_ERROR_RANGE,
				 "stream %" PRIu32
				 " is not a living thread of the process at this position",
				 stream);
	struct trail_error *err =
		ORDER(machines, session->machine, ORDER_REGISTERS, schedule->threads[at].slot);
	err = err ? err : machines_flush(machines);
	if (err)
		return err;

	const struct machine_thread *thread = (const void *)machines->area->output;
	assert(thread);
	registers_unpack(&machines->area->processor, thread->registers, thread->vectors, out);
	return NULL;
}

struct trail_error *session_read(struct replayer *replayer, const struct session *session,
				 uint64_t address, void *bytes, size_t size)
{
	struct machines *machines = &replayer->machines;
	for (size_t done = 0, step; done < size; done += step) {
		step = size - done < MACHINE_OUTPUT_BYTES ? size - done : MACHINE_OUTPUT_BYTES;
		struct trail_error *err =
			ORDER(machines, session->machine, ORDER_READ, address + done, step);
		err = err ? err : machines_flush(machines);
		if (err)
			return err;
		memcpy((uint8_t *)bytes + done, machines->area->output, step);
	}
	return NULL;
}
