/* All that the recorder and the runtime share.
 *
 * Each thread of the program has a channel: a System V shared memory segment, which needs no
 * descriptor and is found by its number after exec. One recorder thread serves it. It holds:
 *
 *   the header     counters, one request and its answer, and what the runtime needs after exec;
 *   the code ring  blocks, in the order of their numbers. An address space uses that of its first
 *                  channel, and writes a block there before any thread can run it;
 *   the log        a ring of buffers, each ended by a guard page.
 *
 * The log is a sequence of 32-bit words: runs (see FLOW_WORD), footprints, stamps and records. The
 * recorder zeroes what it has drained, and a record's first word is written last, so the first zero
 * word is the end even after SIGKILL. Until something follows it, the last item may still be
 * changed or taken back.
 *
 * Each side bumps the other's bell after it changes anything, and sleeps on its own. The program
 * can overwrite all of this by accident, so the recorder checks what it reads. */
#ifndef ENGINE_PROTOCOL_H
#define ENGINE_PROTOCOL_H

#include <backtrail/code.h>
#include <stdbool.h>
#include <stdint.h>

#include "engine/processor.h"

#define PROTOCOL_VERSION 1u
#define PAGE_BYTES ((uint64_t)4096)
#define PATH_BYTES 4096
#define TASK_NAME_BYTES 16

/* A cache holds at most one block for each of these. */
#define CODE_BYTES_PER_BLOCK 128

#define LOG_BUFFERS 6u
#define LOG_BUFFER_BYTES ((uint64_t)1 << 20)
#define LOG_BUFFER_WORDS (LOG_BUFFER_BYTES / sizeof(uint32_t))
#define CODE_RING_BYTES ((uint64_t)1 << 20)
#define CHANNEL_HEADER_BYTES (16 * PAGE_BYTES)
#define CHANNEL_LOG_OFFSET (CHANNEL_HEADER_BYTES + CODE_RING_BYTES)
#define CHANNEL_BYTES (CHANNEL_LOG_OFFSET + LOG_BUFFERS * (LOG_BUFFER_BYTES + PAGE_BYTES))

enum channel_state {
	CHANNEL_CREATED,
	CHANNEL_CLAIMED,   /* the thread that asked for it has attached it */
	CHANNEL_STARTED,   /* its own thread runs */
	CHANNEL_CANCELLED, /* the clone or exec failed */
	CHANNEL_FINISHED,  /* its log is final */
};

/* Or'ed with the id of a module that is left out, in the answer and in the runtime's regions. */
#define MODULE_LEFT_OUT (1u << 31)

enum request_kind {
	REQUEST_MODULE = 1, /* answer: the module's id, and the channel's `probes` */
	REQUEST_FILE,	    /* answer: the file's id; narrows the range to what is not kept yet */
	REQUEST_DRAIN,	    /* answered once the log's end has taken effect on every thread */
	/* These answer with a new channel's number, or -errno. The log is final up to its end. */
	REQUEST_THREAD,
	REQUEST_ATTACHED_THREAD,
	REQUEST_SHARING_PROCESS, /* a process in the same address space, as from vfork */
	REQUEST_FORK,
	REQUEST_EXEC,
};

#define FILE_PIECE_BYTES ((uint64_t)STATE_DATA_MAX)

struct file_version {
	uint64_t device;
	uint64_t inode;
	uint64_t size;
	uint64_t modified;
	uint64_t changed;
};

struct request {
	uint32_t kind;
	uint32_t owner; /* the user who must be able to attach the new channel */
	uint64_t file_size;
	uint64_t modified;
	struct file_version file;
	uint64_t first_piece;
	uint64_t end_piece;
	uint32_t build_id_size;
	uint8_t build_id[TRAIL_BUILD_ID_MAX];
	char path[PATH_BYTES];
};

#define TRIGGERS_MAX 32
#define MODULE_PROBES_MAX 1024

/* A place in a module where triggers wait. Sets of triggers have a bit for each. */
struct module_probe {
	uint64_t offset;
	uint32_t size; /* of the function */
	uint32_t triggers;
	bool is_resolver; /* an ifunc: it returns the function that is meant */
};

/* What the runtime must know of the triggers. The recorder decides what they do. */
struct trigger_plan {
	uint32_t functions; /* a loop back to the first instruction does not count */
	uint32_t spans;	    /* their returns are logged too */
	uint32_t switches;  /* they start or stop the recording */
	uint32_t once;
	uint64_t signals;
	uint64_t nth[TRIGGERS_MAX];	  /* 0 for every time */
	uint64_t addresses[TRIGGERS_MAX]; /* 0 for none */
};

/* The same for a whole recording. */
struct fuzz_plan {
	bool is_on;
	bool covers_libraries;
	int32_t map;	/* the number of AFL++'s segment, or -1 */
	uint64_t start; /* of each run, as linked; 0 for the entry point */
};

