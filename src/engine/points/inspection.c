#include "engine/points/inspection.h"

#include <cpuid.h>
#include <string.h>

#include "engine/runtime/clock.h"
#include "engine/runtime/fs_base.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/signals.h"

#define FXSAVE_AREA_BYTES 512
#define FXSAVE_MXCSR_AT 24
#define FXSAVE_XMM_AT 160
/* Those that hold ymm, zmm and mask registers. */
#define WIDE_COMPONENTS 0xe4u
#define HAS_XGETBV_1 4u

void inspection_read_general(const struct context *context, uint64_t *out)
{
	memcpy(out, context->registers, sizeof(context->registers));
	out[STATE_PC] = context->pc;
	out[STATE_FLAGS] = context->flags & ~(uint64_t)FLAG_RESUME;
	out[STATE_FS_BASE] = fs_base_read();
	out[STATE_GS_BASE] = context->gs_base;
}

static uint64_t read_legacy_word(size_t offset)
{
	uint64_t area[FXSAVE_AREA_BYTES / sizeof(uint64_t)] __attribute__((aligned(16)));
	guarded_save_vectors(area, 0);
	return area[offset / sizeof(*area)];
}

static bool read_register(void *given, unsigned number, uint64_t *value)
{
	const struct context *context = ((const struct inspection *)given)->context;
	if (number < NO_REG)
		*value = context->registers[state_register_of(number)];
	else if (number == STATE_PC)
		*value = context->pc;
	else if (number == STATE_FLAGS)
		*value = context->flags & ~(uint64_t)FLAG_RESUME;
	else if (number < GDB_NUMBER_ST0)
		*value = number == GDB_NUMBER_CS   ? USER_CODE_SEGMENT
			 : number == GDB_NUMBER_SS ? USER_STACK_SEGMENT
						   : 0;
	else if (number >= GDB_NUMBER_XMM0 && number < GDB_NUMBER_MXCSR)
		*value = read_legacy_word(FXSAVE_XMM_AT + 16 * (size_t)(number - GDB_NUMBER_XMM0));
	else if (number == GDB_NUMBER_MXCSR)
		*value = (uint32_t)read_legacy_word(FXSAVE_MXCSR_AT);
	else if (number == GDB_NUMBER_FS_BASE)
		*value = fs_base_read();
	else if (number == GDB_NUMBER_GS_BASE)
		*value = context->gs_base;
	else
		return false;
	return true;
}

static size_t read_memory(void *given, uint64_t address, void *to, size_t size)
{
	(void)given;
	size_t done = 0;
	while (done < size) {
		size_t on_page = PAGE_BYTES - (address + done) % PAGE_BYTES;
		size_t step = size - done < on_page ? size - done : on_page;
		if (!guest_read((uint8_t *)to + done, address + done, step))
			break;
		done += step;
	}
	return done;
}

/* Only a processor that can tell which components are in use saves us the others. */
static uint64_t wide_components(void)
{
	static int can_tell = -1;
	uint32_t present = settings.processor.components & WIDE_COMPONENTS;
	uint32_t low, high, unused;
	if (present && can_tell < 0) {
		__cpuid_count(0xd, 1, low, high, unused, unused);
		can_tell = (low & HAS_XGETBV_1) != 0;
	}
	if (!present || !can_tell)
		return present;
	__asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(1));
	return low & present;
}

static uint32_t keep_pieces(struct inspection *inspection, const struct collected_piece *pieces,
			    size_t count)
{
	struct collected_piece *next = inspection->pieces + inspection->piece_count;
	uint32_t present = 0;
	for (size_t i = 0; i < count; i++) {
		const uint64_t *words = pieces[i].words;
		if (words[0] | words[1] | words[2] | words[3]) {
			*next++ = pieces[i];
			present |= 1u << i;
		}
	}
	inspection->piece_count = (size_t)(next - inspection->pieces);
	return present;
}

static uint32_t prepare_registers(void *given)
{
	struct inspection *inspection = given;
	struct collected_registers *registers = &inspection->registers;
	uint8_t area[XSAVE_BYTES] __attribute__((aligned(64)));
	uint64_t wide = wide_components();
	inspection_read_general(inspection->context, registers->general);
	/* Unlike xsave, fxsave also writes registers that are in their initial state. */
	guarded_save_vectors(area, 0);
	if (wide)
		guarded_save_vectors(area, wide);
	inspection->piece_count = 0;
	for (unsigned i = 0; i < STATE_COMPONENTS; i++) {
		size_t size = (wide | 1) >> i & 1 ? state_component_size(i) : 0;
		registers->present[i] = keep_pieces(
			inspection, (const void *)(area + settings.processor.offsets[i]),
			size / COLLECTED_PIECE_BYTES);
	}
	return (uint32_t)(sizeof(*registers) + inspection->piece_count * COLLECTED_PIECE_BYTES);
}

static void save_registers(void *given, void *to)
{
	const struct inspection *inspection = given;
	struct collected_registers *registers = to;
	struct collected_piece *pieces = (void *)(registers + 1);
	*registers = inspection->registers;
	for (size_t i = 0; i < inspection->piece_count; i++)
		pieces[i] = inspection->pieces[i];
}

static uint64_t microseconds(void *given)
{
	(void)given;
	return clock_now() / 1000;
}

static void yield(void *given)
{
	(void)given;
	SYS(sched_yield);
}

void inspection_start(const struct thread *thread, struct inspection *out)
{
	out->machine = (struct agent_machine){
		.context = out,
		.read_register = read_register,
		.read_memory = read_memory,
		.save_registers = save_registers,
		.prepare_registers = prepare_registers,
		.microseconds = settings.replays ? NULL : microseconds,
		.yield = yield,
	};
	out->context = &thread->context;
}
