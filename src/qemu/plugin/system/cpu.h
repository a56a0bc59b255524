/* One of the guest's CPUs. Only the thread that runs it may use it, or any while all are stopped.
 */
#ifndef QEMU_PLUGIN_SYSTEM_CPU_H
#define QEMU_PLUGIN_SYSTEM_CPU_H

#include "base/little_endian.h"
#include "qemu/plugin/log.h"
#include "qemu/plugin/system/api.h"
#include "qemu/plugin/system/pc.h"
#include "qemu/plugin/system/placement.h"
#include "qemu/plugin/system/threads.h"

#define CPU_REGISTERS_MAX 64
#define CPU_NESTING_MAX 32

/* Its entry in the scoreboard. */
struct board {
	uint64_t gates[ZONES]; /* a block calls the plugin if that of its zone is not 0 */
	uint64_t finished;     /* the block has started its last instruction, or has no marker */
	uint64_t steps;	       /* a tracepoint is collecting while-stepping */
	uint8_t padding[80];   /* CPUs share no cache line */
};

struct cpu_register {
	struct api_register *handle;
	bool exists;
};

/* An exception whose handler has not returned. Only Cortex-M needs them. */
struct active_exception {
	uint32_t number;
	uint64_t handler;
};

struct cpu {
	/* What every block uses. */
	struct pc_finder pc;
	const struct placement *last; /* the running block; `placement_nowhere` if not recorded */
	struct board *board;
	struct shared_log *log;
	uint64_t instructions; /* logged so far */
	uint8_t key;	       /* of the blocks that can follow with no further look */

	unsigned index;
	const struct arch *arch;
	struct api_array *descriptors;
	struct api_array *bytes;
	struct cpu_register registers[CPU_REGISTERS_MAX]; /* by the arch's own numbers */

	struct vm_scope scope;
	uint32_t settings_seen;
	uint32_t scope_changes;
	enum zone zone; /* of the latest block that called */
	bool has_started;
	bool has_accesses;     /* the running block has logged some */
	int completed_at_stop; /* how much of `last` ran before the CPU stopped; or -1 */
	struct placement kept; /* `last`, once QEMU has dropped its translations */

	uint64_t unstarted_handler; /* was itself interrupted before its first instruction */
	unsigned nesting;
	struct active_exception active[CPU_NESTING_MAX];

	uint64_t task; /* the kernel's `current`, or 0 */
	struct thread *thread;
	struct thread *next_thread; /* from the next block on */
	struct thread own_thread;   /* idle, bare metal, or unknown */
	uint64_t address_space;
	bool space_is_stale;
	bool thread_matches;	    /* a task or process scope */
	struct trail_event context; /* the latest that was logged */
	char context_name[VM_TASK_NAME_BYTES];

	unsigned panic_looks; /* blocks that are still to be looked at */
	int hit_instruction;  /* of the running block's latest tracepoint; or -1 */
	uint32_t experiment_seen;
	uint32_t collected_bytes;
	struct cpu_register collected[VM_REGISTERS_MAX];
};

struct machine {
	struct cpu *cpus[VM_CPUS_MAX];
	const char *target;
	struct vm_settings *settings;
	struct api_scoreboard *scoreboard;
	uint64_t kernel_anchor;
	bool shares_thread; /* the CPUs take turns on one, so cpu_current() may be another */
};

#define FOR_EACH_CPU(name) \
	for (struct cpu **each_ = machine.cpus, *(name); each_ < machine.cpus + VM_CPUS_MAX; \
	     each_++) \
		if (((name) = *each_))

extern struct machine machine;

/* Both must be called on that CPU's thread. The second is NULL on any other. */
struct cpu *cpu_create(unsigned index);
struct cpu *cpu_current(void);
void cpu_make_current(struct cpu *cpu);

static inline struct api_slot board_slot(size_t offset)
{
	return (struct api_slot){machine.scoreboard, offset};
}

/* Has the next block call the plugin and be looked at closely, whatever the scope. */
void cpu_want_next_block(struct cpu *cpu);

struct cpu_register cpu_find_register(const struct cpu *cpu, const char *name);

/* Gives its bytes until the next read; none if it does not exist. */
const struct api_array *cpu_read_bytes(struct cpu *cpu, struct cpu_register which);

/* The low 64 bits; 0 if this CPU lacks it. */
uint64_t cpu_read(struct cpu *cpu, unsigned which);

/* At a virtual address, through the present page tables. It may reach a device's registers. */
bool cpu_read_memory(struct cpu *cpu, uint64_t address, void *to, size_t size);

/* The same for numbers of `width` bytes each. Every guest is little-endian. */
static inline bool cpu_read_numbers(struct cpu *cpu, uint64_t address, void *to, size_t size,
				    size_t width)
{
	bool is_read = cpu_read_memory(cpu, address, to, size);
	little_endian_array(to, is_read ? size / width : 0, width);
	return is_read;
}

/* Returns how many leading bytes are mapped. */
size_t cpu_read_mapped(struct cpu *cpu, uint64_t address, void *to, size_t size);

#endif
