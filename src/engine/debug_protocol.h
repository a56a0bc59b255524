/* All that a debugger, inside the recorder, shares with the one process that it debugs.
 *
 * There is no ptrace. A thread that must stop comes to the dispatcher, between two of the program's
 * instructions, and parks: its log is complete, it has no turn, and it sleeps on the mailbox in its
 * channel. While parked it carries out orders, such as reading memory. A thread with something to
 * report sets `halting` first, and the debugger then kicks those that still run.
 *
 * What concerns the whole process is in one more System V segment, the area. */
#ifndef ENGINE_DEBUG_PROTOCOL_H
#define ENGINE_DEBUG_PROTOCOL_H

#include "engine/replay_protocol.h"

#define DEBUG_DATA_BYTES 65536

enum debug_order_kind {
	DEBUG_READ = 1,	     /* result: how many bytes could be read */
	DEBUG_WRITE,	     /* result: how many could be written */
	DEBUG_GET_REGISTERS, /* of the thread that gets the order */
	DEBUG_SET_REGISTERS,
	DEBUG_SET_VECTORS, /* result: 0, or -errno */
	DEBUG_GET_PROGRAM, /* the executable's path */
};

struct debug_order {
	uint32_t kind;
	uint64_t address;
	uint64_t size;
};

struct debug_area {
	struct bell debugger_bell;
	uint32_t halting;	 /* every thread must park */
	uint64_t passed_signals; /* delivered with no stop, unless the thread is stepping */

	/* One order at a time. */
	struct debug_order order;
	int64_t result;
	union {
		uint8_t bytes[DEBUG_DATA_BYTES];
		struct machine_thread thread;
	} data;
};

#endif
