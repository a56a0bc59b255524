/* What `backtrail vm` and the plugin's system half tell each other. Log 0 of the arena is the code
 * log, and CPU N has log N + 1. */
#ifndef QEMU_VM_PROTOCOL_H
#define QEMU_VM_PROTOCOL_H

#include "qemu/shared.h"

#define VM_CPUS_MAX 256
#define VM_TASK_NAME_BYTES 16 /* Linux's TASK_COMM_LEN */
#define VM_PAGE_BYTES 4096u
#define VM_REGISTERS_MAX 128
#define VM_PANIC_PREFIX "kernel panic: " /* of a mark's text */

enum vm_scope_kind {
	VM_SCOPE_ALL,
	VM_SCOPE_KERNEL,
	VM_SCOPE_USER,
	VM_SCOPE_TASK,
	VM_SCOPE_PROCESS,
	VM_SCOPE_NONE,
};

struct vm_scope {
	enum vm_scope_kind kind;
	uint32_t pid; /* 0 to go by the name */
	char name[VM_TASK_NAME_BYTES];
};

static inline bool vm_scope_needs_tasks(const struct vm_scope *scope)
{
	return scope->kind == VM_SCOPE_TASK || scope->kind == VM_SCOPE_PROCESS;
}

/* A register that tracepoints collect. A frame holds them end to end, in this order. */
struct vm_register {
	char name[16];
	uint16_t number; /* GDB's */
	uint16_t size;
};

enum vm_tasks {
	VM_TASKS_SOUGHT,
	VM_TASKS_FOUND,
	VM_TASKS_MISSED, /* user code runs, and they have not been found */
};

/* It lies in the arena's `settings`. */
struct vm_settings {
	/* The recorder changes these only while the guest is stopped, and then `generation`. */
	struct vm_scope scope;
	uint32_t scope_changes;
	bool logs_data;
	bool hashes_pages;
	bool awaits_panic;
	bool may_change;
	uint32_t blocks_per_space;
	int experiment_id; /* a System V segment with a struct agent_experiment; or -1 */
	uint32_t experiment_serial;
	uint32_t register_count;
	struct vm_register registers[VM_REGISTERS_MAX];
	uint32_t generation;
	struct bell changed;

	/* The plugin's. */
	_Alignas(128) enum vm_tasks tasks;
	uint32_t noticed_generation;
	struct bell noticed;
	bool wants_new_space; /* it waits until the recorder has made one, and cleared this */
	struct bell space_made;
	uint32_t cpu_count;
	bool has_matched; /* some process has been in a task or process scope */
	bool has_run;	  /* QEMU has translated code, which it does not under KVM */
	bool knows_panic; /* it has found what panic() prints */
	char refusal[256];
};

static inline struct vm_settings *vm_settings_of(struct shared_arena *arena)
{
	return (struct vm_settings *)arena->settings;
}

/* A block's `flags`. The `tag` of a privileged one is where the kernel was loaded, as an address
 * that depends on the ISA, or 0. That of any other is the XXH3 of its page, or 0. */
enum {
	VM_BLOCK_PRIVILEGED = 1
};

#endif
