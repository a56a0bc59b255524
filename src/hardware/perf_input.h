/* The records in one file or pipe of perf's, with those inside its compressed records. */
#ifndef HARDWARE_PERF_INPUT_H
#define HARDWARE_PERF_INPUT_H

#include <zstd.h>

#include "hardware/capture.h"
#include "hardware/perf_facts.h"

/* The most trace in one record of a pipe, which has to be held in memory. */
#define PERF_PIPED_TRACE_MAX (1u << 30)

/* The trace that follows an AUXTRACE record. */
struct perf_trace_data {
	const struct capture *file; /* where it lies, at `offset`; or NULL */
	uint64_t offset;
	uint8_t *bytes; /* otherwise; whoever holds this frees them */
	uint64_t size;
};

struct trail_error *perf_trace_data_read(const struct perf_trace_data *data, uint64_t offset,
					 void *to, size_t size);

/* Set the first three members and zero the rest. A pipe must stand at `offset`. */
struct perf_input {
	struct capture *capture;
	uint64_t offset; /* of the next record */
	uint64_t end;

	struct bytes_out buffer;
	size_t taken; /* of the buffer */
	bool has_ended;
	bool was_cut; /* it ended inside a record, or before `end` */

	ZSTD_DCtx *zstd;
	ZSTD_inBuffer packed; /* in the buffer */
	bool may_unpack_more;
	struct bytes_out unpacked;
	size_t unpacked_taken;
};

void perf_input_release(struct perf_input *input);

/* Gives a whole record, borrowed until the next call, or NULL at the end. Sets `*trace` only for
 * AUXTRACE. */
struct trail_error *perf_input_next(struct perf_input *input, const uint8_t **record,
				    struct perf_trace_data *trace);

/* Whether the next record would at least begin within so many milliseconds. */
bool perf_input_is_ready(const struct perf_input *input, int milliseconds);

#endif
