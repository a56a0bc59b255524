#include "engine/runtime/probes.h"

#include <backtrail/control.h>
#include <string.h>

#include "engine/bell.h"
#include "engine/footprint.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/regions.h"
#include "engine/runtime/settings.h"

#define PROBES_MAX 131072

struct probe {
	uint64_t offset; /* with module 0, an address */
	uint32_t module;
	uint32_t size;
	uint32_t triggers;
	uint32_t resolver_triggers;
	bool is_return;
};

/* By module, then offset. */
static struct probe probes[PROBES_MAX];
static size_t count;
static uint64_t calls[TRIGGERS_MAX];
static uint32_t spent;

static size_t first_from(uint32_t module, uint64_t offset)
{
	size_t low = 0;
	for (size_t high = count; low < high;) {
		const struct probe *middle = &probes[(low + high) / 2];
		if (middle->module < module ||
		    (middle->module == module && middle->offset < offset))
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	}
	return low;
}

static bool is_at(size_t index, uint32_t module, uint64_t offset)
{
	return index < count && probes[index].module == module && probes[index].offset == offset;
}

static void merge(struct probe *into, const struct probe *other)
{
	into->size = other->size > into->size ? other->size : into->size;
	into->triggers |= other->triggers;
	into->resolver_triggers |= other->resolver_triggers;
	into->is_return |= other->is_return;
}

static bool is_live(const struct probe *probe)
{
	return ((probe->triggers | probe->resolver_triggers) & ~spent) || probe->is_return;
}

/* Returns whether blocks that are translated already lack it. */
static bool add(struct probe probe)
{
	size_t index = first_from(probe.module, probe.offset);
	if (is_at(index, probe.module, probe.offset)) {
		bool was_live = is_live(&probes[index]);
		merge(&probes[index], &probe);
		return !was_live;
	}
	if (count == PROBES_MAX)
		return false;
	memmove(&probes[index + 1], &probes[index], (count++ - index) * sizeof(*probes));
	probes[index] = probe;
	return true;
}

static void add_to_running_code(struct probe probe)
{
	if (add(probe))
		cache_forget_range(probe.offset, probe.offset + 1);
}

void probes_start(void)
{
	for (unsigned i = 0; i < TRIGGERS_MAX; i++) {
		if (settings.triggers.addresses[i])
			add((struct probe){settings.triggers.addresses[i], .triggers = 1u << i});
	}
}

void probes_add_module(uint32_t module, const struct channel *answer)
{
	for (uint32_t i = 0; module && i < answer->probe_count && i < MODULE_PROBES_MAX; i++) {
		const struct module_probe *given = &answer->probes[i];
		add((struct probe){given->offset, module, given->size,
				   given->is_resolver ? 0 : given->triggers,
				   given->is_resolver ? given->triggers : 0});
	}
}

static void shape(struct block_source *source, uint32_t module, uint64_t offset)
{
	for (size_t i = first_from(module, offset); i < count && probes[i].module == module; i++) {
		uint64_t distance = probes[i].offset - offset;
		if (distance >= source->limit)
			return;
		if (distance == 0)
			source->probed |= is_live(&probes[i]);
		else if (is_live(&probes[i]))
			source->limit = distance;
	}
}

static bool has_probes(uint32_t module)
{
	size_t first = first_from(module, 0);
	return first < count && probes[first].module == module;
}

void probes_shape_block(struct guest_code *code)
{
	code->source.near_probes =
		code->source.left_out && (has_probes(0) || has_probes(code->module));
	shape(&code->source, 0, code->source.pc);
	if (code->module)
		shape(&code->source, code->module, code->module_offset);
}

static struct probe probe_at(uint64_t pc)
{
	struct probe found = {0};
	size_t index = first_from(0, pc);
	if (is_at(index, 0, pc))
		merge(&found, &probes[index]);
	const struct region *region = regions_code_at(pc);
	if (!region || !region->module)
		return found;
	uint64_t offset = region->offset + (pc - region->start);
	index = first_from(region->module, offset);
	if (is_at(index, region->module, offset))
		merge(&found, &probes[index]);
	return found;
}

/* The block that jumped here, or 0 if it was a call. */
static uint64_t jump_origin(const struct thread *thread)
{
	const uint32_t *cursor = thread->context.cursor;
	if (settings.logs_nothing || cursor == thread->log_end - LOG_BUFFER_WORDS ||
	    cursor == thread->last_record + RECORD_WORDS(*thread->last_record) ||
	    (cursor[-1] & 0xff) == STAMP_SECOND)
		return 0;
	const struct block *block = cache_block(cursor[-1] >> 8);
	if (is_footprint(cursor[-1]))
		return footprint_depth_change(cursor[-1]) > 0 ? 0 : block->pc;
	bool calls_at_end =
		block->ending == TRAIL_ENDING_CALL || block->ending == TRAIL_ENDING_INDIRECT_CALL;
	return calls_at_end && block->count == (cursor[-1] & 0xff) ? 0 : block->pc;
}

static struct probe_visit *find_interrupted(struct probe_state *state, uint64_t pc,
					    uint64_t stack_pointer)
{
	for (size_t i = 0; i < sizeof(state->interrupted) / sizeof(*state->interrupted); i++) {
		struct probe_visit *other = &state->interrupted[i];
		if (other->pc == pc && other->stack_pointer == stack_pointer)
			return other;
	}
	return NULL;
}

