/* What passes over a socket between a rerun and the plugin in it.
 *
 * The plugin takes `rerun=DESCRIPTOR`, and `child=N` for each generation down to the thread that it
 * is to follow: the Nth that its parent starts. It waits for an order before that thread's first
 * instruction, and at the end of each region. Once the socket closes, the program just runs on.
 * With `threads=1` it also watches what other threads store.
 *
 * With `harness=ADDRESS` it takes no orders, and tells of each access by code outside that harness.
 */
#ifndef QEMU_RERUN_PROTOCOL_H
#define QEMU_RERUN_PROTOCOL_H

#include <stdint.h>

#define RERUN_GENERATIONS_MAX 64
#define RERUN_PAGE_BYTES 4096u
#define RERUN_HARNESS_BYTES ((uint64_t)1 << 20)
#define RERUN_GENERAL_REGISTERS 72
#define RERUN_OTHER_REGISTER_BYTES 2304

/* A region starts at a count of its address, and not of instructions, so that it is still found
 * after a start-up that had another environment to go through. */
struct rerun_order {
	uint64_t address;
	uint64_t occurrence; /* from 1 */
	uint64_t patience;   /* instructions to wait for that */
	uint64_t length;
};

/* `general` is numbered as by isa_register_name(); `others` is as rerun_layouts.h says. */
struct rerun_registers {
	uint64_t general[RERUN_GENERAL_REGISTERS];
	uint8_t others[RERUN_OTHER_REGISTER_BYTES];
};

enum rerun_kind {
	RERUN_FAILED = 1, /* text follows */
	RERUN_LOST,	  /* its patience ran out */
	RERUN_BEGUN,	  /* `number` instructions after the order; registers follow */
	RERUN_RUN,	  /* `number` instructions from `address` */
	RERUN_EFFECT,	  /* a benchmark can't run the instruction at offset `number` */
	RERUN_CHANGE,	  /* that put `number` in the general register `address` */
	RERUN_SHARED, /* it read `address`, which another thread wrote; 0 if they wrote too much */
	RERUN_ENDED,  /* registers follow */
	/* Of `number` bytes at `address`. */
	RERUN_FETCH,
	RERUN_LOAD,
	RERUN_STORE,
	RERUN_TRAPPED, /* the last fetch led into the harness */
	/* Plus an enum page_note_kind, at offset `number`. The page's bytes follow. */
	RERUN_PAGE,
};

struct rerun_note {
	uint32_t kind;
	uint32_t size; /* of what follows: at most a page */
	uint64_t address;
	uint64_t number;
};

#endif
