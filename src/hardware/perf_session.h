/* Turns perf's records into a trail, be they from perf.data or from the kernel's rings.
 *
 * Records are put in order of time. With a hardware trace, they say who ran on each CPU and what it
 * had mapped, and the trail's streams are CPUs. With only samples, its streams are threads. */
#ifndef HARDWARE_PERF_SESSION_H
#define HARDWARE_PERF_SESSION_H

#include "hardware/import.h"
#include "hardware/perf_input.h"

struct perf_session;

struct perf_session_setup {
	const char *source; /* for the trail's header */
	const char *name;   /* for messages */
	const char *folder; /* that may have perf's kcore_dir; or NULL */
	bool is_live;	    /* decode as records come, and not at the end */
	bool has_rounds;    /* FINISHED_ROUND speaks for all the records */

	/* Only for what is recorded here and now. */
	bool is_local;
	const char *const *command;
	uint64_t started; /* nanoseconds since 1970 */
	uint32_t pid;	  /* of the program */
	enum trail_origin origin;
};

/* Borrows all three. The session adds to the facts what records say. */
struct trail_error *perf_session_create(struct import *import, struct perf_facts *facts,
					const struct perf_session_setup *setup,
					struct perf_session **out);

/* Accepts NULL. */
void perf_session_destroy(struct perf_session *session);

/* Takes `trace`, which is empty but for AUXTRACE. Raises `*time` to the record's. */
struct trail_error *perf_session_take(struct perf_session *session, const uint8_t *record,
				      struct perf_trace_data trace, uint64_t *time);

/* As FINISHED_ROUND: every ring has been read once more. */
struct trail_error *perf_session_end_round(struct perf_session *session);

/* How many milliseconds of silence mean that the source has nothing more for now. */
int perf_session_patience(const struct perf_session *session);

/* Writes out what has been decoded. After a pause, no earlier record is expected any more. */
struct trail_error *perf_session_flush(struct perf_session *session, bool has_paused);

/* Notes how the program ended, as waitpid() told. Call it just before finishing. */
void perf_session_note_exit(struct perf_session *session, int status);

/* Likewise, for a source that ends before it should. */
void perf_session_note_cut(struct perf_session *session);

/* Decodes and writes the rest, and sets the import's totals. The caller finishes the writer. */
struct trail_error *perf_session_finish(struct perf_session *session);

#endif
