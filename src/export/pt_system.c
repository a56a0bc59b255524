#include "export/pt_system.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "trail/search.h"

/* perf takes a time of 0 for none. */
#define START_TIME 1000000000u

void pt_system_start(struct pt_system *system, const struct trail *trail, FILE *file)
{
	*system = (struct pt_system){.trail = trail};
	for (unsigned i = 0; i < PERF_OUTPUT_CPUS; i++)
		system->cpus[i].emitter.time = START_TIME;
	system->binaries = calloc(trail_module_count(trail) + 1, sizeof(struct binary *));
	system->failure = system->binaries
				  ? writer_create(-1, "the export", &(struct writer_header){0},
						  &system->nowhere)
				  : error_no_memory();
	if (!system->failure)
		system->failure = hardware_builder_create(system->nowhere, &system->builder);
	perf_output_start(&system->output, file);
}

/* Returns a time after all so far, and before all to come. */
static uint64_t stop_all(struct pt_system *system)
{
	uint64_t latest = 0;
	for (unsigned i = 0; i < PERF_OUTPUT_CPUS; i++) {
		pt_emit_stop(&system->cpus[i].emitter);
		latest = MAX(latest, system->cpus[i].emitter.time);
	}
	for (unsigned i = 0; i < PERF_OUTPUT_CPUS; i++)
		system->cpus[i].emitter.time = latest + 2;
	return latest + 1;
}

void pt_system_end_round(struct pt_system *system)
{
	uint64_t time = stop_all(system);
	for (unsigned i = 0; i < PERF_OUTPUT_CPUS; i++) {
		struct pt_emitter *emitter = &system->cpus[i].emitter;
		pt_emit_end(emitter);
		if (emitter->out.failed && !system->failure)
			system->failure = error_no_memory();
		perf_output_trace(&system->output, i, time, &emitter->out);
		emitter->out.size = 0;
	}
	perf_output_round(&system->output);
}

struct trail_error *pt_system_finish(struct pt_system *system)
{
	pt_system_end_round(system);
	perf_output_finish(&system->output);
	for (unsigned i = 0; i < PERF_OUTPUT_CPUS; i++)
		bytes_release(&system->cpus[i].emitter.out);
	for (struct pt_process *next; system->processes; system->processes = next) {
		next = system->processes->next;
		free(system->processes);
	}
	hardware_builder_destroy(system->builder);
	writer_destroy(system->nowhere);
	free(system->binaries);
	return TAKE(system->failure);
}

static struct perf_origin announce(struct pt_system *system, const struct pt_thread *thread)
{
	uint32_t cpu = thread->cpu ? (uint32_t)(thread->cpu - system->cpus) : 0;
	return (struct perf_origin){thread->task, cpu, stop_all(system)};
}

/* `next` may be NULL. */
static void switch_to(struct pt_system *system, struct pt_cpu *cpu, struct pt_thread *next)
{
	struct pt_thread *previous = cpu->thread;
	pt_emit_stop(&cpu->emitter);
	uint64_t time = cpu->emitter.time + 1;
	if (previous)
		previous->cpu = NULL;
	if (next) {
		time = MAX(time, MAX(next->left_at + 1, START_TIME + next->time));
		next->cpu = cpu;
		next->delay = time - next->time;
	}
	struct perf_task idle = {0};
	struct perf_origin origin = {previous ? previous->task : idle,
				     (uint32_t)(cpu - system->cpus), time};
	if (previous)
		previous->left_at = time;
	perf_output_switch(&system->output, origin, next ? next->task : idle);
	cpu->thread = next;
	cpu->emitter.time = time + 1;
}

static struct pt_process *find_process(const struct pt_system *system, uint32_t pid)
{
	struct pt_process *process = system->processes;
	while (process && process->pid != pid)
		process = process->next;
	return process;
}

