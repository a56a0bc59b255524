/* Writes a perf.data with one event: Intel PT of user code, for each CPU, with context switches.
 * Where it can't seek back to fill in the header, it writes perf's format for pipes. */
#ifndef EXPORT_PERF_OUTPUT_H
#define EXPORT_PERF_OUTPUT_H

#include <backtrail/code.h>
#include <stdio.h>

#include "hardware/perf_format.h"
#include "trail/bytes.h"

#define PERF_OUTPUT_CPUS 2u

struct perf_output {
	FILE *file; /* its errors are left to the caller */
	bool is_pipe;
	uint64_t data_size;
	uint64_t trace_sizes[PERF_OUTPUT_CPUS];
};

struct perf_task {
	uint32_t pid;
	uint32_t tid;
};

/* Who made a record, where and when. */
struct perf_origin {
	struct perf_task task;
	uint32_t cpu;
	uint64_t time;
};

void perf_output_start(struct perf_output *output, FILE *file);
void perf_output_finish(struct perf_output *output);

/* From the origin's task to `next`. Zeros are the idle task. */
void perf_output_switch(struct perf_output *output, struct perf_origin origin,
			struct perf_task next);

void perf_output_fork(struct perf_output *output, struct perf_origin origin,
		      struct perf_task parent);
void perf_output_exit(struct perf_output *output, struct perf_origin origin);
void perf_output_name(struct perf_output *output, struct perf_origin origin, const char *name,
		      bool is_exec);

/* `module` is NULL for code from no file. */
void perf_output_map(struct perf_output *output, struct perf_origin origin, uint64_t address,
		     uint64_t size, uint64_t offset, const struct trail_module *module);

void perf_output_trace(struct perf_output *output, uint32_t cpu, uint64_t time,
		       const struct bytes_out *trace);

/* All later records have later times. */
void perf_output_round(struct perf_output *output);

#endif
