/* Sampling or tracing a running program through perf_event_open(2). */
#ifndef HARDWARE_LIVE_H
#define HARDWARE_LIVE_H

#include <poll.h>
#include <signal.h>

#include "hardware/import.h"
#include "hardware/perf_facts.h"

/* As record's exit statuses. */
enum live_status {
	LIVE_STATUS_FAILED = 125,
	LIVE_STATUS_CANNOT_RUN = 126,
	LIVE_STATUS_NOT_FOUND = 127,
};

#define LIVE_EVENTS_MAX 8u
#define LIVE_SNAPSHOT_TIMES_MAX 16u

/* What is asked of the kernel. The first three are as the system calls, and set errno. */
struct live_kernel {
	int (*open)(struct perf_event_attr *attr, pid_t tid, int cpu);
	int (*control)(int descriptor, unsigned long request, unsigned long argument);
	int (*wait)(struct pollfd *waits, nfds_t count, int milliseconds);
	const char *sysfs;
};

extern const struct live_kernel live_real_kernel;

enum live_source {
	LIVE_SAMPLES,
	LIVE_PT,
	LIVE_BTS,
	LIVE_CORESIGHT,
};

/* When a ring is written out. */
struct live_snapshots {
	bool on_crash;
	bool on_exit;
	sigset_t signals; /* to the recorder */
	uint64_t times[LIVE_SNAPSHOT_TIMES_MAX];
	size_t time_count;
	unsigned limit; /* besides one at the end */
};

struct live_request {
	const struct live_kernel *kernel;
	enum live_source source;
	char *const *command; /* ends with NULL; unused with `pid` */
	pid_t pid;
	uint64_t timeout;	   /* nanoseconds, or 0 */
	bool timeout_ends_program; /* if it was launched; or else it is left running */
	bool output_to_stderr;

	/* Only for samples. `live_choose_events` fills them in. */
	struct perf_event events[LIVE_EVENTS_MAX];
	size_t event_count;

	/* Only for a trace. */
	char *const *filters;  /* [FUNCTION@]FILE or START/SIZE@FILE; ends with NULL, or is NULL */
	uint64_t buffer_bytes; /* for each CPU; 0 for the default */
	uint64_t ring_bytes;   /* in all; 0 to keep everything */
	struct live_snapshots snapshots;

	void *context;
	/* Both are called once for each trail. The second takes `err`, and gives the run's error.
	 */
	struct trail_error *(*begin_trail)(void *context, int *descriptor, const char **name);
	struct trail_error *(*end_trail)(void *context, const struct import_totals *totals,
					 struct trail_error *err);
	void (*warn)(const char *message);
};

struct live_outcome {
	int status; /* to exit with: the program's if it was launched and ended, or else 0 */
	bool crashed;
	struct import_totals totals; /* of the last trail */
	unsigned snapshots;
};

/* `out` is filled in on failure too. It changes the process's signal mask for good. */
struct trail_error *live_run(const struct live_request *request, struct live_outcome *out);

/* Whether this user could record with that trace hardware. It traces nothing. */
struct trail_error *live_probe(const struct live_kernel *kernel, enum live_source source);

/* Finds out what this machine can count. With no names, that is cycles if it can, or else the CPU
 * clock. A `period` of 0 is each event's default. */
struct trail_error *live_choose_events(struct live_request *request, char *const *names,
				       uint64_t period, bool with_kernel);

bool live_event_is_clock(const struct perf_event *event);

#endif
