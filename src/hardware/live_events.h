/* A program's open events, and the rings that they write to. Each CPU has one ring, which all the
 * events of all the threads share, with those that new threads and processes inherit. */
#ifndef HARDWARE_LIVE_EVENTS_H
#define HARDWARE_LIVE_EVENTS_H

#include "hardware/live_target.h"
#include "hardware/perf_ring.h"

/* What each event's records end with, and its samples start with. */
#define LIVE_SAMPLE_IDS \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

struct live_ids {
	uint32_t pid;
	uint32_t tid;
	uint64_t time;
	uint64_t cpu;
	uint64_t id;
};

struct live_ring {
	struct perf_ring ring;
	int cpu;   /* -1 for a thread's own */
	pid_t tid; /* -1 for a CPU's */
	int descriptor;
	struct live_ids latest; /* of its last record */
	bool has_stopped;	/* the kernel has stopped its trace at least once */
};

struct live_descriptor {
	int descriptor;
	uint32_t event;
	size_t ring;
	uint64_t id;
};

/* The first event has the AUX ring, if there is one. */
struct live_plan {
	struct perf_event events[LIVE_EVENTS_MAX];
	size_t event_count;
	size_t aux_bytes; /* for each ring, or fewer if the kernel allows only that; or 0 */
	size_t unit;
	bool overwrites;
	bool is_per_thread;    /* and nothing is inherited */
	char *filter;	       /* in the kernel's own syntax; or NULL */
	struct bytes_out cpus; /* int */
};

/* Zero it before use. */
struct live_events {
	const struct live_kernel *kernel;
	struct live_ring *rings;
	size_t ring_count;
	struct bytes_out descriptors;
};

/* It may change the plan, to what the kernel takes. Close them even after a failure. */
struct trail_error *live_events_open(struct live_events *events, const struct live_request *request,
				     struct live_plan *plan, const struct live_target *target);
void live_events_close(struct live_events *events);

#define LIVE_ALL SIZE_MAX

/* Enables or disables an event in a ring; either may be LIVE_ALL. */
void live_events_switch(const struct live_events *events, size_t event, size_t ring, bool on);

/* Describes the plan's events, with their ids. */
struct trail_error *live_events_describe(const struct live_events *events,
					 const struct live_plan *plan, struct perf_facts *facts);

/* How many records the kernel says that it has lost in all, or 0 if it is too old to say. */
uint64_t live_events_lost(const struct live_events *events, const struct live_plan *plan);

/* Says what to do about the errno of perf_event_open(2). */
NEVER_NULL struct trail_error *live_explain_refusal(const char *name, int number);

#endif
