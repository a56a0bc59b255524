/* From a trail to a folder of benchmarks. */
#ifndef EXTRACT_EXTRACTION_H
#define EXTRACT_EXTRACTION_H

#include "extract/benchmark_run.h"
#include "extract/capturer.h"
#include "extract/pick.h"

#define BENCHMARKS_MAX 10000
#define BENCHMARK_NAME_BYTES 128

enum benchmark_format {
	BENCHMARK_ELF,
	BENCHMARK_MPT, /* beside the ELF file, whose run gives the access trace */
};

extern const char *const benchmark_formats[]; /* their names, and then NULL */

struct extraction_request {
	struct region_source source;
	struct region_rule rule;
	struct picking picking;
	size_t clusters; /* the most; 0 for none */
	bool clusters_exactly;
	bool finds_phases; /* then the rule's window may have no length yet */
	double coverage;   /* the lightest clusters are left out, once the others have this share */
	const char *folder;  /* NULL only to list the regions */
	const char *store;   /* the database to keep everything in; or NULL */
	const char *sysroot; /* for a rerun under QEMU; or NULL */
	enum benchmark_format format;
	bool checks;
	capturer_progress *progress;
	void (*refused)(
		struct trail_error *error); /* takes why a region was passed over, or a warning */
};

struct benchmark {
	struct region region;
	char name[BENCHMARK_NAME_BYTES]; /* of its file; empty if they were only listed */
	size_t pages;
	size_t written_pages;
	struct benchmark_timing timing; /* zeros unless it was checked */
};

enum extraction_stage {
	STAGE_FINDING,
	STAGE_COUNTING_PAGES,
	STAGE_CLUSTERING,
	STAGE_CAPTURING,
	STAGE_WRITING,
	STAGE_CHECKING,
	STAGE_COUNT,
};

struct extraction {
	struct benchmark *benchmarks; /* in the order of the run */
	size_t count;
	size_t capacity;
	size_t found; /* regions, before picking */
	bool found_all;
	bool is_emulated; /* so the timings are mostly of QEMU's translating, and predict nothing */
	size_t missing;	  /* that were wanted, and refused */
	/* After clustering; otherwise 0. */
	size_t cluster_count;
	uint64_t instructions; /* that the weights are shares of */
	double overlap;
	uint64_t nanoseconds[STAGE_COUNT];
};

/* Release `out`, which starts zeroed, even after a failure: it has what was written by then. */
struct trail_error *extraction_run(const struct extraction_request *request,
				   struct extraction *out);

struct database;

/* The same for captures from a store: one, or else a rule's, or else all. Of the request, only what
 * says how to write them is used. */
struct trail_error *extraction_restore(struct database *store, uint64_t rule_id,
				       uint64_t invocation_id,
				       const struct extraction_request *request,
				       struct extraction *out);

void extraction_release(struct extraction *extraction);

#endif
