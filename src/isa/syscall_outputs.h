/* What an x86-64 Linux system call writes into its caller's memory, so that replay can do the same.
 * It is compiled into the runtime too, so it uses no libc and no heap. */
#ifndef ISA_SYSCALL_OUTPUTS_H
#define ISA_SYSCALL_OUTPUTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct syscall_memory {
	/* Returns false after a fault. */
	bool (*read)(void *to, uint64_t from, size_t size);
	void (*wrote)(void *context, uint64_t address, uint64_t size);
	void *context;
};

/* One call, from before it is made until after. */
struct syscall_note {
	uint64_t number;
	uint64_t arguments[6];
	bool may_block;	   /* out: it may wait for another thread, or for long */
	uint64_t saved[8]; /* lengths that the call overwrites */
};

/* Fill in `number` and `arguments` first. Returns false if what the call writes can't be known. */
bool syscall_outputs_prepare(struct syscall_note *note, const struct syscall_memory *memory);

/* Reports each range that it wrote. A failed or interrupted call may have written too. */
void syscall_outputs_report(const struct syscall_note *note, int64_t result,
			    const struct syscall_memory *memory);

#endif
