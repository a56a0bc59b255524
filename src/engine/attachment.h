/* How the recorder brings the runtime into a running process.
 *
 * It stops every thread with ptrace, copies the runtime's image in, and has one thread call the
 * image's entry with a `struct attachment`. That ends by calling getpid with ATTACH_DONE. The
 * recorder then points each thread at `thread_entry`, with its `state` and the three arguments of
 * its rseq registration, and lets go. */
#ifndef ENGINE_ATTACHMENT_H
#define ENGINE_ATTACHMENT_H

#include "engine/context.h"
#include "engine/protocol.h"

#define ATTACH_DONE 0x656e6f646c696172
#define SYSCALL_BYTES 2

/* A call that we interrupted starts again. This says what a handler that ran first would have done
 * to it. */
enum restart {
	RESTART_ALWAYS, /* or there was no call */
	RESTART_IF_HANDLER_ALLOWS,
	RESTART_UNLESS_HANDLED,
};

struct attached_thread {
	uint64_t registers[16];
	uint64_t flags;
	uint64_t pc;
	uint64_t gs_base;
	uint64_t signal_mask;
	uint32_t tid;
	uint32_t restart;
	uint64_t state; /* out: its argument for `thread_entry`, and the top of its stack */
};

struct attached_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint32_t protection;
	bool is_shared;
	bool is_module;
	struct request module;
};

enum attach_failure {
	ATTACH_WORKED = 1,
	ATTACH_NO_CHANNEL,
	ATTACH_NO_DECODER,
	ATTACH_NO_MEMORY,
};

/* The threads follow it, the calling one first, and then the mappings. */
struct attachment {
	int32_t channel;
	uint32_t thread_count;
	uint32_t mapping_count;
	uint32_t outcome;
	uint64_t vdso;
	uint64_t hardware_features; /* AT_HWCAP2 */
	uint64_t thread_entry;	    /* out */
};

/* A thread can't unmap the code and the stack that it leaves by. So these stay after a detach, and
 * are listed at a fixed address for the next attach to remove. Every version keeps this layout. */
#define RESIDUE_ADDRESS 0x7dfff000
#define RUNTIME_START (RESIDUE_ADDRESS - 0x1000) /* the ELF header comes first */
#define RESIDUE_MAGIC 0x6575646973657274

struct residue_area {
	struct residue_area *next;
	uint64_t start;
	uint64_t size;
};

struct residue {
	uint64_t magic;
	uint64_t has_left;
	const void *image_end;
	struct residue_area *areas;
};

#endif
