/* Writing a trail in other tools' formats. */
#ifndef EXPORT_EXPORT_H
#define EXPORT_EXPORT_H

#include <backtrail/trail.h>
#include <stdio.h>

#include "analysis/selection.h"
#include "base/error.h"
#include "symbols/symbols.h"

struct export_job {
	const struct trail *trail;
	struct symbols *symbols;
	const struct selection *selection;
	const struct selection *threads; /* the same instructions by thread */
	const char *path;		 /* of the output; NULL for standard output */
	FILE *out; /* the export stops once it is in error, and leaves that to the caller */

	void *context;
	void (*damage)(void *context, struct trail_error *error); /* takes the error */
	void (*progress)(uint64_t instructions);
	PRINTF_LIKE(1, 2) void (*warn)(const char *format, ...);

	bool narrowed;	      /* the user chose streams or a range */
	char *const *modules; /* shell patterns, ending with NULL; none for the format's default */
	uint64_t shortest_call; /* in instructions, of those in a timeline */

	uint64_t instructions; /* exported so far */
	uint64_t frames;
};

/* In bytes. The user is told before a larger export starts. */
#define EXPORT_ENORMOUS UINT64_C(1000000000)

/* The instructions between the selection's edges. */
uint64_t export_selected_length(const struct export_job *job);

/* Each instruction's address as a little-endian 64-bit word, stream after stream. */
struct trail_error *export_addresses(struct export_job *job);

/* The tracepoint frames, for GDB's `target tfile`. The check refuses a trail that has none. */
struct trail_error *export_tfile(struct export_job *job);
struct trail_error *export_tfile_check(const struct trail *trail);

/* A perf.data with Intel PT for each of two CPUs, and the sideband to decode it with. */
struct trail_error *export_pt(struct export_job *job);

/* It writes to `path`. */
struct trail_error *export_sqlite(struct export_job *job);

#endif
