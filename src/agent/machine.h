/* What bytecode and tracepoints see of one thread of the target.
 *
 * All of src/agent is freestanding: it has no heap, globals or floating point, needs under 1 KiB
 * of stack, and calls only memcpy, memmove and memset. */
#ifndef AGENT_MACHINE_H
#define AGENT_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct agent_machine {
	void *context;
	bool big_endian;
	bool narrow_addresses; /* 32 bits: GDB's arithmetic may leave higher ones set */

	/* `number` is GDB's, from the target description. Gives the low 64 bits, zero-extended. */
	bool (*read_register)(void *context, unsigned number, uint64_t *value);
	/* Returns how many leading bytes it could read. It must survive any address. */
	size_t (*read_memory)(void *context, uint64_t address, void *to, size_t size);

	/* Only tracepoints use the rest. */

	/* Saves every register in `registers_size` bytes, aligned to 8. The layout is the
	 * machine's own: whoever reads the frames back converts it. */
	void (*save_registers)(void *context, void *to);
	uint32_t registers_size;
	/* Optional, where the size varies: called before each saving, to give it. */
	uint32_t (*prepare_registers)(void *context);
	/* Optional: the value of $trace_timestamp. */
	uint64_t (*microseconds)(void *context);
	/* Optional: lets another thread run, because it holds the experiment's lock. */
	void (*yield)(void *context);
};

#endif
