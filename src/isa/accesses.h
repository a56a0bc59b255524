/* The memory that one x86-64 instruction reads and writes. What the kernel does during a system
 * call is in syscall_outputs.h. */
#ifndef ISA_ACCESSES_H
#define ISA_ACCESSES_H

#include <backtrail/replay.h>

enum isa_access_flag {
	ACCESS_READ = 1,
	ACCESS_WRITE = 2, /* with ACCESS_READ for `add [m], r` */
	/* It may touch only a part. A repeated cmps or scas stops early: rcx, afterwards, tells
	 * where. The xsave family skips reserved and unused parts. */
	ACCESS_AT_MOST = 4,
	ACCESS_IF_EQUAL = 8,  /* cmpxchg: the write changes nothing unless it leaves ZF set */
	ACCESS_DOWNWARD = 16, /* a string instruction that begins with the last element */
	ACCESS_STACK = 32,    /* implied by a push, pop, call, ret, enter or leave */
};

struct isa_access {
	uint64_t address; /* the lowest */
	uint64_t size;	  /* never 0 */
	uint32_t element; /* the size of one step of a string instruction; otherwise 0 */
	uint32_t flags;
};

/* Every other byte of a masked 64-byte store, or `enter` at its deepest, with room to spare. */
#define ISA_ACCESSES_MAX 36

/* Those that only read come first. A mask gives one for each run of elements, and a gather or
 * scatter one for each element. A string instruction with `rep` is taken whole. */
struct isa_accesses {
	size_t count;
	struct isa_access items[ISA_ACCESSES_MAX];
};

/* `registers` are those just before it runs. Returns false if the bytes can't be decoded, or if the
 * registers are not enough to tell, as for AMX's tiles. */
bool isa_accesses(const uint8_t *bytes, size_t size, uint64_t address,
		  const struct trail_registers *registers, struct isa_accesses *out);

/* ACCESS_READ and ACCESS_WRITE, for what it may do with any registers. Both if that is unknown. */
uint32_t isa_possible_accesses(const uint8_t *bytes, size_t size);

#endif
