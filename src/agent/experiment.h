/* A tracing experiment: tracepoints, state variables, status and the frames collected so far.
 *
 * It is one block of agent_experiment_size() bytes with no pointers, so it may lie in shared
 * memory or be copied. The debugger's side sets it up with the functions here, the target's
 * threads call agent/collect.h, and agent/frames.h reads the result. A lock inside orders them.
 * The traced program may overwrite any of it, so readers trust nothing. */
#ifndef AGENT_EXPERIMENT_H
#define AGENT_EXPERIMENT_H

#include "agent/bytecode.h"

enum {
	AGENT_TRACEPOINTS_MAX = 1024, /* locations */
	AGENT_VARIABLES_MAX = 256,
	AGENT_PROGRAM_MAX = 256 * 1024, /* bytes of all conditions and actions */
	AGENT_BASELINE_WORDS = 32 * 1024,
};

enum agent_status {
	AGENT_NOT_RUN,
	AGENT_RUNNING,
	AGENT_STOPPED, /* by the debugger, or at the end of a recording */
	AGENT_BUFFER_FULL,
	AGENT_PASS_COUNT, /* of `stopping_tracepoint` */
	AGENT_FAILED,	  /* with `error`, in `stopping_tracepoint` */
	AGENT_DISCONNECTED,
};

/* Part of `program`. */
struct agent_span {
	uint32_t offset, size;
};

struct agent_actions {
	struct agent_span expressions; /* each is its size in 2 bytes, low one first, then code */
	uint32_t registers;	       /* whether to collect them */
};

struct agent_tracepoint {
	uint64_t address;
	uint64_t pass_count; /* 0: no limit */
	uint64_t step_count; /* of while-stepping */
	uint64_t hits;	     /* whose condition held */
	uint64_t bytes;	     /* of its frames */
	uint32_t number;     /* GDB's; the locations of one tracepoint share it */
	uint32_t enabled;
	struct agent_span condition; /* empty: always */
	struct agent_actions at_hit, at_step;
	struct agent_span baseline; /* see agent/changes.h */
};

struct agent_variable {
	uint64_t value;
	uint32_t number;
	uint32_t is_clock; /* $trace_timestamp */
};

/* Frames lie in [first, next), or once `wrap` is set, in [first, wrap) and then [0, next). */
struct agent_ring {
	uint64_t size;
	uint64_t first, next, wrap;
	uint64_t frames;  /* held now */
	uint64_t created; /* ever */
	uint32_t circular;
	uint32_t reserved;
};

struct agent_experiment {
	uint32_t lock;
	uint32_t status;	      /* enum agent_status */
	uint32_t error;		      /* enum agent_error */
	uint32_t stopping_tracepoint; /* GDB's number */
	uint32_t tracepoint_count, variable_count, program_size;
	uint32_t generation; /* grows whenever the set of enabled addresses may have changed */
	uint32_t baseline_words;
	struct agent_ring ring;
	struct agent_tracepoint tracepoints[AGENT_TRACEPOINTS_MAX];
	struct agent_variable variables[AGENT_VARIABLES_MAX];
	uint8_t program[AGENT_PROGRAM_MAX];
	uint64_t baselines[AGENT_BASELINE_WORDS];
	_Alignas(8) uint8_t buffer[]; /* ring.size bytes, touched only as frames arrive */
};

static inline size_t agent_experiment_size(uint64_t buffer_size)
{
	return sizeof(struct agent_experiment) + buffer_size;
}

static inline bool agent_experiment_running(const struct agent_experiment *experiment)
{
	return __atomic_load_n(&experiment->status, __ATOMIC_ACQUIRE) == AGENT_RUNNING;
}

/* The tracepoints to hook are the enabled ones below this. */
static inline uint32_t agent_tracepoint_count(const struct agent_experiment *experiment)
{
	uint32_t count = __atomic_load_n(&experiment->tracepoint_count, __ATOMIC_ACQUIRE);
	return count < AGENT_TRACEPOINTS_MAX ? count : AGENT_TRACEPOINTS_MAX;
}

/* Leaves it empty and AGENT_NOT_RUN. No thread may be using it. */
void agent_experiment_init(struct agent_experiment *experiment, uint64_t buffer_size,
			   bool circular);
void agent_experiment_start(struct agent_experiment *experiment);

/* The rest may be called while it runs. Those that return bool fail at a limit. */

/* Copies bytes into `program`, for a tracepoint that is about to be added. */
bool agent_experiment_store(struct agent_experiment *experiment, const uint8_t *bytes, size_t size,
			    struct agent_span *span);
bool agent_experiment_add(struct agent_experiment *experiment,
			  const struct agent_tracepoint *tracepoint);
void agent_experiment_enable(struct agent_experiment *experiment, uint32_t index, bool enabled);
/* Adds the variable, or replaces the one with its number. */
bool agent_experiment_define(struct agent_experiment *experiment,
			     const struct agent_variable *variable);
/* Returns NULL if there is none. */
struct agent_variable *agent_experiment_variable(struct agent_experiment *experiment,
						 unsigned number);

/* Keeps an earlier reason. A hit that is under way still ends: agent_experiment_busy() tells. */
void agent_experiment_stop(struct agent_experiment *experiment, enum agent_status reason);
bool agent_experiment_busy(const struct agent_experiment *experiment);

#endif
