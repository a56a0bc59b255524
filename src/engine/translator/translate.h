/* Turns a block of guest code into code that does the same and logs its path.
 *
 * A block runs straight on through conditional branches. On entry it appends one word to the log,
 * with its number and the count of instructions up to its first branch. Each branch that is not
 * taken raises that count. So the word always ends up as the run that the trail stores.
 *
 * Guest return addresses stay on the guest's stack. Returns and indirect branches jump, each from
 * its own site, through a table indexed by the target's low 16 bits, with the target in rax. The
 * table leads to a chain of entries, each of which accepts one target.
 *
 * Each guest instruction has one "op": the first host instruction that has any of its effects. The
 * guest's state is known exactly there, which is where faults happen and signals are delivered.
 *
 * The translator keeps no state but what saves decoding, and needs no libc. */
#ifndef TRANSLATOR_TRANSLATE_H
#define TRANSLATOR_TRANSLATE_H

#include "engine/translator/decode.h"

#define BLOCK_INSNS_MAX 96
#define BLOCK_BYTES_MAX 480
#define BLOCK_EXITS_MAX (2 * BLOCK_INSNS_MAX + 2)
#define BLOCK_HOST_BYTES_MAX 32768
#define BLOCK_NUMBER_LIMIT (1u << 24)
#define LOOKUP_ENTRIES 65536
#define LOOKUP_ENTRY_BYTES_MAX 96

/* Bits of `borrowed`: those of rax to rdi, and in rsp's place one for r11. */
#define OP_HOLDS_GUEST_R11 (1u << RSP)

struct op {
	uint16_t offset; /* from the start of the block's host code */
	uint8_t borrowed;
	uint8_t length; /* of the guest instruction */
};

enum exit_kind {
	EXIT_BRANCH, /* may be linked straight to its target's block; `detail` is whether its own is
			quiet */
	EXIT_CHANGED, /* the guest's code is no longer what was translated, from `detail` on */
	EXIT_EMULATE, /* `detail` is the enum insn_kind; nothing has been logged */
	EXIT_OBSERVE, /* after an instruction of this `detail`, an enum observed */
	EXIT_PROBE,   /* before the block, which the runtime then resumes just after this jump */
	EXIT_WATCH,   /* likewise, before an instruction: see watch_filter.h */
};

struct block_exit {
	uint64_t target;
	uint8_t *site; /* the jump's 32-bit distance, for the caller to fill in */
	uint8_t kind;
	uint8_t detail;
};

struct block_source {
	uint64_t pc;
	const uint8_t *bytes;
	size_t available; /* at most BLOCK_BYTES_MAX */
	size_t limit;	  /* no instruction starts here or later */
	uint32_t number;
	uint32_t lookup_table; /* its address, below 2 GiB */
	uint64_t region_start; /* of the mapping that it is in */
	uint64_t region_end;
	bool left_out;	  /* so it logs footprints, not runs */
	bool near_probes; /* one may need to know that it jumped there */
	bool logs_nothing;
	bool logs_stamps;
	bool probed;
	bool observes; /* the block ends at an instruction that observed.h lists */
	bool replays;  /* and leaves that out if it can */
	bool ends_at_races;
	const struct watch *watch; /* or NULL */
	uint32_t edge_map;	   /* its address, or 0: see edges.h */
	/* Unless 0, the most instructions. Such a block's indirect branches jump through this. */
	uint32_t count_limit;
	uint32_t miss_routine;
	bool may_change; /* so the block compares its bytes before it runs them */
	bool on_stack;	 /* so even a push may change it */
};

struct translation {
	uint8_t *code;	   /* in: where to write; out: the end */
	uint64_t *literal; /* the same for at most one constant, within 2 GiB of the code */
	uint32_t size;
	uint32_t count;
	uint32_t exit_count;
	uint16_t popped;    /* by the final return, besides its address */
	uint8_t ending;	    /* an enum trail_ending */
	uint8_t probe_size; /* of the code before the block proper */
	bool emulated;	    /* its one instruction has no op */
	bool left_out;
	bool quiet; /* it is left out, and logs nothing on entry */
	struct op ops[BLOCK_INSNS_MAX];
	struct block_exit exits[BLOCK_EXITS_MAX];
};

/* Fails, writing nothing, only if the first instruction can't be decoded. */
enum decode_status translate_block(const struct block_source *source, struct translation *out);

struct lookup_entry {
	uint8_t *start;
	uint8_t *miss_site; /* the distance of the jump that it takes if rax is another address */
	uint8_t *end;
};

/* Writes an entry for the lookup table, which runs on into whatever follows it if rax is `pc`. */
struct lookup_entry translate_lookup_entry(uint8_t *code, uint64_t pc);

#endif
