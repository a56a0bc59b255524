#include "qemu/plugin/system/flow.h"

#include "qemu/plugin/system/arch.h"
#include "qemu/plugin/system/panic.h"
#include "qemu/plugin/system/renewal.h"
#include "qemu/plugin/system/scope.h"
#include "qemu/plugin/system/tracepoints.h"

#define UNKNOWN (-1)

static bool is_recording(const struct cpu *cpu)
{
	return cpu->last != &placement_nowhere;
}

/* Whether its last instruction can lead there with no exception. */
static bool leads_to(const struct placement *block, uint64_t address)
{
	bool falls_through = !ending_is_direct(block->ending) ||
			     block->ending == TRAIL_ENDING_BRANCH || block->needs_twin;
	return ending_is_indirect(block->ending) ||
	       (ending_is_direct(block->ending) && address == block->target) ||
	       (falls_through && address == placement_end(block));
}

/* How many instructions of the running block were completed, if the CPU goes on at `address`. */
static int count_completed(const struct cpu *cpu, uint64_t address)
{
	const struct placement *last = cpu->last;
	int inside = placement_instruction_at(last, address);
	if (!last->may_reenter ? inside >= 0 : !cpu->board->finished)
		return inside;
	bool jumps_there = ending_is_direct(last->ending) && address == last->target;
	if (inside == last->count - 1 && !jumps_there)
		return inside;
	return leads_to(last, address) ? last->count : UNKNOWN;
}

static void log_runs(struct cpu *cpu, unsigned count, bool fell_through)
{
	uint32_t words[PLACEMENT_PIECES_MAX];
	unsigned runs = placement_runs(cpu->last, count, fell_through, words);
	if (cpu->has_accesses)
		log_record(cpu->log, SHARED_RUNS, words, runs * sizeof(*words), NULL, 0);
	for (unsigned i = 0; i < runs && !cpu->has_accesses; i++)
		log_run(cpu->log, words[i]);
	cpu->has_accesses = false;
	cpu->instructions += count;
	if (cpu->hit_instruction >= (int)count)
		tracepoints_note_retry(cpu, (unsigned)cpu->hit_instruction);
	cpu->hit_instruction = -1;
}

static void log_gap(struct cpu *cpu, enum trail_gap_reason reason, const char *why)
{
	log_event(cpu->log, &(struct trail_event){
				    .kind = TRAIL_EVENT_GAP, .text = why, .gap.reason = reason});
}

static bool fell_through(const struct placement *block, uint64_t address)
{
	return block->needs_twin && address == placement_end(block) &&
	       !(block->ending == TRAIL_ENDING_CALL && address == block->target);
}

/* Returns whether its last instruction took effect. */
static bool close_block(struct cpu *cpu, const struct transition *how, const struct placement *now)
{
	const struct placement *last = cpu->last;
	uint64_t address = how->count ? how->taken[0].pc : now->address;
	bool is_call = how->count && how->taken[0].type == TRAIL_EXCEPTION_CALL;
	int count = count_completed(cpu, address);
	if (count != UNKNOWN) {
		bool is_whole = count == last->count;
		bool was_skipped = is_whole && !is_call && fell_through(last, address);
		log_runs(cpu, (unsigned)count, was_skipped);
		return is_whole && !was_skipped;
	}

	count = cpu->completed_at_stop;
	if (count == UNKNOWN)
		count = last->may_reenter && cpu->board->finished ? last->count : 0;
	log_runs(cpu, (unsigned)count, false);
	if (now->mode.isa)
		log_gap(cpu, TRAIL_GAP_LOST,
			"the CPU went on elsewhere, as after a reset or a debugger's jump");
	return false;
}

/* A handler may itself be interrupted before its first instruction. */
static void find_unstarted_handler(struct cpu *cpu, unsigned level, struct transition *how)
{
	const struct exception *second = &how->taken[0];
	struct exception first;
	if (second->from_level == 0 || second->from_level >= level ||
	    second->pc == cpu->unstarted_handler ||
	    !cpu->arch->read_exception(cpu, second->pc, second->from_level, false, &first))
		return;
	cpu->unstarted_handler = second->pc;
	how->taken[1] = *second;
	how->taken[0] = first;
	how->count = 2;
}

