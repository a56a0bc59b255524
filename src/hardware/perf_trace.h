/* The hardware trace among perf's records: which bytes belong to which CPU or thread, where some
 * were lost, and who was running. A decoder (perf_decoder.h) does the rest. */
#ifndef HARDWARE_PERF_TRACE_H
#define HARDWARE_PERF_TRACE_H

#include "hardware/perf_tasks.h"

struct perf_trace;

/* `info` is the body of AUXTRACE_INFO. Gives NULL for a kind of trace that is not supported. */
struct trail_error *perf_trace_create(struct perf_world *world, struct bytes_in info,
				      struct perf_trace **out);

/* Accepts NULL. */
void perf_trace_destroy(struct perf_trace *trace);

/* Whether the event is the trace's own, or only there to tell of switches. */
bool perf_trace_is_its(const struct perf_trace *trace, const struct perf_event *event);

/* Takes `data`. It may come before the trail begins. */
struct trail_error *perf_trace_add_data(struct perf_trace *trace,
					const struct perf_auxtrace_record *record,
					struct perf_trace_data data);
bool perf_trace_has_data(const struct perf_trace *trace);

/* Before the trail begins: it may change the header, and the world's clock. */
struct trail_error *perf_trace_prepare(struct perf_trace *trace, struct writer_header *header);

/* Both take records in order of time. The second is for those that perf_tasks_take() has had. */
struct trail_error *perf_trace_take(struct perf_trace *trace, const struct perf_record *record);
struct trail_error *perf_trace_note_change(struct perf_trace *trace,
					   const struct perf_record *record,
					   struct perf_thread *thread);

/* Gives it to the last of the program's threads to end. */
struct trail_error *perf_trace_add_exit(struct perf_trace *trace, struct trail_event event);

/* Ends each stream with a gap, once all records have been taken. */
struct trail_error *perf_trace_add_cut(struct perf_trace *trace);

enum perf_moment {
	PERF_MOMENT_ROUND,
	PERF_MOMENT_PAUSE,
	PERF_MOMENT_END, /* it then also finishes the streams, and sets the totals */
};

/* Decodes the trace whose records have all been taken. */
struct trail_error *perf_trace_decode(struct perf_trace *trace, enum perf_moment moment);
struct trail_error *perf_trace_flush(struct perf_trace *trace);

#endif
