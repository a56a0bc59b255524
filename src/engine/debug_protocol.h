/* All that a debugger, inside the recorder, shares with the processes that it debugs.
 *
 * There is no ptrace. A thread that must stop comes to the dispatcher, between two of the program's
 * instructions, and parks: its log is complete, it has no turn, and it sleeps on the mailbox in its
 * channel. While parked it carries out orders, such as reading memory. A thread with something to
 * report sets `halting` first, and the debugger then kicks those that still run.
 *
 * What concerns the whole process is in one more System V segment, the area. The processes share
 * it, so only one of them runs at a time. */
#ifndef ENGINE_DEBUG_PROTOCOL_H
#define ENGINE_DEBUG_PROTOCOL_H

#include "engine/point_table.h"
#include "engine/replay_protocol.h"

#define DEBUG_DATA_BYTES 65536
#define DEBUG_MAPPINGS_MAX 2048
#define DEBUG_AUXV_WORDS 128
#define DEBUG_CALLS_MAX 1024

enum debug_order_kind {
	DEBUG_READ = 1,	     /* result: how many bytes could be read */
	DEBUG_WRITE,	     /* result: how many could be written */
	DEBUG_GET_REGISTERS, /* of the thread that gets the order */
	DEBUG_SET_REGISTERS,
	DEBUG_SET_VECTORS,	/* result: 0, or -errno */
	DEBUG_DESCRIBE_PROGRAM, /* at DEBUG_STARTED, while the first stack is whole */
	DEBUG_END_STATE,
	/* The state begins again as for an attach: the first order lists the mappings, a part at a
	 * time, the second goes to the oldest thread, and the third to each of the others. */
	DEBUG_NOTE_MAPPINGS, /* `size` of them, after the `address` that were noted before */
	DEBUG_BEGIN_STATE,   /* `address` is the vDSO's */
	DEBUG_JOIN_STATE,
};

struct debug_order {
	uint32_t kind;
	uint64_t address;
	uint64_t size;
};

struct debug_mapping {
	uint64_t start;
	uint64_t end;
	uint32_t protection;
	bool is_shared;
};

struct debug_program {
	char path[PATH_BYTES];
	uint64_t auxv[DEBUG_AUXV_WORDS];
};

/* What the threads stop for. The debugger changes it only while they are parked. */
struct debug_wishes {
	uint64_t passed_signals; /* delivered with no stop, unless the thread is stepping */
	uint32_t points_version;
	int32_t experiment; /* the number of its segment, or -1 */
	bool debugs_children;
	bool caught_calls[DEBUG_CALLS_MAX];
	struct point_table points;
};

struct debug_area {
	struct bell debugger_bell;
	uint32_t halting;   /* every thread must park */
	uint32_t has_state; /* as of the latest parking or order */
	struct debug_wishes wishes;

	/* One order at a time. */
	struct debug_order order;
	int64_t result;
	union {
		uint8_t bytes[DEBUG_DATA_BYTES];
		struct machine_thread thread;
		struct debug_program program;
		struct debug_mapping mappings[DEBUG_MAPPINGS_MAX];
	} data;
};

#endif