static void find_exceptions(struct cpu *cpu, struct placement *now, struct transition *how)
{
	const struct arch *arch = cpu->arch;
	const struct placement *last = cpu->last;
	if (now->address == cpu->unstarted_handler && last->returns_from_exception) {
		cpu->unstarted_handler = 0;
		return;
	}
	bool is_sure = cpu->has_started && cpu->zone == ZONE_USER &&
		       (is_recording(cpu) || cpu->scope.kind == VM_SCOPE_KERNEL);
	bool is_usual = is_recording(cpu)
				? !is_sure && count_completed(cpu, now->address) != UNKNOWN
				: !is_sure;
	if (is_usual && now->word && !now->may_be_vector)
		return;
	bool is_certain = is_usual && !(ending_is_indirect(last->ending) && cpu->board->finished);
	if (is_certain && (now->word || !arch->has_known_vectors))
		return;
	if (!arch->read_exception(cpu, now->address, now->mode.level, is_sure, &how->taken[0]))
		return;
	placement_mark_as_vector(now);
	how->count = !is_certain;
	if (how->count)
		find_unstarted_handler(cpu, now->mode.level, how);
}

/* Of the last block's return. One that reaches user code, or meets an exception, is real. */
static bool is_feigned(const struct cpu *cpu, const struct placement *now,
		       const struct transition *how)
{
	return now->mode.level && !how->count && cpu->arch->feigns_return &&
	       cpu->arch->feigns_return(cpu->last, now->address);
}

static void read_transition(struct cpu *cpu, struct placement *now, struct transition *how)
{
	if (!now->mode.isa)
		return;
	if (cpu->arch->read_transition) {
		cpu->arch->read_transition(cpu, now, how);
	} else {
		if (now->mode.level)
			find_exceptions(cpu, now, how);
		how->returns = cpu->last->returns_from_exception && !is_feigned(cpu, now, how);
	}
	if (!is_recording(cpu))
		how->returns = cpu->has_started && !now->mode.level && cpu->zone & ZONE_KERNEL;
}

static void log_returns(struct cpu *cpu, const struct transition *how, const struct placement *now)
{
	uint64_t address = how->count ? how->taken[0].pc : now->address;
	unsigned level = how->count ? how->taken[0].from_level : now->mode.level;
	for (unsigned i = 0; i < how->returns; i++)
		log_event(cpu->log, &(struct trail_event){.kind = TRAIL_EVENT_EXCEPTION_RETURN,
							  .exception.pc = address});
	if (cpu->thread->retried[level > 0] != address)
		cpu->thread->retried[level > 0] = 0;
	if (!level && scope_includes(cpu, ZONE_USER))
		thread_resume_user_code(cpu, address);
}

static void log_exceptions(struct cpu *cpu, const struct transition *how, bool handler_follows)
{
	if (!how->taken[0].from_level && scope_includes(cpu, ZONE_USER))
		thread_leave_user_code(cpu, &how->taken[0], handler_follows);
	for (unsigned i = 0; i < how->count; i++) {
		const struct exception *taken = &how->taken[i];
		log_event(cpu->log,
			  &(struct trail_event){.kind = TRAIL_EVENT_EXCEPTION,
						.text = taken->name,
						.exception = {taken->type, taken->number, taken->pc,
							      handler_follows ? taken->handler : 0,
							      taken->address}});
	}
}

static void start_block(struct cpu *cpu, const struct placement *block)
{
	cpu->last = block;
	cpu->board->finished = block->lacks_marker;
}

static bool define(struct placement *block)
{
	renewal_request_if_due();
	return placement_define(block, machine.kernel_anchor);
}

/* Between two blocks of which at least one may be recorded. */
static void cross(struct cpu *cpu, struct placement *now)
{
	struct transition how = {0};
	enum zone zone = zone_of(now->mode);
	bool was_recording = is_recording(cpu);
	if (was_recording || scope_may_include(cpu, zone))
		read_transition(cpu, now, &how);
	if (was_recording && !close_block(cpu, &how, now) && !cpu->arch->read_transition)
		how.returns = 0;

	if (scope_follow(cpu, was_recording))
		how = (struct transition){0};
	bool is_included = scope_includes(cpu, zone);
	bool records = is_included && now->mode.isa && (now->word || define(now));
	scope_log_context(cpu, now, is_included || (was_recording && (how.returns || how.count)));
	if (how.returns && (was_recording || records))
		log_returns(cpu, &how, now);
	if (how.count && (was_recording || records))
		log_exceptions(cpu, &how, records);
	if (is_included && !now->mode.isa && (zone != cpu->zone || !cpu->has_started))
		log_gap(cpu, TRAIL_GAP_UNTRACED, cpu->arch->untraced);
	start_block(cpu, records ? now : &placement_nowhere);
}

