/* What the tracker knows at one position, and the plain moves that change it. The rules that choose
 * among those moves are in stack_rules.c. */
#ifndef ANALYSIS_STACK_STATE_H
#define ANALYSIS_STACK_STATE_H

#include <sys/queue.h>

#include "analysis/stack_pieces.h"

/* Past either limit, the coroutine that has been suspended longest is forgotten. */
#define SUSPENDED_LANES_MAX 16384u
#define SUSPENDED_FRAMES_MAX (1u << 19)

/* These extend enum stack_flag. */
enum frame_flag {
	FRAME_PUBLIC = 0xff,
	FRAME_ROOT = 1 << 8,	    /* nothing is known of where it returns to */
	FRAME_LOCAL = 1 << 9,	    /* a call into the middle of the calling function */
	FRAME_SWITCH = 1 << 10,	    /* swapcontext or setcontext */
	FRAME_SETJMP = 1 << 11,	    /* it has called setjmp or getcontext */
	FRAME_SUCCESSOR = 1 << 12,  /* it took a stub's place */
	FRAME_MID_RETURN = 1 << 13, /* a handler that interrupted a return to a wild address */
	FRAME_BINDER = 1 << 14,	    /* it binds the stub under it, which keeps the callee's name */
	/* An exception may come between any instruction and the turn that follows it. Its handler's
	 * frame keeps what that turn needs: the enum piece_exit, whether the piece loads the stack
	 * pointer, and enough of the next address to tell whether the handler went back there. */
	FRAME_EXCEPTION = 1 << 15,
	FRAME_EXIT_SHIFT = 16,
	FRAME_EXIT_BITS = 7 << FRAME_EXIT_SHIFT,
	FRAME_LOADED_SP = 1 << 19,
	FRAME_PC_SHIFT = 20,
	FRAME_PC_BITS = 0x7ff << FRAME_PC_SHIFT,
	FRAME_INTERRUPTION = FRAME_EXCEPTION | FRAME_EXIT_BITS | FRAME_LOADED_SP | FRAME_PC_BITS,
	/* A frame with none of these is left by a return to the end of its site. */
	FRAME_UNUSUAL = STACK_TAIL_CALLED | STACK_SIGNAL | FRAME_ROOT | FRAME_SWITCH,
};

struct frame {
	struct site site; /* the call or jump that entered it */
	uint64_t entered;
	/* The observer's own. They start as zero, and snapshots don't keep them. */
	uint64_t clock;
	uint64_t ticket;
	uint32_t function;
	uint32_t region; /* the function of its pieces, which differs only in unbounded code */
	uint32_t flags;
	uint32_t hidden_calls; /* STACK_FILTERED: how many frames it stands for, less one */
};

/* A thread's stack, or a coroutine's. `frames[0]` is blank, so every real frame has a parent. */
struct lane {
	struct frame *frames;
	size_t depth;
	size_t capacity;
	uint64_t saved_in; /* identifies the ucontext_t that it was saved in, or 0 */
	uint64_t loading;  /* likewise, the one that it is switching to */
	bool truncated;
	TAILQ_ENTRY(lane) link;
};

TAILQ_HEAD(lane_list, lane);

/* `frame - 1` is its parent. Any function may be NULL. */
struct observer {
	void *context;
	void (*change)(void *context, enum stack_change change, struct frame *frame, size_t depth,
		       uint64_t position);
	/* A suspended frame will never be resumed. */
	void (*abandon)(void *context, struct frame *frame);
};

/* How far libgcc's unwinder has got. */
struct unwinding {
	uint64_t loop_entered; /* identifies the frame that loops over the others */
	uint64_t frames;
};

/* The part of the state that holds no pointers. */
struct tracker_notes {
	struct piece previous;
	struct stack_stray_return stray;
	struct unwinding unwinding;
	uint32_t space;
	uint32_t tid;
	uint32_t interruption; /* the flags for the frame of a handler that is about to start */
	uint64_t away_at;      /* where the thread last left for a kernel that is not recorded */
	uint32_t away;	       /* the same flags, for the exception that it left by */
	uint64_t resumed_at;   /* where it last got a CPU */
	uint64_t sigreturn_at; /* where a return from an exception last ended a signal's handler */
	bool gap_pending;      /* a filtered gap, which may yet turn out to be another thread's */
	bool was_filtered;     /* the stack was last discarded for a filtered gap */
	bool saw_start;	       /* of the thread or the program, with no gap since */
};

struct tracker {
	struct lane lane;
	struct tracker_notes notes;
	struct lane_list suspended; /* oldest first */
	size_t suspended_count;
	size_t suspended_frames; /* that they have room for */

	uint32_t stream;
	bool is_view; /* the stream is a thread on CPUs */
	bool damaged;
	bool expects_passages;
	bool out_of_memory;
	uint64_t truncations;
	struct observer observer;
	struct symbols *symbols;
	struct cutter *cutter;
};

/* The tracker must stay at its address. Release it even after a failure. */
struct trail_error *tracker_init(struct tracker *tracker, const struct trail *trail,
				 struct symbols *symbols);
void tracker_release(struct tracker *tracker);

/* Forgets everything, and tells the observer nothing. */
void tracker_start(struct tracker *tracker, uint32_t stream);

/* Says which address space the signals that follow belong to. */
void tracker_enter_space(struct tracker *tracker, uint32_t space);

static inline struct frame *tracker_top(const struct tracker *tracker)
{
	return &tracker->lane.frames[tracker->lane.depth];
}

/* Makes room for that depth in the current lane, or sets `out_of_memory`. */
bool tracker_reserve(struct tracker *tracker, size_t depth);

void tracker_push(struct tracker *tracker, const struct frame *frame);
void tracker_pop_to(struct tracker *tracker, size_t depth, enum stack_change how,
		    uint64_t position);

/* Sets the current lane aside, and leaves an empty one. */
void tracker_suspend(struct tracker *tracker, uint64_t position);

/* Sets the current lane aside in exchange for a suspended one, and frees `lane`. */
void tracker_resume(struct tracker *tracker, struct lane *lane, uint64_t position);

/* Sets aside only the frames from `depth` inwards, as a lane of their own. */
void tracker_split(struct tracker *tracker, size_t depth, uint64_t position);

void tracker_abandon(struct tracker *tracker, struct lane *lane);

/* Unwinds every frame, and abandons every suspended lane. */
void tracker_reset(struct tracker *tracker, uint64_t position);

/* An observer sees the live frames resume when it is attached, and when it is detached sees them
 * suspended and then every frame abandoned. */
void tracker_attach(struct tracker *tracker, const struct observer *observer, uint64_t position);
void tracker_detach(struct tracker *tracker, uint64_t position);

/* Turns the state into that of a child that was forked here. */
void tracker_fork(struct tracker *tracker, struct trail_position start);

#endif
