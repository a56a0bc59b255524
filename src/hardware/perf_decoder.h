/* What perf_trace.c asks of the decoder for each kind of trace. */
#ifndef HARDWARE_PERF_DECODER_H
#define HARDWARE_PERF_DECODER_H

#include "hardware/perf_schedule.h"

/* One of the kernel's AUX rings: a CPU's, or a thread's. */
struct perf_queue {
	uint32_t cpu; /* PERF_NONE for a thread's */
	uint32_t tid; /* of the thread; for a CPU, the one that perf was told to trace, or PERF_NONE
		       */
	uint32_t stream; /* the trail's number, for a decoder that has one stream for each */
	void *state;	 /* the decoder's own */
	uint64_t flags;	 /* those of its fragments that name a format */
	bool has_switches;
	bool has_lost_turns; /* a CPU's snapshots lack part of what its ring has held */
	struct perf_schedule schedule;
};

/* What the hardware wrote between starting and stopping once. */
struct perf_fragment {
	uint64_t time;	  /* of its end; UINT64_MAX if unknown */
	uint32_t tid;	  /* who ran then, or PERF_NONE */
	uint64_t flags;	  /* PERF_AUX_FLAG_* */
	bool lacks_start; /* it is the first snapshot of a ring that had wrapped */
};

#define PERF_OVERWRITTEN "the ring has overwritten it"

struct perf_decoder {
	const struct perf_decoder_kind *kind;
	struct perf_world *world;
	uint32_t pmu_type;
	bool is_snapshot;
	bool has_switch_tracepoint;
};

struct perf_decoder_kind {
	/* As perf_trace_prepare(). `head` is the start of one ring's trace, and may be empty. */
	struct trail_error *(*prepare)(struct perf_decoder *decoder, struct bytes_in head,
				       uint64_t reference, struct writer_header *header);
	/* May be NULL. For AUX_OUTPUT_HW_ID. */
	void (*take_id)(struct perf_decoder *decoder, uint32_t cpu, uint64_t id);

	/* A fragment is begun, fed in pieces, and ended. `loss` says why what follows it is
	 * missing, or is NULL. */
	struct trail_error *(*begin)(struct perf_decoder *decoder, struct perf_queue *queue,
				     const struct perf_fragment *fragment);
	struct trail_error *(*feed)(struct perf_decoder *decoder, struct perf_queue *queue,
				    const uint8_t *bytes, size_t size);
	struct trail_error *(*end)(struct perf_decoder *decoder, struct perf_queue *queue,
				   const struct perf_fragment *fragment, const char *loss);

	struct trail_error *(*flush)(struct perf_decoder *decoder);
	/* Both are called for each queue, and then with NULL. The first sets the totals. */
	struct trail_error *(*finish)(struct perf_decoder *decoder, struct perf_queue *queue);
	void (*destroy)(struct perf_decoder *decoder, struct perf_queue *queue);
	size_t unit; /* pieces are multiples of this many bytes */
};

/* `words` are those of AUXTRACE_INFO. */
struct trail_error *perf_pt_create(struct perf_world *world, struct bytes_in words,
				   struct perf_decoder **out);
struct trail_error *perf_bts_create(struct perf_world *world, struct bytes_in words,
				    struct perf_decoder **out);
struct trail_error *perf_coresight_create(struct perf_world *world, struct bytes_in words,
					  struct perf_decoder **out);

/* For a decoder that writes a track itself. Plays the queue's schedule up to the fragment's end,
 * and gives the task that the fragment starts in. With no track, it does only the second. What
 * the ring has overwritten becomes gaps. */
struct task perf_queue_enter(const struct perf_world *world, struct perf_queue *queue,
			     const struct perf_fragment *fragment, struct track *track);

void perf_queue_leave(const struct perf_queue *queue, const struct perf_fragment *fragment,
		      struct track *track);

/* Writes the rest of the schedule that has events, such as the program's exit. */
void perf_queue_finish(const struct perf_world *world, struct perf_queue *queue,
		       struct track *track);

#endif
