/* How a process came to die of a signal. */
#ifndef ANALYSIS_CRASH_H
#define ANALYSIS_CRASH_H

#include "analysis/history.h"

/* The instruction that sent the program somewhere it should not have gone. */
struct crash_cause {
	struct trail_position position; /* stream 0 if the crash followed none */
	enum trail_ending transfer;	/* a return, a jump or a call */
	bool target_known;
	uint64_t target;
	uint64_t expected; /* where a return should have gone; 0 if unknown */
	struct call_stack stack;
};

struct crash {
	const struct trail_stream *stream;
	int signal;
	const struct trail_event *event; /* NULL if the signal gave no notice, as with SIGKILL */
	struct trail_position position;
	struct call_stack stack;
	struct crash_cause cause;

	/* The instruction that the signal stopped at. `size` is 0 if the trail lacks it. */
	uint8_t bytes[16];
	uint8_t size;
	uint8_t isa;
};

/* The range whose stream took the first selected process's fatal signal. Failing that, the first
 * that another process crashed in: a SIGPIPE or a SIGTERM there is routine. NULL if none. */
const struct selection_range *crash_find(const struct trail *trail,
					 const struct selection *selection);

/* The signal that ended the stream's process, or 0. */
int crash_signal(const struct trail_stream *stream);

/* Whether an instruction raised the signal. */
bool crash_is_fault(const struct trail_event *signal);

/* Release the crash even after a failure, when its stacks may be empty. */
struct trail_error *crash_analyse(const struct history_sources *sources, uint32_t stream,
				  struct crash *out);
void crash_release(struct crash *crash);

/* "return", "call" or "jump". */
const char *crash_transfer_name(enum trail_ending transfer);

#define CRASH_INLINED_MAX 32

/* One frame of a stack, with the functions inlined into it. */
struct crash_frame {
	struct stack_place place;
	struct symbol_frame levels[CRASH_INLINED_MAX]; /* innermost first */
	size_t level_count;
};

/* Where frame `index` stands. */
struct stack_place crash_frame_place(const struct call_stack *stack, size_t index);

/* The `period` frames that end at some frame are followed by `repeats` more such groups. */
struct crash_recursion {
	size_t period;
	size_t repeats;
};

/* Finds the short cycle that covers the most frames after `index`. */
struct crash_recursion crash_find_recursion(const struct call_stack *stack, size_t index);

/* Zero `*frame` before the first call. It saves the work when a frame is like the last. */
void crash_frame_resolve(struct symbols *symbols, const struct call_stack *stack, size_t index,
			 struct crash_frame *frame);

#endif
