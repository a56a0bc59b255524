/* All that a replay's controller and its machines share.
 *
 * A machine is the runtime in a process of its own, with the guest's memory at the guest's
 * addresses. It makes none of the guest's system calls. It only carries out batches of orders: run
 * so many instructions, apply this state entry, switch threads. The controller knows the whole log
 * beforehand, so a batch needs no replies.
 *
 * A machine forks to make a checkpoint, which is just a machine that is given no more orders than
 * to fork again. All of them share one area, and only one works at a time. */
#ifndef ENGINE_REPLAY_PROTOCOL_H
#define ENGINE_REPLAY_PROTOCOL_H

#include "engine/point_table.h"
#include "engine/protocol.h"

#define MACHINE_SLOTS 1024
#define MACHINE_THREADS_MAX 65536
#define MACHINE_ORDERS_BYTES ((size_t)2 << 20)
#define MACHINE_OUTPUT_BYTES ((size_t)2 << 20)
#define MACHINE_PATH_WORDS ((uint64_t)1 << 20)
/* Few enough to stay in the second-level cache. */
#define MACHINE_LOG_WORDS ((size_t)1 << 17)
#define MACHINE_SHARED_LOGS 8

/* Where a machine keeps its own things: nowhere that the kernel or a sanitizer puts a program's. */
#define MACHINE_ARENA ((uint64_t)0x345600000000)
#define MACHINE_ARENA_BYTES ((uint64_t)4 << 30)

/* Below these are the kinds of state entry. In STATE_MAP, the offset is then into `files`. */
enum order_kind {
	ORDER_SWITCH = 128, /* the thread's slot, its stream */
	ORDER_RUN,	 /* instructions; 1 unless they end in a system call or an observed one */
	ORDER_READ,	 /* address, size: to the output */
	ORDER_REGISTERS, /* a thread's slot: a machine_thread to the output */
	ORDER_FORK,	 /* the new machine's slot */
	ORDER_TRACE,	 /* 1 to send the path, 0 to stop */
	/* 1 to look for the area's `points` or 0 to stop, how many bytes of the first range each
	 * note shows, the most notes, the image's clock */
	ORDER_WATCH,
	ORDER_EXPERIMENT,    /* its offset in `files`, its size; once for a machine and its forks */
	ORDER_COLLECT_FAULT, /* the pc of an instruction that faults here, the position */
	ORDER_TRACK_PAGES,   /* a mapping's address and size; 1 if notes have the page's bytes */
	ORDER_CLOSE_PAGES,
};

/* Its fields follow, then its data, padded to 8 bytes. */
struct order {
	uint8_t kind;
	uint8_t field_count;
	uint32_t data_size;
	uint64_t index; /* the thread's position before it */
};

enum machine_status {
	MACHINE_OK,
	MACHINE_OTHER_REGISTERS, /* than were recorded */
	MACHINE_OTHER_CALL,	 /* a system call, or the like, is not where it was */
	MACHINE_FAULTED,	 /* `detail` is the signal */
	MACHINE_UNMAPPED,	 /* ORDER_READ; `detail` is the address */
	MACHINE_NO_MEMORY,	 /* `detail` is the address, or 0 */
	MACHINE_BAD_ORDER,
};

struct machine_thread {
	uint8_t vectors[XSAVE_BYTES]; /* as xsave or fxsave leaves them */
	uint64_t registers[STATE_REGISTER_COUNT];
} __attribute__((aligned(64)));

/* The path is runs, as in the log, and these. Each is followed by three words. */
#define PATH_BLOCK 0x100u  /* a block's number, and the halves of its address */
#define PATH_SWITCH 0x200u /* the stream, and the halves of its position */
#define PATH_LOG 0x300u	   /* more runs: one of `logs`, the first word's index, how many */

struct machine_log {
	uint32_t words[MACHINE_LOG_WORDS];
	uint8_t guard[PAGE_BYTES];
} __attribute__((aligned(PAGE_BYTES)));

struct machine_slot {
	struct bell bell;
	uint32_t batches;
	uint32_t pid; /* 0 until it is ready */
};

struct machine_area {
	uint32_t version;
	int32_t files;	  /* a descriptor */
	int32_t lifeline; /* a pipe, which ends when the controller does */
	struct processor processor;
	char decoder_path[PATH_BYTES];

	struct bell controller_bell;
	uint32_t is_done;
	uint32_t has_enough_notes; /* so a watch may end as if it had too many */
	uint32_t orders_size;
	uint32_t output_size;
	uint32_t status;
	uint32_t stream; /* where it stopped */
	uint64_t index;
	uint64_t detail;
	uint64_t resident_bytes; /* at the latest fork */
	uint64_t page_faults;	 /* since the fork before that */

	uint64_t path_written __attribute__((aligned(64)));
	uint64_t path_read __attribute__((aligned(64)));
	struct machine_slot slots[MACHINE_SLOTS];
	uint8_t orders[MACHINE_ORDERS_BYTES] __attribute__((aligned(64)));
	uint8_t output[MACHINE_OUTPUT_BYTES] __attribute__((aligned(64)));
	uint32_t path[MACHINE_PATH_WORDS];
	struct point_table points;
	struct machine_log logs[MACHINE_SHARED_LOGS]; /* used in turn while the path is sent */
};

#endif
