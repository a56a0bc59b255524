/* Decodes Intel PT into a trail as it arrives, on several threads, in bounded memory.
 *
 * Each stream is the output of one CPU, or of one thread. Feed its bytes in order, cut anywhere.
 * Call all of these from one thread. After a failure, every later call fails too. Damage in the
 * trace is no failure: it becomes a gap.
 *
 * Sideband. A stream has a schedule of switches and events, which the decoder applies once the
 * trace's own clock has passed their times: where tracing resumes, at a PSB, and in kernel code.
 * So give a stretch of trace only after the switches, events and mappings up to its end. */
#ifndef HARDWARE_PT_H
#define HARDWARE_PT_H

#include "hardware/track.h"

struct pt_decoder;
struct pt_stream;

/* As in perf_event_mmap_page: time = zero + (tsc * mult >> shift), where `zero` wraps, and a result
 * below 0 counts as 0. Take the recording's start off `zero`. A `mult` of 0 keeps ticks. */
struct pt_timebase {
	uint64_t zero;
	uint32_t mult;
	uint32_t shift;
	/* Any TSC value from about the time of the trace, or 0. Packets lack the top byte. */
	uint64_t reference;
};

/* Zero means unknown. */
struct pt_processor {
	uint16_t family; /* these three select the errata */
	uint8_t model;
	uint8_t stepping;
	uint8_t mtc_period;	  /* IA32_RTIT_CTL.MTCFreq */
	uint8_t nominal_ratio;	  /* the maximum non-turbo ratio, which CYC packets need */
	uint32_t tsc_numerator;	  /* cpuid 0x15 ebx; MTC packets need both */
	uint32_t tsc_denominator; /* cpuid 0x15 eax */
};

#define PT_FILTERS_MAX 4

/* An address filter that was in force. Only the erratum SKL014 needs them. */
struct pt_filter {
	uint64_t first;
	uint64_t last;
};

/* What PIP and VMCS packets say of the address space. */
struct pt_paging {
	uint64_t cr3;  /* 0 if unknown */
	uint64_t vmcs; /* the latest that was loaded, or 0 */
	bool in_guest;
};

struct pt_options {
	struct pt_processor processor;
	struct pt_timebase timebase;
	struct pt_filter filters[PT_FILTERS_MAX];
	unsigned filter_count;
	unsigned threads; /* 0: one for each core that we may use. 1: only the caller's */
	size_t job_bytes; /* how much trace a thread takes at a time; 0 for the default */
	/* For traces with no sideband: who runs in an address space. Called on any thread. */
	struct trail_error *(*task_of)(void *context, struct pt_paging paging, struct task *out);
	void *context;
};

struct pt_totals {
	struct track_totals track;
	uint64_t bytes;
	uint64_t skipped_bytes; /* before the first PSB, and from damage to the next */
	uint64_t psbs;
	uint64_t overflows;
	uint64_t repeated_jobs; /* that ran from a wrong guess at the state before them */
	uint64_t addresses;	/* TIP, TIP.PGE and FUP packets that said where execution went on */
};

struct trail_error *pt_create(struct builder *builder, const struct pt_options *options,
			      struct pt_decoder **out);

/* Accepts NULL. */
void pt_destroy(struct pt_decoder *decoder);

/* `number` is the trail's for the stream. `task` runs until the first switch. Streams may be added
 * at any time, and live as long as the decoder. */
struct trail_error *pt_add_stream(struct pt_decoder *decoder, uint32_t number,
				  const struct task *task, struct pt_stream **out);

/* From `time` on, this task runs. Also for `exec` (a new space) and for a new name. Give a stream's
 * switches and events in order of time. */
struct trail_error *pt_switch(struct pt_stream *stream, uint64_t time, const struct task *task);

/* An event, such as EXEC, MAP or EXIT, of the task that runs at `event->time`. It is copied. */
struct trail_error *pt_event(struct pt_stream *stream, const struct trail_event *event);

/* Copies the bytes. It blocks while the threads are behind. */
struct trail_error *pt_feed(struct pt_stream *stream, const void *bytes, size_t size);

/* The next bytes don't follow from the last: a gap, and decoding resumes at a PSB. With a `why` of
 * NULL nothing was lost, so there is a gap only if tracing was on. */
struct trail_error *pt_break(struct pt_stream *stream, const char *why);

/* Starts on all that was fed, without waiting for it. A live source calls it every 20 ms or so. */
struct trail_error *pt_flush(struct pt_decoder *decoder);

/* Decodes and writes all that is left, with the rest of each schedule. Even on failure, it gives
 * the totals of what was written. */
struct trail_error *pt_finish(struct pt_decoder *decoder, struct pt_totals *out);

static inline void pt_cleanup(struct pt_decoder **decoder)
{
	pt_destroy(*decoder);
}

#define AUTO_PT __attribute__((cleanup(pt_cleanup)))

#endif