struct settings {
	uint64_t cache_bytes;
	bool logs_nothing; /* only to measure what logging costs */
	bool leaves_anonymous_out;
	bool logs_stamps;
	bool logs_clocks;
	bool measures_costs;
	bool watches_names;
	bool was_attached;
	bool allows_rseq; /* the program had it before the runtime came */
	bool logs_state;
	bool replays;
	bool shares_terminal; /* with the debugger, so Ctrl-C there is not for the program */
	int32_t debug_area;   /* its segment's number: see engine/debug_protocol.h */
	uint64_t chaos_seed;  /* 0 for an ordinary schedule */
	struct processor processor;
	struct trigger_plan triggers;
	struct fuzz_plan fuzzing;
	char runtime_path[PATH_BYTES];
	char decoder_path[PATH_BYTES];
};

/* Where a thread's time went, in nanoseconds. */
struct runtime_costs {
	uint64_t starting;
	uint64_t translating;
	uint64_t calling;
	uint64_t waiting; /* for room in the log */
	uint64_t blocks;
	uint64_t calls;
};

/* A kick that outlived the runtime would kill the program. So the recorder sends one only from the
 * first two states, and the runtime leaves only from the last. */
enum kick_state {
	KICK_NONE,
	KICK_SENT,
	KICK_SENDING,
	KICK_REFUSED,
};

/* A fault signal, so that it is never really blocked. It is queued with this value. */
#define KICK_SIGNAL 8 /* SIGFPE */
#define KICK_MARK 0x6b63616274726169

struct bell {
	uint32_t rings;
	uint32_t sleeping;
};

enum debug_reason {
	DEBUG_HALTED,  /* only because the others were stopping */
	DEBUG_STARTED, /* before a program's first instruction */
	DEBUG_STEPPED,
	DEBUG_BREAKPOINT,
	DEBUG_WATCHPOINT,
	DEBUG_SIGNAL,
	DEBUG_CALL, /* before a system call */
	DEBUG_RETURN,
	DEBUG_FORKED,  /* the call has returned */
	DEBUG_VFORKED, /* so has this one, and the child has made an exec */
	DEBUG_BORN,    /* the child of a fork, before its first instruction */
};

#define DEBUG_SIGINFO_BYTES 128

struct debug_stop {
	uint32_t reason;
	int32_t number;	  /* of the signal or call; or the child's pid */
	uint64_t address; /* the first watched byte that was touched */
	uint32_t access;  /* of that range */
	uint32_t child;	  /* its lineage */
	uint8_t siginfo[DEBUG_SIGINFO_BYTES];
};

struct debug_resumption {
	bool steps;		/* one instruction, and on while the pc is in the range */
	bool passes_breakpoint; /* the one that it stopped at */
	int32_t signal; /* to deliver, or 0; a signal that was reported is otherwise discarded */
	uint64_t range_start;
	uint64_t range_end;
};

/* How one thread and its debugger talk: see engine/debug_protocol.h. */
struct debug_mailbox {
	uint32_t is_debugged;
	uint32_t is_debugged_after_exec; /* the child of a vfork */
	uint32_t is_newborn;		 /* it parks first, until the debugger hears of its birth */
	uint32_t lineage;		 /* names its process, across any exec */
	uint32_t tid;
	uint32_t is_parked; /* the thread sets it, and the debugger clears it */
	uint32_t has_order; /* the reverse */
	struct bell bell;
	struct debug_stop stop;
	struct debug_resumption resumption;
	char name[TASK_NAME_BYTES + 1];
};

struct channel {
	uint64_t identity; /* random; in another IPC namespace the number may be someone else's */
	uint32_t version;
	uint32_t state;
	/* A robust mutex that the recorder holds: the kernel marks its first word at its death. */
	union {
		uint32_t word;
		uint64_t storage[8];
	} recorder_alive;
	uint32_t dismissed; /* the recorder reads no more */
	uint32_t leave;	    /* the recorder asks the process to go on natively */
	uint32_t kick;
	uint32_t pid;	  /* as the process knows it */
	uint32_t armed;	  /* the triggers that would do something now */
	uint32_t reached; /* those whose place has run */
	uint32_t urgent;  /* how many records have asked for a snapshot */
	struct bell recorder_bell;
	struct bell runtime_bell;
	struct bell code_bell; /* for whichever thread waits for room in the code ring */

	uint64_t buffers_filled;
	uint64_t buffers_drained;
	uint64_t filled_at[LOG_BUFFERS];
	uint64_t code_written;
	uint64_t code_drained;

	uint32_t requests;
	uint32_t answers;
	int64_t answer;
	struct runtime_costs costs;
	struct request request;
	uint32_t probe_count;
	struct module_probe probes[MODULE_PROBES_MAX];

