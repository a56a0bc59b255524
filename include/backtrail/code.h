/** @file
 * The code that ran. A trail keeps its bytes, so flow decodes with no binary at hand.
 */
#ifndef BACKTRAIL_CODE_H
#define BACKTRAIL_CODE_H

#include <stdint.h>

/** Instruction sets. Later releases may add values. */
enum trail_isa {
	TRAIL_ISA_UNKNOWN,
	TRAIL_ISA_X86_64,
	TRAIL_ISA_X86_32,
	TRAIL_ISA_ARM,
	TRAIL_ISA_THUMB,
	TRAIL_ISA_AARCH64,
	TRAIL_ISA_RISCV64,
	TRAIL_ISA_PPC64,
	TRAIL_ISA_PPC64LE,
	TRAIL_ISA_S390X,
};

/** What a block's last instruction does. */
enum trail_ending {
	TRAIL_ENDING_NONE,   /**< nothing special: the block was only cut here */
	TRAIL_ENDING_BRANCH, /**< a conditional direct jump */
	TRAIL_ENDING_JUMP,
	TRAIL_ENDING_INDIRECT_JUMP,
	TRAIL_ENDING_CALL,
	TRAIL_ENDING_INDIRECT_CALL,
	TRAIL_ENDING_RETURN,
	TRAIL_ENDING_SYSCALL,
};

/** The most instructions in one block. */
#define TRAIL_BLOCK_INSTRUCTIONS_MAX 255

/** The longest build id that a trail keeps. */
#define TRAIL_BUILD_ID_MAX 64

/** A file that code was mapped from, as it was during the recording. */
struct trail_module {
	uint32_t id;		/**< from 1, across the whole trail */
	const char *path;	/**< or "[vdso]" */
	uint64_t file_size;	/**< with `modified`, identifies a file that has no build id */
	uint64_t modified;	/**< nanoseconds since 1970 */
	uint32_t build_id_size; /**< 0 if it has none */
	uint8_t build_id[TRAIL_BUILD_ID_MAX]; /**< the GNU build id */
};

/** Instructions that lie one after another in memory. A stream enters a block at its first
 * instruction and may leave after any, by a conditional jump or a signal. Only the last can be a
 * call, a return, an unconditional jump or a system call. Blocks may overlap.
 */
struct trail_block {
	uint64_t address;	/**< of the first instruction */
	uint64_t module_offset; /**< of the first instruction, in the module's file */
	const uint8_t *bytes;	/**< `size` of them */
	const uint8_t *lengths; /**< of each of the `count` instructions */
	uint32_t module;	/**< 0 for code that came from no file */
	uint32_t generation;	/**< grows when code in the address space changes or is unmapped */
	uint16_t size;		/**< in bytes */
	uint8_t count;		/**< instructions; at least 1 */
	uint8_t isa;		/**< an enum trail_isa */
	uint8_t ending;		/**< an enum trail_ending */
};

#endif
