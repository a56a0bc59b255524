/* What perf_trace.c asks of the decoder for each kind of trace. */
#ifndef HARDWARE_PERF_DECODER_H
#define HARDWARE_PERF_DECODER_H

#include "hardware/perf_queue.h"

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
	/* Both may be NULL. The second is for AUX_OUTPUT_HW_ID. */
	void (*add_queue)(struct perf_decoder *decoder, struct perf_queue *queue);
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
	size_t unit;	 /* pieces are multiples of this many bytes */
	bool has_times;	 /* of its own, which say whose each part of it is */
	bool mixes_cpus; /* one queue may hold the trace of others, so it numbers the streams itself
			  */
};

/* `words` are those of AUXTRACE_INFO. */
struct trail_error *perf_pt_create(struct perf_world *world, struct bytes_in words,
				   struct perf_decoder **out);
struct trail_error *perf_bts_create(struct perf_world *world, struct bytes_in words,
				    struct perf_decoder **out);
struct trail_error *perf_coresight_create(struct perf_world *world, struct bytes_in words,
					  struct perf_decoder **out);

#endif
