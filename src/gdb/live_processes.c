/* The processes that the live target debugs: the first, and each child until GDB leaves it. */
#include <stdlib.h>

#include "base/array.h"
#include "gdb/live_parts.h"

struct live_process *live_select(struct live_target *whole, uint32_t pid)
{
	struct live_process *process = whole->processes;
	while (process && process->pid != pid)
		process = process->next;
	process = process ? process : whole->latest;
	debuggee_select(whole->debuggee, process->pid);
	return process;
}

struct trail_error *live_add_process(struct live_target *whole, uint32_t pid,
				     const struct live_process *parent, struct live_process **out)
{
	struct live_process *process = calloc(1, sizeof(*process));
	if (!process)
		return error_no_memory();
	debuggee_select(whole->debuggee, pid);
	uint32_t tid = debuggee_oldest_thread(whole->debuggee);
	process->whole = whole;
	process->pid = pid;
	process->tid = tid ? tid : pid;
	process->present_stop = (struct stop){STOP_STEPPED, .thread = {pid, process->tid}};
	if (parent)
		process->program = parent->program;
	else
		debuggee_program(whole->debuggee, tid, &process->program);

	struct live_process **last = &whole->processes;
	while (*last)
		last = &(*last)->next;
	*out = *last = process;
	return NULL;
}

static void remove_process(struct live_process **link)
{
	struct live_process *process = *link;
	struct live_target *whole = process->whole;
	*link = process->next;
	if (whole->latest == process)
		whole->latest = whole->processes;
	if (process->history.trail)
		target_drop_trail(&whole->target);
	trail_target_close(&process->history);
	free(process->travellers);
	free(process->threads);
	free(process);
}

void live_sweep(struct live_target *whole)
{
	for (struct live_process **link = &whole->processes; *link && whole->processes->next;) {
		if (!(*link)->is_gone) {
			link = &(*link)->next;
			continue;
		}
		debuggee_select(whole->debuggee, (*link)->pid);
		debuggee_forget(whole->debuggee);
		remove_process(link);
	}
}

void live_free_processes(struct live_target *whole)
{
	while (whole->processes)
		remove_process(&whole->processes);
}

struct trail_error *live_threads(struct live_target *whole, const struct target_thread **out,
				 size_t *count)
{
	uint32_t selected = debuggee_pid(whole->debuggee);
	struct trail_error *err = NULL;
	size_t total = 0;
	for (struct live_process *live = whole->processes; !err && live; live = live->next) {
		const struct target_thread *own = NULL;
		size_t own_count = 0;
		debuggee_select(whole->debuggee, live->pid);
		err = (live->traveller_count ? past_threads : present_threads)(live, &own,
									       &own_count);
		if (!err &&
		    !ARRAY_RESERVE(whole->threads, whole->thread_capacity, total + own_count + 1))
			err = error_no_memory();
		for (size_t i = 0; !err && i < own_count; i++)
			whole->threads[total++] = own[i];
	}
	debuggee_select(whole->debuggee, selected);
	*out = whole->threads;
	*count = total;
	return err;
}
