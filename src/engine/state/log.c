/* Writing state entries. */
#include <asm/prctl.h>
#include <string.h>

#include "engine/runtime/channel.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/state/turn.h"
#include "engine/sys.h"
#include "trail/bytes.h"

#define HEAD_BYTES_MAX (2 + STATE_FIELDS_MAX * VARINT_SIZE_MAX)

bool state_is_on;

static uint8_t *put_head(uint8_t *at, enum state_kind kind, const uint64_t *fields, size_t count)
{
	*at++ = (uint8_t)kind;
	*at++ = (uint8_t)count;
	for (size_t i = 0; i < count; i++)
		at = store_varint(at, fields[i]);
	return at;
}

static void put_entry(struct thread *thread, enum state_kind kind, const uint64_t *fields,
		      size_t count, const void *data, size_t size)
{
	uint8_t *start = log_open_bulk(thread, HEAD_BYTES_MAX + size);
	uint8_t *end = put_head(start, kind, fields, count);
	thread->has_state = kind != STATE_END && kind != STATE_LEAVE;
	if (size)
		memcpy(end, data, size);
	log_close_bulk(thread, RECORD_STATE,
		       (struct record_bulk){.size = (uint32_t)(end + size - start)});
}

void state_log(struct thread *thread, enum state_kind kind, const uint64_t *fields, size_t count,
	       const void *data, size_t size)
{
	if (state_is_on)
		put_entry(thread, kind, fields, count, data, size);
}

void state_log_missed_turn(struct thread *thread)
{
	if (state_is_on || !thread->turn_number)
		return;
	thread->turn_number = 0;
	put_entry(thread, STATE_TURN, (const uint64_t[]){UINT64_MAX}, 1, NULL, 0);
}

void state_log_leaving(struct thread *thread)
{
	if (thread->has_state)
		put_entry(thread, STATE_LEAVE, NULL, 0, NULL, 0);
}

static bool log_piece(struct thread *thread, uint64_t address, size_t size,
		      enum state_writer writer)
{
	uint8_t *start = log_open_bulk(thread, HEAD_BYTES_MAX + size);
	uint8_t *data = put_head(start, STATE_WRITE, (const uint64_t[]){address, writer}, 2);
	size_t total = (size_t)(data - start) + size;
	bool is_readable = guest_read(data, address, size);
	if (is_readable)
		log_close_bulk(thread, RECORD_STATE, (struct record_bulk){.size = (uint32_t)total});
	else
		memset(start, 0, total);
	return is_readable;
}

void state_log_memory(struct thread *thread, uint64_t address, uint64_t size,
		      enum state_writer writer)
{
	if (debug_area && (writer == STATE_BY_KERNEL || writer == STATE_BY_INSTRUCTION))
		debug_note_write(thread, address, size);
	for (bool by_pages = false; state_is_on && size;) {
		uint64_t step = by_pages ? PAGE_BYTES - address % PAGE_BYTES : STATE_DATA_MAX;
		step = step < size ? step : size;
		if (log_piece(thread, address, step, writer)) {
			address += step;
			size -= step;
		} else if (by_pages) {
			return;
		} else {
			by_pages = true;
		}
	}
}

void state_log_registers(struct thread *thread, enum state_kind kind, uint32_t mask)
{
	const struct context *context = &thread->context;
	uint64_t fields[1 + STATE_REGISTER_COUNT] = {mask};
	size_t count = 1;
	if (!state_is_on)
		return;
	for (unsigned reg = 0; reg < NO_REG; reg++) {
		if (mask >> reg & 1)
			fields[count++] = context->registers[reg];
	}
	if (mask >> STATE_PC & 1)
		fields[count++] = context->pc;
	if (mask >> STATE_FLAGS & 1)
		fields[count++] = context->flags & ~(uint64_t)FLAG_RESUME;
	if (mask >> STATE_FS_BASE & 1)
		SYS(arch_prctl, ARCH_GET_FS, &fields[count++]);
	if (mask >> STATE_GS_BASE & 1)
		fields[count++] = context->gs_base;
	state_log(thread, kind, fields, count, NULL, 0);
}

void state_log_vectors(struct thread *thread)
{
	static uint8_t area[XSAVE_BYTES] __attribute__((aligned(64)));
	static uint8_t packed[XSAVE_BYTES];
	const struct processor *processor = &settings.processor;
	if (!state_is_on)
		return;
	guarded_save_vectors(area, 0);
	if (processor->components)
		guarded_save_vectors(area, processor->components & ~3u);
	uint64_t present = (processor->components & *(uint32_t *)(area + XSAVE_HEADER_AT)) | 1;
	size_t size = 0;
	for (unsigned i = 0; i < STATE_COMPONENTS; i++) {
		if (!(present >> i & 1))
			continue;
		memcpy(packed + size, area + processor->offsets[i], state_component_size(i));
		size += state_component_size(i);
	}
	state_log(thread, STATE_VECTORS, &present, 1, packed, size);
}

void state_log_everything(struct thread *thread)
{
	state_log_registers(thread, STATE_REGISTERS, (1u << STATE_REGISTER_COUNT) - 1);
	state_log_vectors(thread);
}

void state_log_interrupt(struct thread *thread)
{
	const struct context *context = &thread->context;
	if (state_is_on)
		STATE_LOG(thread, STATE_INTERRUPT, state_hash(context->registers, context->pc),
			  context->registers[RCX]);
}

void state_end(struct thread *thread, const char *why)
{
	turn_take(thread);
	if (!state_is_on)
		return;
	state_log(thread, STATE_END, NULL, 0, why, strlen(why));
	shared_expose_all();
	state_is_on = false;
	thread->turn_number = 0;
	turn_abolish(thread);
}
