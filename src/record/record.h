/* Recording a native program. */
#ifndef RECORD_RECORD_H
#define RECORD_RECORD_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
	RECORD_STATUS_FAILED = 125,
	RECORD_STATUS_CANNOT_RUN = 126,
	RECORD_STATUS_NOT_FOUND = 127,
};

#define RECORD_RING_BYTES_MIN ((uint64_t)64 << 10)
#define RECORD_SNAPSHOTS_DEFAULT 10u

/* How far the work goes. All but the first are for measuring, and write no trail. */
enum record_level {
	RECORD_LEVEL_WRITE,
	RECORD_LEVEL_COMPRESS,
	RECORD_LEVEL_LOG,
	RECORD_LEVEL_TRANSLATE,
};

struct record_options {
	char *const *command; /* ends with NULL */
	const char *output;   /* NULL for a new file named after the program; "-" for stdout */
	uint64_t cache_bytes; /* 0 for the default */
	enum record_level level;
	uint64_t ring_bytes;	 /* 0 to write all to one file */
	unsigned snapshot_limit; /* 0 for the default */
	int pid;		 /* to attach to, in place of `command` */
	uint64_t timeout;	 /* nanoseconds until it detaches, or 0 */
	bool logs_state;
	int copy;	     /* as in struct writer_header */
	uint64_t chaos_seed; /* 0 for an ordinary schedule */
	bool times_all;
	bool measures_costs;
	/* Each list ends with NULL, or is NULL. The first three hold what when.h parses. */
	char *const *start;
	char *const *stop;
	char *const *snapshot_on;
	char *const *timed_functions;
	char *const *processes;
	char *const *threads;
	char *const *modules;
	/* For what the user should hear before the end. Any thread may call it. */
	void (*notify)(const char *message);
};

/* Nanoseconds, summed over threads, and only with `measures_costs`. */
struct record_costs {
	uint64_t elapsed; /* once, not summed */
	uint64_t starting;
	uint64_t translating;
	uint64_t executing;
	uint64_t calling;
	uint64_t waiting;     /* for the recorder */
	uint64_t compressing; /* the recorder's CPU time, but for writing */
	uint64_t blocks;
	uint64_t calls;
};

/* With a ring, `path`, `instructions`, `bytes` and `gaps` are of the last snapshot. */
struct record_outcome {
	int status; /* to exit with */
	char *path; /* the trail's, for the caller to free; NULL if there is no file */
	uint64_t instructions;
	uint64_t bytes;
	uint64_t gaps;
	unsigned snapshots;	    /* that were written */
	uint64_t written_bytes;	    /* in all files */
	uint64_t write_nanoseconds; /* spent inside write(2) */
	struct record_costs costs;
	bool crashed; /* the first process died of a signal */
};

/* Returns when the program and all its recorded descendants have ended. Unlike other results,
 * `out` is filled in on failure too. It changes the process's signal mask for good. */
struct trail_error *record_run(const struct record_options *options, struct record_outcome *out);

/* Fails, saying why, if this machine can't record. */
struct trail_error *record_probe(void);

#endif
