/* The state log: what happened to a thread besides its own instructions. It lists effects, never
 * their causes, so replay needs to know nothing of the kernel. docs/format.md specifies each kind.
 * The runtime includes this too. */
#ifndef TRAIL_STATE_H
#define TRAIL_STATE_H

#include <stddef.h>
#include <stdint.h>

#define STATE_FIELDS_MAX 24
#define STATE_DATA_MAX 65536u
#define STATE_FILE_BYTES_MAX ((uint64_t)1 << 40)

/* With their fields. */
enum state_kind {
	STATE_IMAGE =
		1, /* start and size of unused addresses; data: a u32 for each CPU feature word */
	STATE_INHERIT,	 /* memory is the parent's at the fork */
	STATE_TURN,	 /* its number in the address space, from 1 */
	STATE_LEAVE,	 /* the thread runs no more in this address space */
	STATE_END,	 /* data: why there is no more state in this address space */
	STATE_PROGRESS,	 /* no entry is missing before this position */
	STATE_RETURN,	 /* after a system call: hash, result, r11 */
	STATE_OBSERVED,	 /* after an instruction that replay can't repeat: like STATE_REGISTERS */
	STATE_INTERRUPT, /* hash, rcx */
	STATE_REGISTERS, /* a mask, then a value for each of its bits */
	STATE_VECTORS,	 /* a mask of XSAVE components; data: those, one after another */
	STATE_WRITE,	 /* address, an enum state_writer; data */
	STATE_MAP,	 /* address, size, enum state_access bits, file or 0, offset */
	STATE_UNMAP,	 /* address, size */
	STATE_PROTECT,	 /* address, size, enum state_access bits */
	STATE_MOVE,	 /* address, size, new address, new size, 1 if the old stays mapped */
	STATE_DISCARD,	 /* address, size: as it was when mapped */
	STATE_KINDS,
};

/* After the sixteen general registers, in the processor's order. */
enum state_register {
	STATE_PC = 16,
	STATE_FLAGS,
	STATE_FS_BASE,
	STATE_GS_BASE,
	STATE_REGISTER_COUNT,
};

enum state_writer {
	STATE_BY_KERNEL,
	STATE_BY_LOADING,     /* it was there when the state began */
	STATE_BY_OTHERS,      /* shared memory, as it was seen */
	STATE_BY_INSTRUCTION, /* the one just before */
	STATE_BY_DEBUGGER,
};

enum state_access {
	STATE_EXECUTABLE = 1,
	STATE_CHANGING = 2, /* and its code may change with no entry */
};

/* The XSAVE components that are kept, and the size of each. The first stands for x87 and SSE. */
#define STATE_COMPONENTS 10
#define STATE_COMPONENT_MASK 0x2e5u

static inline size_t state_component_size(unsigned component)
{
	static const uint16_t sizes[STATE_COMPONENTS] = {416, 0, 256, 0, 0, 64, 512, 1024, 0, 8};
	return sizes[component];
}

static inline uint32_t state_hash(const uint64_t registers[16], uint64_t pc)
{
	uint64_t hash = pc;
	for (unsigned i = 0; i < 16; i++)
		hash = ((hash << 23 | hash >> 41) ^ registers[i]) * 0x9e3779b97f4a7c15u;
	return (uint32_t)(hash >> 32);
}

#endif
