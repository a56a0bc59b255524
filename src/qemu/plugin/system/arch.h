/* What differs between processors. The functions are called before a block's first instruction. */
#ifndef QEMU_PLUGIN_SYSTEM_ARCH_H
#define QEMU_PLUGIN_SYSTEM_ARCH_H

#include "qemu/plugin/system/cpu.h"

struct exception {
	enum trail_exception_type type;
	uint32_t number;
	const char *name;
	uint64_t pc; /* the instruction that was next; 0 if unknown */
	uint64_t handler;
	uint64_t address;
	uint8_t from_level;
};

/* What happened between two blocks, in this order. */
struct transition {
	unsigned returns;
	unsigned count;
	struct exception taken[2];
};

enum switch_kind {
	SWITCH_NONE,
	SWITCH_TASK,  /* it may write a pointer to Linux's current task */
	SWITCH_SPACE, /* it writes the root of the page tables */
};

struct linux_calls {
	enum trail_isa isa;
	uint8_t number_register, link_register;
	uint16_t execve, execveat, exit, exit_group, sigreturn, rt_sigreturn;
};

/* Those that all have. An arch numbers the rest itself. */
enum {
	REGISTER_PC,
	REGISTER_ARGUMENT, /* the first of a function's, and those after it */
};

struct arch {
	const char *registers[CPU_REGISTERS_MAX];
	uint64_t address_mask;
	const char *untraced; /* says what code can't be traced */

	struct mode (*read_mode)(struct cpu *cpu, uint64_t address);

	/* Fills in `out` as though an exception had just led to `address`, or returns false if none
	 * can have. `is_sure` if nothing else can have. */
	bool (*read_exception)(struct cpu *cpu, uint64_t address, unsigned level, bool is_sure,
			       struct exception *out);
	bool has_known_vectors; /* so that it answers from the address alone */

	/* In place of that, for processors that return with ordinary instructions. */
	void (*read_transition)(struct cpu *cpu, const struct placement *now,
				struct transition *out);

	/* The rest may be NULL. */

	/* Whether that block's instruction for returning from an exception is not meant as one. */
	bool (*feigns_return)(const struct placement *block, uint64_t next);

	/* For SWITCH_TASK, `*source` is the register that it copies. */
	enum switch_kind (*classify_switch)(struct mode mode, const uint8_t *bytes, size_t size,
					    unsigned *source);
	uint64_t (*read_address_space)(struct cpu *cpu);
	const struct linux_calls *calls;

	/* What vm_protocol.h calls a privileged block's tag, now that one is translated. */
	uint64_t (*find_anchor)(struct cpu *cpu, uint64_t address, uint64_t known);
};

extern const struct arch arch_aarch64;
extern const struct arch arch_arm;
extern const struct arch arch_cortex_m;
extern const struct arch arch_riscv64;
extern const struct arch arch_x86_64;

#endif
