/* The memory that the plugin inside QEMU shares with the recorder.
 *
 * It is one System V segment, which needs no descriptor and outlasts a crash, with a number of
 * logs. A log is a ring of 32-bit words with one writer at a time. Each CPU or thread has a flow
 * log, of FLOW_WORDs and records. Each address space has a code log, of records alone. The plugin
 * only appends; the recorder compresses. */
#ifndef QEMU_SHARED_H
#define QEMU_SHARED_H

#include <backtrail/code.h>
#include <backtrail/event.h>
#include <pthread.h>

#include "engine/bell.h"
#include "trail/flow.h"

#define SHARED_VERSION 1
#define SHARED_LOGS_MAX 2048
#define SHARED_LOG_WORDS (1u << 18)
#define SHARED_PAGE_WORDS 1024u
#define SHARED_BLOCKS_MAX (1u << 24) /* in one space: what a FLOW_WORD can name */

/* A record's first word is never a run, and counts itself among its `words`. */
#define SHARED_RECORD(kind, words) FLOW_WORD((kind) << 16 | (words), 0)
#define SHARED_RECORD_KIND(word) ((word) >> 24)
#define SHARED_RECORD_WORDS(word) ((word) >> 8 & 0xffff)
#define SHARED_RECORD_BYTES_MAX 8192 /* after that word */

enum shared_kind {
	SHARED_BLOCK = 1, /* struct shared_block, lengths, bytes; it takes the next number */
	SHARED_TIME,	  /* a uint64_t of CLOCK_MONOTONIC */
	SHARED_EVENT,	  /* struct trail_event with such a time, a signal's registers, text */
	SHARED_FAILURE,	  /* text: why the plugin can't go on */
	SHARED_ACCESS,	  /* struct shared_access */
	SHARED_RUNS,	  /* the FLOW_WORDs that made the accesses since the last such record */
	SHARED_USER_KINDS = 16,
	SHARED_SYSTEM_KINDS = 64,
};

struct shared_block {
	uint64_t address;
	uint64_t tag; /* from which the recorder finds its module */
	uint32_t generation;
	uint16_t size;
	uint8_t count;
	uint8_t isa;
	uint8_t ending;
	uint8_t flags; /* like `tag` */
};

struct shared_access {
	uint64_t address;
	uint64_t value[2];
	uint16_t instruction; /* from 0, in those runs */
	uint8_t size;
	bool is_write;
};

/* A robust mutex, which the kernel marks when the thread that holds it ends or execs. */
union shared_life {
	pthread_mutex_t mutex;
	uint32_t word;
};

static inline void shared_life_begin(union shared_life *life)
{
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&life->mutex, &attributes);
	pthread_mutexattr_destroy(&attributes);
	pthread_mutex_lock(&life->mutex);
}

static inline bool shared_life_has_ended(const union shared_life *life)
{
	return !(SHARED_LOAD(life->word) & FUTEX_TID_MASK);
}

enum shared_log_state {
	SHARED_LOG_FREE,
	SHARED_LOG_CLAIMED, /* for a thread that does not run yet */
	SHARED_LOG_STARTED,
	SHARED_LOG_ENDED, /* nothing more will be written */
};

/* Counts are of words since the log was claimed.
 *
 * The newest word may still be corrected or taken back, unless `settled` is past it. So the
 * recorder reads `written`, then `settled`, and stops one word short unless they agree. */
struct shared_log {
	_Alignas(128) uint64_t written;
	uint64_t limit;	  /* the writer's own: it may append below this with no other check */
	uint64_t lap_end; /* likewise: what `limit` is, unless the writer has lowered that */
	uint64_t settled;
	/* Unless it is 0, runs may follow `written` uncounted, and then zeros up to here. */
	uint64_t uncounted_end;
	uint32_t pending; /* a run that follows all that was written if QEMU dies now, or 0 */
	uint32_t state;
	uint32_t pid;
	uint32_t tid;
	union shared_life writer_alive; /* in user mode, while it is STARTED */
	_Alignas(128) uint64_t drained;
	struct bell room;
	_Alignas(SHARED_PAGE_WORDS * sizeof(uint32_t)) uint32_t words[SHARED_LOG_WORDS];
};

static inline bool shared_log_change_state(struct shared_log *log, uint32_t from, uint32_t to)
{
	return __atomic_compare_exchange_n(&log->state, &from, to, false, __ATOMIC_SEQ_CST,
					   __ATOMIC_SEQ_CST);
}

struct shared_arena {
	uint32_t version;
	uint32_t log_count;
	union shared_life recorder_alive;
	uint32_t dismissed; /* the recorder reads no more */
	/* Set by the plugin once it is loaded, even if it then refuses to work. */
	uint32_t api_version;
	struct bell work;
	/* What the recorder and one half of the plugin have to tell each other. */
	_Alignas(128) uint8_t settings[1 << 20];
	struct shared_log logs[];
};

#endif
