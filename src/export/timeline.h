/* Calls and events in time, for the formats of trace viewers. */
#ifndef EXPORT_TIMELINE_H
#define EXPORT_TIMELINE_H

#include "export/export.h"

struct timeline_thread {
	uint32_t id; /* from 1 */
	uint32_t pid;
	uint32_t tid;
	const char *name;
	const char *process_name; /* NULL to leave it as it is */
};

enum timeline_phase {
	TIMELINE_BEGIN,
	TIMELINE_END,
	TIMELINE_INSTANT,
};

/* A thread's items nest, and their times strictly rise. */
struct timeline_item {
	enum timeline_phase phase;
	const struct timeline_thread *thread;
	uint64_t time; /* in nanoseconds */
	const char *name;
	uint32_t function;		/* one more than its id, or 0 if this is no call */
	struct trail_position position; /* stream 0 if it has none */
	const char *detail;		/* may be NULL */
};

struct timeline_writer {
	void *context;
	void (*thread)(void *context, const struct timeline_thread *thread);
	void (*item)(void *context, const struct timeline_item *item);
};

struct trail_error *timeline_write(struct export_job *job, const struct timeline_writer *writer);

/* Counts what would be written, with no times. An item takes `bytes` and, if `with_names`, its
 * name. If the result can't reach EXPORT_ENORMOUS, it is 0, and nothing is read. */
struct trail_error *timeline_measure(const struct export_job *job, uint64_t bytes, bool with_names,
				     uint64_t *out);

/* Perfetto's protobuf, and the JSON of Chrome's trace events. */
struct trail_error *export_perfetto(struct export_job *job);
struct trail_error *export_perfetto_size(const struct export_job *job, uint64_t *out);
struct trail_error *export_chrome(struct export_job *job);
struct trail_error *export_chrome_size(const struct export_job *job, uint64_t *out);

/* For timeline_write(). */
struct trail_error *timeline_write_samples(const struct export_job *job,
					   const struct timeline_writer *writer);

#endif
