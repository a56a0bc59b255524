#include "qemu/plugin/system/scope.h"

#include "qemu/plugin/system/arch.h"
#include "qemu/plugin/system/tracepoints.h"

bool scope_kind_includes(enum vm_scope_kind kind, enum zone zone)
{
	if (kind == VM_SCOPE_ALL || kind == VM_SCOPE_TASK)
		return true;
	return zone & ZONE_KERNEL ? kind == VM_SCOPE_KERNEL
				  : kind == VM_SCOPE_USER || kind == VM_SCOPE_PROCESS;
}

bool scope_includes(const struct cpu *cpu, enum zone zone)
{
	return scope_kind_includes(cpu->scope.kind, zone) &&
	       (cpu->thread_matches || !vm_scope_needs_tasks(&cpu->scope));
}

static bool has_new_settings(const struct cpu *cpu)
{
	return SHARED_LOAD(machine.settings->generation) != cpu->settings_seen;
}

bool scope_may_include(const struct cpu *cpu, enum zone zone)
{
	return scope_includes(cpu, zone) || has_new_settings(cpu) ||
	       (cpu->scope.kind == VM_SCOPE_TASK &&
		thread_is_in_scope(cpu->next_thread, &cpu->scope));
}

static void log_scope_gap(struct cpu *cpu)
{
	log_event(cpu->log, &(struct trail_event){.kind = TRAIL_EVENT_GAP,
						  .text = "the scope was changed",
						  .gap.reason = TRAIL_GAP_FILTERED});
	cpu->thread->was_recorded = false;
	cpu->thread->departure = DEPARTURE_UNSEEN;
}

static bool take_settings(struct cpu *cpu)
{
	const struct vm_settings *settings = machine.settings;
	cpu->settings_seen = SHARED_LOAD(settings->generation);
	tracepoints_follow_settings();
	bool has_changed = cpu->scope_changes != settings->scope_changes;
	cpu->scope = settings->scope;
	cpu->scope_changes = settings->scope_changes;
	return has_changed;
}

bool scope_follow(struct cpu *cpu, bool was_recording)
{
	bool has_changed = has_new_settings(cpu) && take_settings(cpu);
	if (has_changed && was_recording)
		log_scope_gap(cpu);
	if (cpu->thread != cpu->next_thread) {
		cpu->thread = cpu->next_thread;
		cpu->board->steps = cpu->thread->stepping.count;
	}
	if (cpu->space_is_stale)
		cpu->address_space = cpu->arch->read_address_space(cpu);
	cpu->space_is_stale = false;
	cpu->thread_matches = thread_is_in_scope(cpu->thread, &cpu->scope);
	if (cpu->thread_matches && !machine.settings->has_matched)
		SHARED_STORE(machine.settings->has_matched, true);
	return has_changed;
}

static bool is_named_by_context(const struct cpu *cpu)
{
	const struct thread *thread = cpu->thread;
	return cpu->context.context.tid == thread->tid && cpu->context.context.pid == thread->pid &&
	       cpu->context.context.address_space == cpu->address_space &&
	       memcmp(cpu->context_name, thread->name, sizeof(thread->name)) == 0;
}

static void log_context(struct cpu *cpu, const struct thread *thread, uint64_t address_space,
			enum trail_privilege privilege)
{
	memcpy(cpu->context_name, thread->name, sizeof(thread->name));
	cpu->context = (struct trail_event){
		.kind = TRAIL_EVENT_CONTEXT,
		.text = cpu->context_name,
		.context = {thread->pid, thread->tid, privilege, cpu->index + 1, address_space},
	};
	log_event(cpu->log, &cpu->context);
}

void scope_log_context(struct cpu *cpu, const struct placement *now, bool is_wanted)
{
	static const struct thread nobody;
	struct thread *thread = cpu->thread;
	enum trail_privilege privilege =
		now->mode.level ? TRAIL_PRIVILEGE_KERNEL : TRAIL_PRIVILEGE_USER;
	bool is_named = is_named_by_context(cpu);
	bool changes_privilege = cpu->context.context.privilege != privilege &&
				 scope_includes(cpu, zone_of(now->mode));

	/* Every thread is named once, so that the trail lists those outside the scope too. A thread
	 * that leaves the CPU must be followed by another, or it would seem to have stayed. */
	if (is_wanted ? !is_named || changes_privilege : !thread->is_listed && thread->tid)
		log_context(cpu, thread, cpu->address_space, privilege);
	else if (!is_named && (cpu->context.context.tid || cpu->context.context.address_space))
		log_context(cpu, &nobody, 0, TRAIL_PRIVILEGE_UNKNOWN);
	thread->is_listed = true;

	if (!is_wanted)
		return;
	if (thread->was_recorded && thread->scope_changes != cpu->scope_changes)
		log_scope_gap(cpu);
	thread->was_recorded = true;
	thread->scope_changes = cpu->scope_changes;
}

void scope_set_gates(struct cpu *cpu, bool is_recording)
{
	/* Code that can't be traced needs only one gap, and then whatever follows it must call. */
	bool is_in_gap = cpu->zone >= ZONE_UNTRACED_USER && scope_includes(cpu, cpu->zone);
	for (enum zone zone = 0; zone < ZONES; zone++)
		cpu->board->gates[zone] =
			is_in_gap ? zone != cpu->zone : is_recording || scope_includes(cpu, zone);
}
