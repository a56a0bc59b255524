/* Carrying out the controller's orders. */
#include <string.h>

#include "engine/machine/guard.h"
#include "engine/machine/machine.h"
#include "engine/machine/pages.h"
#include "engine/machine/watch.h"
#include "engine/runtime/signals.h"
#include "trail/bytes.h"

struct fetched {
	uint8_t kind;
	uint64_t fields[STATE_FIELDS_MAX];
	const uint8_t *data;
	size_t size;
};

static size_t next_order;
static uint64_t failure_detail;

static void fetch(struct fetched *out)
{
	const struct order *order = (const struct order *)(machine_area->orders + next_order);
	size_t fields_size = order->field_count * sizeof(uint64_t);
	out->kind = order->kind;
	memset(out->fields, 0, sizeof(out->fields));
	memcpy(out->fields, order + 1, fields_size);
	out->data = (const uint8_t *)(order + 1) + fields_size;
	out->size = order->data_size;
	next_order += sizeof(*order) + fields_size + (out->size + 7) / 8 * 8;
	if (order->kind == ORDER_SWITCH)
		machine_progress.index = order->index;
}

static enum machine_status check(const struct context *context, uint64_t hash)
{
	return state_hash(context->registers, context->pc) == hash ? MACHINE_OK
								   : MACHINE_OTHER_REGISTERS;
}

static enum machine_status finish_call(struct context *context, const uint64_t *fields)
{
	enum machine_status status = check(context, fields[0]);
	context->registers[RAX] = unzigzag(fields[1]);
	context->registers[RCX] = context->pc;
	context->registers[R11] = fields[2];
	return status;
}

static enum machine_status unless(bool is_sound)
{
	return is_sound ? MACHINE_OK : MACHINE_BAD_ORDER;
}

static enum machine_status apply_entry(struct thread *thread, const struct fetched *entry)
{
	static memory_order *const on_memory[STATE_KINDS] = {
		[STATE_IMAGE] = machine_begin_image, [STATE_MAP] = machine_map,
		[STATE_UNMAP] = machine_unmap,	     [STATE_PROTECT] = machine_protect,
		[STATE_MOVE] = machine_move,	     [STATE_DISCARD] = machine_discard,
	};
	const uint64_t *fields = entry->fields;
	failure_detail = fields[0];
	switch (entry->kind) {
	case STATE_RETURN:
		return finish_call(&thread->context, fields);
	case STATE_INTERRUPT:
		machine_repeat_until(thread, fields[1]);
		return check(&thread->context, fields[0]);
	case STATE_OBSERVED:
	case STATE_REGISTERS:
		return unless(machine_set_registers(thread, fields));
	case STATE_VECTORS:
		return unless(machine_set_vectors(fields[0], entry->data, entry->size));
	case STATE_WRITE:
		return machine_write(fields[0], entry->data, entry->size);
	default:
		return entry->kind < STATE_KINDS && on_memory[entry->kind]
			       ? on_memory[entry->kind](fields)
			       : MACHINE_BAD_ORDER;
	}
}

/* NULL if there is no room. */
static void *take_output(uint64_t size)
{
	uint32_t used = machine_area->output_size;
	if (size > MACHINE_OUTPUT_BYTES - used)
		return NULL;
	machine_area->output_size = used + (uint32_t)size;
	return machine_area->output + used;
}

static enum machine_status carry_out(struct thread *thread, const struct fetched *order)
{
	const uint64_t *fields = order->fields;
	enum machine_status status = MACHINE_OK;
	void *room = NULL;
	switch (order->kind) {
	case ORDER_SWITCH:
		machine_progress.stream = (uint32_t)fields[1];
		machine_note_switch();
		if (!machine_switch(thread, fields[0]))
			return MACHINE_BAD_ORDER;
		machine_watch_switch(fields[0], machine_progress.stream);
		return MACHINE_OK;
	case ORDER_RUN:
		machine_progress.remaining = (int64_t)fields[0];
		machine_progress.is_exact = fields[1];
		guard_review(machine_progress.clock);
		return MACHINE_OK;
	case ORDER_READ:
		room = take_output(fields[1]);
		failure_detail = fields[0];
		return room && machine_read(room, fields[0], fields[1]) ? MACHINE_OK
									: MACHINE_UNMAPPED;
	case ORDER_REGISTERS:
		room = take_output(sizeof(struct machine_thread));
		return unless(room && machine_get_thread(thread, fields[0], room));
	case ORDER_FORK:
		failure_detail = 0;
		if (machine_fork((uint32_t)fields[0], &status))
			next_order = 0;
		return status;
	case ORDER_TRACE:
		machine_progress.sends_path = fields[0];
		return MACHINE_OK;
	case ORDER_WATCH:
		machine_progress.clock = fields[3];
		return unless(machine_set_watch(fields));
	case ORDER_EXPERIMENT:
		failure_detail = 0;
		return machine_set_experiment(fields) ? MACHINE_OK : MACHINE_NO_MEMORY;
	case ORDER_COLLECT_FAULT:
		machine_collect_fault(thread, fields[0], fields[1]);
		return MACHINE_OK;
	case ORDER_TRACK_PAGES:
		failure_detail = 0;
		return pages_track(fields) ? MACHINE_OK : MACHINE_NO_MEMORY;
	case ORDER_CLOSE_PAGES:
		pages_close_all();
		return MACHINE_OK;
	default:
		machine_watch_entry(thread, order->kind, fields, order->size);
		pages_before_entry(order->kind, fields);
		status = apply_entry(thread, order);
		pages_after_entry(order->kind, fields);
		return status;
	}
}

/* Replay stops before any instruction that faulted. One that trapped has run, and the log has
 * whatever came of that. */
static enum machine_status take_fault(struct thread *thread)
{
	siginfo_t info = thread->signals.fault.info;
	thread->signals.fault.info.si_signo = 0;
	thread->context.attention = 0;
	failure_detail = (uint64_t)info.si_signo;
	bool was_guarded = info.si_signo == SIGSEGV && guard_yield((uint64_t)info.si_addr, 1);
	if (!info.si_signo || info.si_signo == SIGTRAP ||
	    (was_guarded && info.si_code == SEGV_ACCERR) ||
	    (info.si_signo == SIGSEGV && info.si_code == SEGV_MAPERR &&
	     (uint64_t)info.si_addr != thread->context.pc &&
	     machine_grow_stack((uint64_t)info.si_addr)))
		return MACHINE_OK;
	return MACHINE_FAULTED;
}

bool machine_advance(struct thread *thread)
{
	machine_count(thread);
	bool has_changed = thread->context.attention;
	enum machine_status status = has_changed ? take_fault(thread) : MACHINE_OK;
	if (machine_progress.remaining < 0 || machine_progress.met_call)
		status = MACHINE_OTHER_CALL;
	for (struct fetched order; status != MACHINE_OK || machine_progress.remaining == 0;) {
		has_changed = true;
		if (status == MACHINE_OK && next_order < machine_area->orders_size) {
			fetch(&order);
			status = carry_out(thread, &order);
			continue;
		}
		machine_progress.remaining = 0;
		machine_progress.met_call = false;
		machine_finish_batch(status, failure_detail);
		next_order = 0;
		status = MACHINE_OK;
	}
	return has_changed;
}
