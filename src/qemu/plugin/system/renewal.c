#include "qemu/plugin/system/renewal.h"

#include "qemu/plugin/system/flow.h"

#define PATIENCE_MICROSECONDS 100000

static void (*reinstall_callbacks)(api_id id);

void renewal_start(void (*reinstall)(api_id id))
{
	reinstall_callbacks = reinstall;
}

void renewal_request(void)
{
	qemu_plugin_reset(plugin.id, reinstall_callbacks);
}

static bool is_due(void)
{
	return blocks_count() >= machine.settings->blocks_per_space;
}

void renewal_request_if_due(void)
{
	if (is_due())
		renewal_request();
}

/* The recorder takes all that names the old blocks. */
static void await_new_space(void)
{
	struct vm_settings *settings = machine.settings;
	FOR_EACH_CPU(cpu)
	log_settle(cpu->log);
	SHARED_STORE(settings->wants_new_space, true);
	log_wake_recorder();
	while (!log_is_abandoned() && !shared_life_has_ended(&plugin.arena->recorder_alive)) {
		uint32_t seen = bell_read(&settings->space_made);
		if (!SHARED_LOAD(settings->wants_new_space))
			return;
		bell_wait(&settings->space_made, seen, PATIENCE_MICROSECONDS);
	}
}

/* A CPU's last block is not logged yet, so it moves to the new space. */
static void change_space(void)
{
	struct translation *saved[VM_CPUS_MAX] = {0};
	FOR_EACH_CPU(cpu)
	{
		if (cpu->last == &cpu->kept)
			saved[cpu->index] = placement_save_code(&cpu->kept);
	}
	await_new_space();
	blocks_forget();
	FOR_EACH_CPU(cpu)
	{
		cpu->kept.translation = saved[cpu->index];
		if (!saved[cpu->index] || !placement_define(&cpu->kept, machine.kernel_anchor))
			cpu->last = &placement_nowhere;
		if (cpu->log->pending)
			flow_pause(cpu);
	}
}

void renewal_finish(api_id id)
{
	(void)id;
	FOR_EACH_CPU(cpu)
	{
		if (cpu->last != &placement_nowhere && cpu->last != &cpu->kept) {
			cpu->kept = *cpu->last;
			cpu->last = &cpu->kept;
		}
	}
	if (is_due())
		change_space();
	translations_drop();
}