static bool was_interrupted(struct probe_state *state, struct probe_visit visit)
{
	struct probe_visit *other = find_interrupted(state, visit.pc, visit.stack_pointer);
	if (other)
		other->pc = 0;
	/* A handler that left by longjmp abandoned that visit, so this is a new one. */
	return other && !other->is_away;
}

void probes_note_handler(struct thread *thread, const struct context *context, bool is_away)
{
	struct probe_visit *visit =
		find_interrupted(&thread->probes, context->pc, context->registers[RSP]);
	if (visit)
		visit->is_away = is_away;
}

bool probes_is_first_visit(struct thread *thread)
{
	struct probe_visit visit = {thread->context.pc, thread->context.registers[RSP]};
	probes_note_interruption(thread);
	thread->probes.latest = visit;
	thread->probes.cursor = thread->context.cursor;
	return !was_interrupted(&thread->probes, visit);
}

void probes_note_interruption(struct thread *thread)
{
	struct probe_state *state = &thread->probes;
	const size_t places = sizeof(state->interrupted) / sizeof(*state->interrupted);
	if (state->cursor == thread->context.cursor && state->latest.pc == thread->context.pc)
		state->interrupted[state->interruptions++ % places] = state->latest;
	state->cursor = NULL;
}

static uint32_t count_call(uint32_t triggers)
{
	for (uint32_t left = triggers; left; left &= left - 1) {
		unsigned i = (unsigned)__builtin_ctz(left);
		if (settings.triggers.nth[i] && ++calls[i] != settings.triggers.nth[i])
			triggers &= ~(1u << i);
	}
	spent |= triggers & settings.triggers.once;
	return triggers;
}

static void watch_return(uint64_t stack_pointer)
{
	uint64_t address;
	if (guest_read(&address, stack_pointer, sizeof(address)) && regions_code_at(address))
		add_to_running_code((struct probe){address, .is_return = true});
}

static void follow_resolver(struct thread *thread, const struct probe *probe)
{
	struct probe_state *state = &thread->probes;
	const uint64_t *registers = thread->context.registers;
	if (state->resolved_triggers &&
	    registers[RSP] == state->resolver_stack_pointer + sizeof(uint64_t)) {
		add_to_running_code(
			(struct probe){registers[RAX], .triggers = state->resolved_triggers});
		state->resolved_triggers = 0;
	}
	if (probe->resolver_triggers) {
		state->resolved_triggers = probe->resolver_triggers;
		state->resolver_stack_pointer = registers[RSP];
		watch_return(registers[RSP]);
	}
}

static struct record_probe pass(struct thread *thread, uint64_t origin)
{
	uint64_t pc = thread->context.pc;
	uint64_t stack_pointer = thread->context.registers[RSP];
	struct probe probe = probe_at(pc);
	if (!is_live(&probe))
		cache_forget_range(pc, pc + 1);
	follow_resolver(thread, &probe);

	bool loops = origin - pc < probe.size;
	uint32_t triggers = probe.triggers & ~spent & ~(loops ? settings.triggers.functions : 0);
	thread->channel->reached |= triggers;
	triggers = count_call(triggers) & SHARED_LOAD(thread->channel->armed);
	if (triggers & settings.triggers.spans)
		watch_return(stack_pointer);
	return (struct record_probe){stack_pointer, triggers,
				     probe.is_return && settings.triggers.spans, origin != 0};
}

static void hurry_recorder(struct channel *channel)
{
	SHARED_STORE(channel->urgent, channel->urgent + 1);
	bell_ring(&channel->recorder_bell);
}

static void report(struct thread *thread, struct record_probe record)
{
	const struct trigger_plan *plan = &settings.triggers;
	if (!record.triggers && !record.is_return)
		return;
	log_clocks(thread);
	log_record(thread, RECORD_PROBE, &record, sizeof(record), NULL);
	if (record.triggers & ~plan->switches & ~plan->spans)
		hurry_recorder(thread->channel);
	if (record.triggers & plan->switches)
		channel_ask(thread->channel, REQUEST_DRAIN);
}

void probes_visit(struct thread *thread)
{
	struct probe_visit visit = {thread->context.pc, thread->context.registers[RSP]};
	uint64_t origin = jump_origin(thread);
	cache_leave(thread);
	if (!was_interrupted(&thread->probes, visit)) {
		space_lock();
		struct record_probe record = pass(thread, origin);
		space_unlock();
		report(thread, record);
	}
	thread->probes.latest = visit;
	thread->probes.cursor = thread->context.cursor;
}

void probes_note_signal(struct thread *thread, int number)
{
	if (settings.triggers.signals >> (number - 1) & 1)
		channel_ask(thread->channel, REQUEST_DRAIN);
}

void probes_control(struct thread *thread)
{
	struct record_control record = {(uint32_t)thread->context.registers[RDI]};
	uint64_t address = thread->context.registers[RSI];
	char text[PATH_BYTES];
	if (!guest_read_path(text, address))
		text[guest_read(text, address, sizeof(text)) ? sizeof(text) - 1 : 0] = '\0';
	log_record(thread, RECORD_CONTROL, &record, sizeof(record), text);
	if (record.action == BACKTRAIL_SNAPSHOT)
		hurry_recorder(thread->channel);
	else if (record.action == BACKTRAIL_START || record.action == BACKTRAIL_STOP)
		channel_ask(thread->channel, REQUEST_DRAIN);
}
