/* What a machine sends, in place of the path, after ORDER_WATCH: a note at each breakpoint, and
 * just before anything that may touch the watched memory. What one of them wrote shows in the next
 * one's bytes. */
#ifndef ENGINE_WATCH_PROTOCOL_H
#define ENGINE_WATCH_PROTOCOL_H

#include "engine/replay_protocol.h"

#define WATCH_BYTES_MAX 4096u

enum note_kind {
	NOTE_INSTRUCTION,
	NOTE_PARTIAL_REPEAT, /* a `rep` instruction that was interrupted; rcx is how far it got */
	NOTE_ENTRY,	     /* a state entry */
	NOTE_BREAKPOINT,
	NOTE_LAST,     /* the watch was ended */
	NOTE_TOO_MANY, /* it ended by itself */
};

/* The bytes that it shows follow, padded to 8, and then any XSAVE area. */
struct watch_note {
	uint8_t kind;
	uint8_t entry_kind;
	bool is_mapped;
	bool has_vectors;
	uint32_t stream;
	uint64_t index;
	uint64_t clock;
	uint8_t code[16];
	union {
		uint64_t registers[STATE_REGISTER_COUNT];
		uint64_t fields[STATE_REGISTER_COUNT];
	};
};

static inline size_t watch_padded(size_t size)
{
	return (size + 7) / 8 * 8;
}

#endif
