/* Where running code came from: whether it has a file, is that file's, and can be written.
 * Protections are worked out from the system calls of all of a process's threads. */
#ifndef ANALYSIS_CODE_ORIGIN_H
#define ANALYSIS_CODE_ORIGIN_H

#include <backtrail/cursor.h>

#include "analysis/pair_map.h"
#include "symbols/symbols.h"

#define ORIGIN_BLOCKS_CACHED (1u << 18)
#define ORIGIN_PAGES_CACHED (1u << 12)

struct protection_change {
	uint64_t time;
	uint64_t address;
	uint64_t size;
	uint32_t pid;
	uint32_t protection;
	uint32_t heir_of; /* for a new process: the pid whose memory it starts with */
};

struct cached_origin {
	uint64_t key;
	uint64_t epoch; /* for a page: it holds only while this is the current one */
	uint32_t flags;
};

/* Zero it before use. */
struct code_origins {
	const struct trail *trail;
	struct symbols *symbols;
	bool knows_files;
	struct protection_change *changes; /* by time */
	size_t count;
	size_t capacity;
	struct pair_map by_stream;
	uint64_t *scanned; /* for each of those, the position to go on from */
	size_t scanned_capacity;

	uint32_t module; /* of the last new block */
	bool is_anonymous;
	uint32_t pid;
	size_t passed; /* the changes that the current thread is known to be after */
	uint64_t epoch;
	struct cached_origin blocks[ORIGIN_BLOCKS_CACHED];
	struct cached_origin pages[ORIGIN_PAGES_CACHED];
};

/* Reads the events that the trail has gained. */
struct trail_error *code_origins_update(struct code_origins *origins, const struct trail *trail,
					struct symbols *symbols);

/* Starts on a thread, which then passes the time of each of its events. */
struct trail_error *code_origins_enter(struct code_origins *origins, struct trail_position at);
void code_origins_pass(struct code_origins *origins, uint64_t time);

/* ACT_ANONYMOUS, ACT_WRITABLE and ACT_WRITTEN, for a run of the current thread. */
uint32_t code_origin_of(struct code_origins *origins, const struct trail_step *step);

void code_origins_release(struct code_origins *origins);

#endif
