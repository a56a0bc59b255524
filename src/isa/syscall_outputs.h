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
	/* Makes a system call that changes nothing, giving a negative errno on failure. If it is
	 * null, semctl's GETALL is unknown, and reads are taken not to be O_DIRECT. */
	int64_t (*query)(uint64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d);
};

/* One call, from before it is made until after. */
struct syscall_note {
	uint64_t number;
	uint64_t arguments[6];
	bool may_block;	   /* out: it may wait for another thread, or for long */
	uint64_t saved[8]; /* lengths that the call overwrites */
	const struct syscall_rule *rule;
};

/* Fill in `number` and `arguments` first. Returns false if what the call writes can't be known. */
bool syscall_outputs_prepare(struct syscall_note *note, const struct syscall_memory *memory);

/* Reports each range that it wrote. A failed or interrupted call may have written too.
 * Where the kernel doesn't tell how far it got, as after EFAULT, a range is all that it may have
 * written: readable, but perhaps not writable. Ranges may overlap. */
void syscall_outputs_report(const struct syscall_note *note, int64_t result,
			    const struct syscall_memory *memory);

#endif
