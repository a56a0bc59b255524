/* What a parked thread does for the debugger. Each change is logged, so that replay makes it too.
 */
#include <asm/prctl.h>
#include <backtrail/control.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/points/inspection.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/identity.h"
#include "engine/runtime/initial_stack.h"
#include "engine/runtime/settings.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/state/turn.h"
#include "engine/state/views.h"
#include "engine/sys.h"
#include "engine/text.h"

#define LEGACY_COMPONENTS 3u

static uint64_t vector_features(void)
{
	uint64_t components = settings.processor.components;
	return components ? components | LEGACY_COMPONENTS : 0;
}

static void begin_change(struct thread *thread)
{
	struct record_control mark = {BACKTRAIL_MARK};
	turn_take(thread);
	if (!thread->debug.has_marked_change)
		log_record(thread, RECORD_CONTROL, &mark, sizeof(mark),
			   "the debugger changed registers or memory");
	thread->debug.has_marked_change = true;
}

static void expose_if_shared(struct thread *thread, struct debug_order order)
{
	if (!state_is_on || !ranges_find(&shared_ranges, order.address, order.address + order.size))
		return;
	turn_take(thread);
	shared_expose_all();
}

/* Like ptrace, this file gets past a page's protection. */
static bool copy_by_force(long call, uint64_t address, uint8_t *bytes, size_t size)
{
	long file = SYS(open, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
	if (file < 0)
		return false;
	long done = sys_call(call, file, (long)bytes, (long)size, (long)address, 0, 0);
	SYS(close, file);
	return done == (long)size;
}

static bool read_piece(uint64_t address, uint8_t *bytes, size_t size)
{
	return guest_read(bytes, address, size) || copy_by_force(SYS_pread64, address, bytes, size);
}

static bool write_piece(uint64_t address, uint8_t *bytes, size_t size)
{
	return guest_write(address, bytes, size) ||
	       copy_by_force(SYS_pwrite64, address, bytes, size);
}

static uint64_t copy_by_pages(struct debug_order order, bool (*copy)(uint64_t, uint8_t *, size_t))
{
	uint64_t done = 0;
	for (uint64_t step; done < order.size; done += step) {
		step = PAGE_BYTES - (order.address + done) % PAGE_BYTES;
		step = step < order.size - done ? step : order.size - done;
		if (!copy(order.address + done, debug_area->data.bytes + done, step))
			break;
	}
	return done;
}

static uint64_t write_memory(struct thread *thread, struct debug_order order)
{
	begin_change(thread);
	expose_if_shared(thread, order);
	uint64_t done = copy_by_pages(order, write_piece);
	if (!done)
		return 0;
	state_log(thread, STATE_WRITE, (const uint64_t[]){order.address, STATE_BY_DEBUGGER}, 2,
		  debug_area->data.bytes, done);
	if (state_is_on && ranges_find(&shared_ranges, order.address, order.address + done))
		views_follow_store(thread, order.address, done);
	space_lock();
	cache_forget_range(order.address, order.address + done);
	space_unlock();
	return done;
}

void debug_get_registers(const struct context *context, struct machine_thread *out)
{
	inspection_read_general(context, out->registers);
	memset(out->vectors, 0, sizeof(out->vectors));
	guarded_save_vectors(out->vectors, vector_features());
}

static long set_registers(struct thread *thread, const uint64_t *registers)
{
	struct context *context = &thread->context;
	long result = SYS(arch_prctl, ARCH_SET_FS, registers[STATE_FS_BASE]);
	if (result < 0)
		return result;
	begin_change(thread);
	memcpy(context->registers, registers, sizeof(context->registers));
	context->pc = registers[STATE_PC];
	context->flags = (registers[STATE_FLAGS] & USER_FLAGS) | FLAGS_INITIAL;
	context->gs_base = registers[STATE_GS_BASE];
	state_log_registers(thread, STATE_REGISTERS, (1u << STATE_REGISTER_COUNT) - 1);
	return 0;
}

static long set_vectors(struct thread *thread, const uint8_t *vectors)
{
	if (guarded_load_vectors(vectors, vector_features()) != 0)
		return -EINVAL;
	begin_change(thread);
	state_log_vectors(thread);
	return 0;
}

static void describe_program(const struct thread *thread, struct debug_program *out)
{
	const uint64_t *auxv = initial_stack_auxv((uint64_t *)thread->context.registers[RSP]);
	memset(out, 0, sizeof(*out));
	text_append(out->path, identity_program_path());
	for (size_t i = 0; auxv[i] && i < DEBUG_AUXV_WORDS - 2; i += 2)
		memcpy(&out->auxv[i], &auxv[i], 2 * sizeof(*auxv));
}

static int64_t carry_out(struct thread *thread, struct debug_order order)
{
	switch (order.kind) {
	case DEBUG_READ:
		expose_if_shared(thread, order);
		return (int64_t)copy_by_pages(order, read_piece);
	case DEBUG_WRITE:
		return (int64_t)write_memory(thread, order);
	case DEBUG_GET_REGISTERS:
		debug_get_registers(&thread->context, &debug_area->data.thread);
		return 0;
	case DEBUG_SET_REGISTERS:
		return set_registers(thread, debug_area->data.thread.registers);
	case DEBUG_SET_VECTORS:
		return set_vectors(thread, debug_area->data.thread.vectors);
	case DEBUG_DESCRIBE_PROGRAM:
		describe_program(thread, &debug_area->data.program);
		return 0;
	case DEBUG_END_STATE:
		debug_end_state(thread);
		return 0;
	case DEBUG_NOTE_MAPPINGS:
		return debug_note_mappings(order);
	case DEBUG_BEGIN_STATE:
		return debug_begin_state(thread, order.address);
	case DEBUG_JOIN_STATE:
		debug_join_state(thread);
		return 0;
	default:
		return -EINVAL;
	}
}

int64_t debug_carry_out(struct thread *thread, struct debug_order order)
{
	int64_t result = order.size <= DEBUG_DATA_BYTES ? carry_out(thread, order) : -EINVAL;
	turn_give_up(thread);
	return result;
}