	/* For the runtime that an exec starts. */
	char program_name[PATH_BYTES]; /* as given to exec */
	struct settings settings;

	struct debug_mailbox debug;
};

_Static_assert(sizeof(struct channel) <= CHANNEL_HEADER_BYTES, "the header must fit");

static inline uint8_t *channel_code_ring(struct channel *channel)
{
	return (uint8_t *)channel + CHANNEL_HEADER_BYTES;
}

static inline uint32_t *channel_buffer(struct channel *channel, uint64_t sequence)
{
	return (uint32_t *)((uint8_t *)channel + CHANNEL_LOG_OFFSET +
			    sequence % LOG_BUFFERS * (LOG_BUFFER_BYTES + PAGE_BYTES));
}

/* In the code ring; `count` lengths and `size` bytes follow. It may wrap around the ring's end.
 * With a count of 0 it is no block: the bytes are what the program wrote to its perf map. */
struct code_record {
	uint64_t address;
	uint64_t module_offset;
	uint32_t module;
	uint32_t generation;
	uint16_t size;
	uint8_t count;
	uint8_t ending;
} __attribute__((packed));

/* A stamp follows the run of a call or return. These are its two words' low bytes, which no run
 * has. The rest is the cycle counter, in the order that is cheapest to store. */
#define STAMP_FIRST 0xffu
#define STAMP_SECOND 0xfeu

static inline uint64_t stamp_cycles(uint32_t first, uint32_t second)
{
	return (uint64_t)(uint16_t)__builtin_bswap32(first) << 32 | (second & ~0xffu) |
	       (first >> 8 & 0xff);
}

/* A record in the log is this word, the time, the kind's structure, and text that ends in NUL. */
#define RECORD_WORD(kind, words) ((uint32_t)(words) << 16 | (uint32_t)(kind) << 8)
#define RECORD_KIND(word) ((word) >> 8 & 0xff)
#define RECORD_WORDS(word) ((word) >> 16)
#define RECORD_HEADER_WORDS 3u

enum record_kind {
	RECORD_TASK = 1, /* record_task, name: the first record, and again when the name changes */
	RECORD_EXEC,	 /* path */
	RECORD_EXIT,
	RECORD_SYSCALL, /* record_syscall, path */
	RECORD_RESULT,
	RECORD_SIGNAL,
	RECORD_SIGNAL_RETURN, /* only `pc` of record_signal */
	RECORD_MAP,	      /* record_map, path */
	RECORD_UNMAP,
	RECORD_GAP,	   /* record_gap, why */
	RECORD_BLOCK_BASE, /* later runs count their blocks from here: the cache was emptied */
	RECORD_LOST_CHILD, /* record_task: a new thread or process that got no channel */
	RECORD_CLOCKS,
	RECORD_PROBE,
	RECORD_CONTROL, /* record_control, the program's text */
	/* These two are long. Each is a record_bulk and that many bytes, and has no time. */
	RECORD_STATE, /* a state entry's body */
	RECORD_FILE,
	RECORD_KINDS,
};

struct record_task {
	uint32_t pid;
	uint32_t tid;
};

struct record_exit {
	uint32_t process;
	int32_t code;
	int32_t signal;
};

/* All 0 without `--timing`. */
struct record_clocks {
	uint64_t time; /* stands in for the record's */
	uint64_t cycles;
	uint64_t worked; /* the thread's CPU time, less translation */
};

struct record_syscall {
	struct record_clocks clocks;
	uint32_t run; /* the instruction itself, so that both can be taken back as one */
	uint32_t isa;
	uint64_t number;
	uint64_t arguments[6];
};

struct record_result {
	int64_t result;
};

#define RECORD_REGISTERS 18

struct record_signal {
	uint64_t pc;
	uint64_t address;
	uint64_t handler;
	int32_t number;
	int32_t code;
	uint64_t registers[RECORD_REGISTERS]; /* in GDB's order; only when fatal or a fault */
};

struct record_map {
	uint64_t address;
	uint64_t size;
	uint64_t offset;
	uint64_t module;
};

struct record_gap {
	uint32_t reason;
};

struct record_probe {
	uint64_t stack_pointer;
	uint32_t triggers; /* that were set off */
	uint8_t is_return; /* a span may end here */
	uint8_t is_jump;   /* so one that begins here is a tail call */
};

struct record_control {
	uint32_t action; /* an enum backtrail_action */
};

struct record_bulk {
	uint32_t word;
	uint32_t size;
	uint32_t file;
	uint32_t piece;
};

#define RECORD_BULK_BYTES_MAX (STATE_DATA_MAX + 256)

struct record_block_base {
	uint32_t base;
};

#endif
