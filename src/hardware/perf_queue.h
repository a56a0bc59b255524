/* One of the kernel's AUX rings, and how its schedule is matched with trace that has no times. */
#ifndef HARDWARE_PERF_QUEUE_H
#define HARDWARE_PERF_QUEUE_H

#include "hardware/coming_exec.h"
#include "hardware/perf_schedule.h"

#define PERF_OVERWRITTEN "the ring has overwritten it"
#define PERF_NO_TRACE "the capture has no trace of its CPU"

/* What the hardware wrote between starting and stopping once. */
struct perf_fragment {
	uint64_t time;	  /* of its end; UINT64_MAX if unknown */
	uint32_t tid;	  /* who ran then, or PERF_NONE */
	uint64_t flags;	  /* PERF_AUX_FLAG_* */
	bool lacks_start; /* it is the first snapshot of a ring that had wrapped */
	bool follows_lost_records;
};

/* A CPU's ring, or a thread's. */
struct perf_queue {
	struct coming_exec exec; /* in the fragment that was entered */
	struct perf_world *world;
	uint32_t cpu; /* PERF_NONE for a thread's */
	uint32_t tid; /* of the thread; for a CPU, the one that perf was told to trace, or PERF_NONE
		       */
	uint32_t stream; /* the trail's number, for a decoder that has one stream for each */
	void *state;	 /* the decoder's own */
	uint64_t flags;	 /* those of its fragments that name a format */
	bool has_switches;
	bool has_lost_turns; /* a CPU's snapshots lack part of what its ring has held */
	const char *loss;    /* why trace is missing from now until its next fragment; or NULL */
	struct perf_schedule schedule;

	struct track *track; /* for a decoder that writes one itself, and sets this */
	struct task playing; /* of the last turn that was written to it */
	struct perf_fragment entered;
};

/* Plays the schedule up to the fragment's end or its first exec, and gives the task that it starts
 * in. Each turn whose trace may be missing becomes a gap. */
struct task perf_queue_enter(struct perf_queue *queue, const struct perf_fragment *fragment);

/* Plays the execs that the decoder has not come to. */
void perf_queue_pass_execs(struct perf_queue *queue);

void perf_queue_leave(struct perf_queue *queue);

/* While trace is missing here, a fragment on another CPU must know if its thread has lost a turn.
 */
void perf_queue_catch_up(struct perf_queue *queue, const struct perf_fragment *elsewhere);

/* Writes the rest of the schedule, such as the program's exit. */
void perf_queue_finish(struct perf_queue *queue);

/* Whether a thread's turn by the fragment's end has not been played. */
bool perf_queue_has_turns(const struct perf_queue *queue, const struct perf_fragment *fragment);

/* Of those that have run on the CPU since the last fragment and up to this one, appends each one's
 * uint32_t tid once, and gives the last or PERF_NONE. */
uint32_t perf_queue_list_threads(const struct perf_queue *queue,
				 const struct perf_fragment *fragment, struct bytes_out *tids);

#endif
