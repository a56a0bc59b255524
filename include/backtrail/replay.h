/** @file
 * Registers and memory at any position of a trail that was recorded with `--state`.
 *
 * Replaying runs the trail's code, in child processes that make none of its system calls. Replay
 * only trails that you would trust to run. A replay belongs to one thread at a time, and must not
 * outlive its trail.
 */
#ifndef BACKTRAIL_REPLAY_H
#define BACKTRAIL_REPLAY_H

#include <backtrail/trail.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A replay, and its checkpoints. */
struct trail_replay;

/** The x86-64 registers, in GDB's order. */
enum trail_register {
	TRAIL_RAX,
	TRAIL_RBX,
	TRAIL_RCX,
	TRAIL_RDX,
	TRAIL_RSI,
	TRAIL_RDI,
	TRAIL_RBP,
	TRAIL_RSP,
	TRAIL_R8,
	TRAIL_R9,
	TRAIL_R10,
	TRAIL_R11,
	TRAIL_R12,
	TRAIL_R13,
	TRAIL_R14,
	TRAIL_R15,
	TRAIL_RIP,
	TRAIL_EFLAGS,
	TRAIL_FS_BASE,
	TRAIL_GS_BASE,
	TRAIL_REGISTER_COUNT
};

/** One thread's registers. Later releases may add members at the end. */
struct trail_registers {
	uint64_t general[TRAIL_REGISTER_COUNT]; /**< by enum trail_register */
	uint8_t vectors[32]
		       [64];  /**< zmm0 to zmm31, whose first bytes are xmm and ymm; 0 if absent */
	uint64_t masks[8];    /**< k0 to k7 */
	uint8_t x87[8][10];   /**< st0 to st7 */
	uint16_t x87_control; /**< the control word */
	uint16_t x87_status;  /**< the status word */
	uint8_t x87_tags;     /**< a bit for each physical register that is in use */
	uint32_t mxcsr;	      /**< SSE's control and status */
};

/** Told how many more instructions have been replayed. Returning false stops the work, which then
 * fails with TRAIL_ERROR_CANCELLED. */
typedef bool trail_replay_progress(void *context, uint64_t instructions);

/** How to replay. Zero it, and set `size`. */
struct trail_replay_options {
	size_t size; /**< `sizeof(struct trail_replay_options)` */
	/** Roughly the most memory for checkpoints; 0 for a quarter of all, up to 8 GiB. */
	uint64_t checkpoint_bytes;
	trail_replay_progress *progress; /**< may be NULL */
	void *context;			 /**< for `progress` */
};

/** `options` may be NULL. Fails with TRAIL_ERROR_UNSUPPORTED if the trail has no state. */
struct trail_error *trail_replay_create(const struct trail *trail,
					const struct trail_replay_options *options,
					struct trail_replay **out);

/** Ends its processes. Accepts NULL. */
void trail_replay_destroy(struct trail_replay *replay);

/** Goes, forwards or backwards, to just before the stream's instruction runs: after any signal or
 * system call result there, and after whatever other threads did first. The first pass over a
 * stretch leaves checkpoints, which make later ones quick.
 *
 * Fails with TRAIL_ERROR_RANGE if there is no state for that position, TRAIL_ERROR_UNSUPPORTED if
 * this processor lacks a feature, or TRAIL_ERROR_DIVERGED. The replay is then nowhere until the
 * next seek.
 */
struct trail_error *trail_replay_seek(struct trail_replay *replay, struct trail_position position);

/** The registers now of any living thread of that process. `*out` is borrowed until the next call.
 */
struct trail_error *trail_replay_registers(struct trail_replay *replay, uint32_t stream,
					   const struct trail_registers **out);

/** Reads the process's memory as it is now. Fails with TRAIL_ERROR_RANGE if any of it is unmapped.
 * Memory that is shared with other processes is as this one last saw it.
 */
struct trail_error *trail_replay_read(struct trail_replay *replay, uint64_t address, void *bytes,
				      size_t size);

/** What trail_replay_verify() found. Later releases may add members at the end. */
struct trail_verdict {
	uint64_t instructions;			   /**< that were replayed and agree */
	uint64_t hashes;			   /**< of registers, likewise */
	uint64_t without_state;			   /**< instructions that could not be checked */
	struct trail_position first_without_state; /**< stream 0 if there are none */
	const char *why_without_state;		   /**< may be empty; any bytes but NUL */
	struct trail_position divergence;	   /**< stream 0 if there is none */
};

/** Replays every process, and compares each instruction's address with the recorded flow, and the
 * registers with the recorded hashes. Fails with TRAIL_ERROR_DIVERGED at the first difference.
 * `*out` is set even then, and is borrowed until the next call.
 */
struct trail_error *trail_replay_verify(struct trail_replay *replay,
					const struct trail_verdict **out);

#ifdef __cplusplus
}
#endif

#endif
