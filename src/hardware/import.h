/* Turning captures of trace hardware, and of perf, into a trail. */
#ifndef HARDWARE_IMPORT_H
#define HARDWARE_IMPORT_H

#include "hardware/capture.h"
#include "hardware/track.h"

enum import_format {
	IMPORT_DETECT,
	IMPORT_PERF,
	IMPORT_PT,
	IMPORT_BTS,
	IMPORT_CORESIGHT, /* a snapshot folder */
};

/* Lists end with NULL, and other members may be NULL or 0. */
struct import_options {
	enum import_format format;
	char *const *images; /* as the user wrote them: FILE@ADDRESS */
	const char *cpu;     /* FAMILY/MODEL/STEPPING */
	const char *pt_clock;
	char *const *pt_filters;
	char *const *wraps;	  /* for each capture, where a ring's next byte would have gone */
	const volatile int *stop; /* once it is set, end as if the pipes had */
	const char *symfs;
	const char *build_id_cache;
	const char *kcore;
	const char *kallsyms;
	unsigned jobs; /* 0 for every core */
	void (*warn)(const char *message);
	void (*progress)(uint64_t bytes); /* from any thread */
};

struct import_totals {
	uint64_t instructions;
	uint64_t samples;
	uint64_t lost_samples;
	uint64_t addresses; /* as in struct pt_totals */
	uint64_t gaps;
	uint64_t missing_code_gaps;
	uint64_t bytes;
};

/* What each format's importer is given. It calls import_begin(), writes, and adds to the totals. */
struct import {
	const struct import_options *options;
	struct capture *captures;
	size_t capture_count;
	int output; /* the trail's descriptor */
	const char *output_name;
	struct trail_writer *writer; /* set by import_begin() */
	struct import_totals totals;
};

/* Fills in `options->format` from the captures' contents, unless the user chose one. */
struct trail_error *import_detect(struct capture *captures, size_t count,
				  struct import_options *options);

/* That the files which the options name exist, and are not `output`, which may be NULL. */
struct trail_error *import_check_files(const struct import_options *options, const char *output);
void import_warn_of_idle_options(const struct import *import);

/* Runs the format's importer. Whatever was written before a failure is a complete trail, if
 * `totals.bytes` is not 0. */
struct trail_error *import_run(struct import *import);

struct trail_error *import_begin(struct import *import, const struct writer_header *header);
void import_add_totals(struct import *import, struct track_totals totals);

/* Maps all that the user gave with --image, whichever address space it is for. */
struct trail_error *import_load_images(const struct import *import, struct builder *builder,
				       struct space *space);

/* Finishes and destroys the writer, if there is one. Gives `err`, or else its own. */
struct trail_error *import_end(struct import *import, struct trail_error *err);

PRINTF_LIKE(2, 3) void import_warn(const struct import *import, const char *format, ...);

struct trail_error *import_perf(struct import *import);
struct trail_error *import_pt(struct import *import);  /* raw: a capture for each CPU */
struct trail_error *import_bts(struct import *import); /* likewise */
struct trail_error *import_coresight(struct import *import);

#endif
