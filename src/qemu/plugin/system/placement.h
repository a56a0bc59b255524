/* A translation is what QEMU made of some bytes of physical memory. A placement is a translation
 * at one virtual address: that is what a trail calls a block. Both last until QEMU drops all of its
 * translations. Any CPU may use them.
 *
 * QEMU leaves a block early for a fault, and to access a device. The address where the CPU goes on
 * then lies inside the block, and tells how far it got. That is ambiguous only if the block can
 * also jump into itself, so only such a block has a marker, which its last instruction sets. */
#ifndef QEMU_PLUGIN_SYSTEM_PLACEMENT_H
#define QEMU_PLUGIN_SYSTEM_PLACEMENT_H

#include "qemu/plugin/blocks.h"

#define TRANSLATION_INSTRUCTIONS_MAX 512
#define PLACEMENT_PIECES_MAX (TRANSLATION_INSTRUCTIONS_MAX / TRAIL_BLOCK_INSTRUCTIONS_MAX + 1)

/* Kinds of code, each of which is either recorded or not. The odd ones are privileged. */
enum zone {
	ZONE_USER,
	ZONE_KERNEL,
	ZONE_UNTRACED_USER, /* in a mode whose registers QEMU does not show */
	ZONE_UNTRACED_KERNEL,
	ZONES,
};

/* A key is otherwise a level of privilege. */
enum {
	KEY_OF_NO_BLOCK = 0xfe, /* a CPU's */
	KEY_OF_NO_CPU = 0xff,	/* a placement's */
};

/* The state that QEMU makes a separate translation for. */
struct mode {
	uint8_t isa;			  /* TRAIL_ISA_UNKNOWN if it can't be traced */
	uint8_t level;			  /* 0 for user code; higher is more privileged */
	uint8_t conditional_instructions; /* that an earlier Thumb `it` still covers */
	bool is_watched;		  /* every block needs a close look */
};

struct placement {
	uint64_t address;
	/* Control plainly went on if the next address is one of these; or with `leaves_anywhere`,
	 * if it is neither. */
	uint64_t exits[2];
	uint32_t word;
	uint8_t key;
	bool leaves_anywhere;
	bool lacks_marker;

	bool may_be_vector;
	bool may_reenter;
	bool needs_twin; /* if it falls through: see isa/classify.h */
	bool returns_from_exception;
	uint8_t ending;
	uint8_t last_length;
	struct mode mode;
	uint16_t count;
	uint16_t size;
	uint64_t target;
	struct plugin_block *pieces[PLACEMENT_PIECES_MAX]; /* once it is defined */
	const struct translation *translation;
	struct placement *next_in_bucket;
};

struct translation {
	struct placement *latest;
	struct placement first;
	uint64_t address_mask;
	uint64_t page_hash;
	bool is_decoded; /* its last instruction is one of its ISA */
	uint8_t data[];	 /* its lengths, then its bytes */
};

/* No address follows it. */
extern const struct placement placement_nowhere;

static inline enum zone zone_of(struct mode mode)
{
	return (mode.level ? ZONE_KERNEL : ZONE_USER) + (mode.isa ? 0 : ZONE_UNTRACED_USER);
}

static inline bool ending_is_direct(enum trail_ending ending)
{
	return ending == TRAIL_ENDING_BRANCH || ending == TRAIL_ENDING_JUMP ||
	       ending == TRAIL_ENDING_CALL;
}

static inline bool ending_is_indirect(enum trail_ending ending)
{
	return ending == TRAIL_ENDING_INDIRECT_JUMP || ending == TRAIL_ENDING_INDIRECT_CALL ||
	       ending == TRAIL_ENDING_RETURN;
}

static inline uint64_t placement_end(const struct placement *placement)
{
	return placement->address + placement->size;
}

/* Those that give NULL or false have failed the recording. */
struct translation *translation_create(const struct api_tb *tb, struct mode mode,
				       uint64_t address_mask);
struct placement *placement_at(struct translation *translation, uint64_t address);

/* Gives it its blocks in the trail, and lets CPUs enter it with no further look if they can. */
bool placement_define(struct placement *placement, uint64_t kernel_anchor);
void placement_mark_as_vector(struct placement *placement);

/* For one that is defined: a translation from which it can be defined again. */
struct translation *placement_save_code(const struct placement *placement);

/* For one that is defined: the number of the instruction at `address`, or -1. */
int placement_instruction_at(const struct placement *placement, uint64_t address);
uint64_t placement_address_of(const struct placement *placement, unsigned instruction);

/* The runs for its first `count` instructions. Returns how many. */
unsigned placement_runs(const struct placement *placement, unsigned count, bool fell_through,
			uint32_t words[PLACEMENT_PIECES_MAX]);

/* Zeros that last as long as the translations. */
void *translations_allocate(size_t size);

/* No CPU may be running. */
void translations_drop(void);

#endif