static void introduce(struct pt_system *system, struct pt_thread *thread)
{
	const struct trail_stream *facts = thread->facts;
	struct pt_process *process = find_process(system, thread->task.pid);
	bool is_new = !process || (process->leader_has_exited && !process->threads);
	struct pt_process *parent = process;
	if (is_new) {
		parent = facts->origin == TRAIL_ORIGIN_FORK
				 ? find_process(system, facts->parent_pid)
				 : NULL;
		if (!(process = malloc(sizeof(*process)))) {
			system->failure = error_no_memory();
			return;
		}
		*process = (struct pt_process){.next = system->processes,
					       .pid = thread->task.pid,
					       .layout = ++system->layouts};
		system->processes = process;
		system->failure = parent ? space_fork(parent->space, 0, &process->space)
					 : space_create(system->builder, NULL, &process->space);
	}
	thread->process = process;
	process->threads++;
	if (parent && (is_new || thread->task.tid != process->pid))
		perf_output_fork(&system->output, announce(system, thread),
				 (struct perf_task){parent->pid, parent->pid});
	perf_output_name(&system->output, announce(system, thread), facts->name, false);
}

bool pt_system_schedule(struct pt_system *system, struct pt_thread *thread)
{
	if (!thread->process && !system->failure)
		introduce(system, thread);
	if (thread->cpu || system->failure)
		return !system->failure;
	struct pt_cpu *best = system->cpus;
	for (struct pt_cpu *cpu = best + 1; cpu < system->cpus + PERF_OUTPUT_CPUS; cpu++)
		if (!cpu->thread != !best->thread ? !cpu->thread
						  : cpu->emitter.time < best->emitter.time)
			best = cpu;
	switch_to(system, best, thread);
	return true;
}

void pt_system_block(struct pt_system *system, struct pt_thread *thread)
{
	if (thread->cpu)
		switch_to(system, thread->cpu, NULL);
}

/* Other threads may run on after their leader in the trail's order, and they need its process. */
void pt_system_exit(struct pt_system *system, struct pt_thread *thread)
{
	struct pt_process *process = thread->process;
	struct perf_origin origin = announce(system, thread);
	bool leads = thread->task.tid == process->pid;
	process->threads--;
	process->leader_has_exited |= leads;
	if (!leads)
		perf_output_exit(&system->output, origin);
	origin.task.tid = process->pid;
	if (process->leader_has_exited && !process->threads)
		perf_output_exit(&system->output, origin);
	pt_system_block(system, thread);
}

void pt_system_name(struct pt_system *system, struct pt_thread *thread, const char *name,
		    bool is_exec)
{
	perf_output_name(&system->output, announce(system, thread), name, is_exec);
	if (is_exec && !system->failure) {
		system->failure = space_create(system->builder, NULL, &thread->process->space);
		thread->process->layout = ++system->layouts;
	}
}

/* NULL for code from no file. */
static struct binary *binary_of(struct pt_system *system, uint32_t id)
{
	const struct trail *trail = system->trail;
	size_t index = COUNT_LEADING(trail_module_count(trail), trail_module_at(trail, i)->id < id);
	const struct trail_module *module = trail_module_at(trail, index);
	if (!module || module->id != id || strcmp(module->path, ANONYMOUS_MODULE) == 0)
		return NULL;
	if (!system->binaries[index] && !system->failure)
		system->failure = binary_from_memory(system->builder, module, NULL, 0,
						     &system->binaries[index]);
	return system->binaries[index];
}

void pt_system_map(struct pt_system *system, struct pt_thread *thread, uint64_t address,
		   uint64_t size, uint64_t offset, uint32_t module)
{
	struct pt_process *process = thread->process;
	struct space_mapping wanted = {0, address, size, binary_of(system, module), offset};
	struct space_mapping known;
	if (system->failure ||
	    (space_find(process->space, 0, address, &known) && known.binary == wanted.binary &&
	     known.address + known.size - address >= size &&
	     (!known.binary || known.offset - known.address == offset - address)))
		return;

	uint32_t replacements = space_epoch(process->space, 0).number;
	system->failure = space_map(process->space, &wanted);
	if (space_epoch(process->space, 0).number != replacements)
		process->layout = ++system->layouts;
	perf_output_map(&system->output, announce(system, thread), address, size,
			wanted.binary ? offset : address,
			wanted.binary ? binary_facts(wanted.binary) : NULL);
}
