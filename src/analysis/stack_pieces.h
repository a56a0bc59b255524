/* Cuts runs into pieces, each within one function, with all that the tracker asks about them. */
#ifndef ANALYSIS_STACK_PIECES_H
#define ANALYSIS_STACK_PIECES_H

#include "analysis/stack.h"
#include "trail/flow.h"

/* An instruction, known by where it ends, since that is where a call returns to. */
struct site {
	uint64_t end;
	uint64_t end_offset;
	uint32_t module;
	uint32_t length;
};

/* Where code that was left out is taken to be. No instruction is there. */
#define HIDDEN_ADDRESS UINT64_C(0x8000000000000001)

/* How control leaves a piece. */
enum piece_exit {
	EXIT_DIRECT, /* by a direct jump, or by running on */
	EXIT_INDIRECT,
	EXIT_CALL,
	EXIT_RETURN,
	/* No instruction does these, but the tracker treats signals as if one had. */
	EXIT_TO_HANDLER,
	EXIT_FROM_HANDLER,
};

enum piece_trait {
	PIECE_ENTRY = 1 << 0,	  /* it starts at its function's entry */
	PIECE_UNBOUNDED = 1 << 1, /* no symbol describes it */
	PIECE_LOADS_SP = 1 << 2,  /* known only for one that returns or jumps indirectly */
	PIECE_SPLIT = 1 << 3,	  /* it stands for a run that has several pieces */
	PIECE_WILD = 1 << 4,	  /* a bare address in no known module */
	/* What its function is for. */
	PIECE_STUB = 1 << 5,
	PIECE_SETJMP = 1 << 6,	    /* marks its caller as a place to come back to */
	PIECE_UNWINDER = 1 << 7,    /* leaves for a frame further out */
	PIECE_SWITCH = 1 << 8,	    /* swapcontext or setcontext */
	PIECE_FINDS_FRAME = 1 << 9, /* libgcc calls it once for each frame that it unwinds */
	/* Only where modules were left out. */
	PIECE_HIDDEN = 1 << 10,	       /* it stands for their code */
	PIECE_AFTER_PASSAGE = 1 << 11, /* it stands for a run that control reaches through them */
	PIECE_COMES_BACK = 1 << 12,    /* ... by the return from one plain call */
	PIECE_BINDS = 1 << 13,	       /* the part of the PLT that calls the lazy resolver */
};

struct piece {
	uint64_t address;
	struct site last;
	uint32_t function;
	union {
		uint32_t block;
		uint32_t first_part; /* PIECE_SPLIT: see struct scan */
	};
	uint16_t traits;
	uint8_t exit;
	uint8_t first; /* its first instruction's index in the block */
	uint8_t count;
};

static inline struct stack_place site_place(const struct site *site)
{
	return (struct stack_place){site->end - site->length, site->end_offset - site->length,
				    site->module};
}

static inline struct stack_place piece_place(const struct piece *piece)
{
	uint64_t size = piece->last.end - piece->address;
	return (struct stack_place){piece->address, piece->last.end_offset - size,
				    piece->last.module};
}

/* The offset that symbols.h takes for the block's first instruction. */
static inline uint64_t block_offset(const struct trail_block *block)
{
	return block->module ? block->module_offset : block->address;
}

/* It belongs to one thread at a time. */
struct cutter;

struct trail_error *cutter_create(const struct trail *trail, struct symbols *symbols,
				  struct cutter **out);

/* Accepts NULL. */
void cutter_destroy(struct cutter *cutter);

/* Sets the address space for the calls that follow, and lets go of the code read so far. */
struct trail_error *cutter_enter(struct cutter *cutter, uint32_t space);

/* The longest piece that starts at the run's instruction `first`. */
struct trail_error *cutter_cut(struct cutter *cutter, struct flow_run run, uint32_t first,
			       struct piece *out);

/* Says that the run will soon be cut from its start. */
void cutter_prefetch(const struct cutter *cutter, struct flow_run run);

/* A piece of no instructions, for code that was left out and ended that way. */
struct piece cutter_hidden(struct cutter *cutter, enum trail_ending ending);

/* Whether the function is a PLT entry for one that only ever leaves for a frame further out. */
bool cutter_throws(const struct cutter *cutter, uint32_t function);

bool cutter_is_unwinder(struct cutter *cutter, uint32_t function);

/* A piece of no instructions, for an address that control was about to reach from `previous`. */
struct piece cutter_point(struct cutter *cutter, const struct piece *previous, uint64_t address);

#endif