/* For what needs no event: another placement, a twin, or an early exit. */
static bool goes_on_quietly(struct cpu *cpu, const struct placement *now)
{
	const struct placement *last = cpu->last;
	if (now->key != cpu->key || !is_recording(cpu) || last->returns_from_exception)
		return false;
	int count = count_completed(cpu, now->address);
	if (count == UNKNOWN)
		return false;
	log_runs(cpu, (unsigned)count, count == last->count && fell_through(last, now->address));
	start_block(cpu, now);
	return true;
}

static __attribute__((noinline)) void look_closely(struct cpu *cpu, struct translation *translation,
						   const void *state)
{
	cpu_make_current(cpu);
	uint64_t pc = cpu->pc.is_found ? pc_finder_read(&cpu->pc) : cpu_read(cpu, REGISTER_PC);
	if (!cpu->pc.is_found)
		pc_finder_learn(&cpu->pc, state, pc);
	struct placement *now = placement_at(translation, pc);
	if (!now) {
		start_block(cpu, &placement_nowhere);
		return;
	}
	if (goes_on_quietly(cpu, now))
		return;
	cpu->log->pending = 0;
	cross(cpu, now);
	cpu->zone = zone_of(now->mode);
	cpu->has_started = true;
	cpu->completed_at_stop = UNKNOWN;
	cpu->key = now->mode.level;
	scope_set_gates(cpu, is_recording(cpu));
	if (cpu->panic_looks)
		panic_look(cpu);
	if (cpu->panic_looks)
		cpu_want_next_block(cpu);
	if (cpu->log->written >= cpu->log->limit)
		log_make_room(cpu->log);
}

static inline __attribute__((always_inline)) void enter_block(unsigned index, void *data,
							      bool is_narrow)
{
	struct cpu *cpu = machine.cpus[index];
	struct translation *translation = data;
	const struct placement *now = __atomic_load_n(&translation->latest, __ATOMIC_ACQUIRE);
	const struct placement *last = cpu->last;
	struct shared_log *log = cpu->log;
	uint64_t pc = pc_finder_read_as(&cpu->pc, is_narrow);
	/* Which exit was taken is as hard to predict as the guest's own branch, so don't branch. */
	bool follows = ((pc == last->exits[0]) | (pc == last->exits[1])) != last->leaves_anywhere;
	if (__builtin_expect(!follows || pc != now->address || now->key != cpu->key ||
				     !cpu->board->finished || log->written >= log->limit,
			     0)) {
		look_closely(cpu, translation, PC_CALLER_STATE());
		return;
	}
	log_put_run(log, last->word);
	cpu->instructions += last->word & 0xff;
	start_block(cpu, now);
}

void flow_enter_block_32(unsigned index, void *data)
{
	enter_block(index, data, true);
}

void flow_enter_block_64(unsigned index, void *data)
{
	enter_block(index, data, false);
}

void flow_pause(struct cpu *cpu)
{
	if (is_recording(cpu)) {
		int count = cpu->pc.is_found ? count_completed(cpu, pc_finder_read(&cpu->pc))
					     : cpu->last->count;
		cpu->completed_at_stop = count;
		cpu->key = KEY_OF_NO_BLOCK;
		if (count > 0 && count <= TRAIL_BLOCK_INSTRUCTIONS_MAX)
			cpu->log->pending = FLOW_WORD(cpu->last->pieces[0]->number, count);
	}
}

void flow_log_access(unsigned index, uint32_t access, uint64_t address, void *data)
{
	struct cpu *cpu = machine.cpus[index];
	if (!is_recording(cpu))
		return;
	/* QEMU runs an instruction that reaches a device again, alone, and tells only of this. */
	uint64_t start = cpu->last->address;
	int instruction = placement_instruction_at(cpu->last, start + ((uintptr_t)data - start) %
									      VM_PAGE_BYTES);
	if (instruction < 0)
		return;
	struct api_value value = qemu_plugin_mem_get_value(access);
	struct shared_access record = {.address = address,
				       .instruction = (uint16_t)instruction,
				       .size = (uint8_t)(1u << value.size_shift),
				       .is_write = qemu_plugin_mem_is_store(access)};
	api_value_copy(&value, record.size, record.value);
	log_record(cpu->log, SHARED_ACCESS, &record, sizeof(record), NULL, 0);
	cpu->has_accesses = true;
	cpu->key = KEY_OF_NO_BLOCK;
}
