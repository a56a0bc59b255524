/* Profiles and coverage: the formats in which any number of trails add up. */
#ifndef EXPORT_SUM_H
#define EXPORT_SUM_H

#include "analysis/code_counts.h"
#include "export/export.h"
#include "export/ledger.h"
#include "export/stack_tree.h"
#include "trail/samples.h"

enum sum_source {
	SUM_OF_NOTHING,
	SUM_OF_FLOW,
	SUM_OF_BRANCH_RECORDS,
	SUM_OF_SAMPLES,
};

/* Zero it before use. Its memory follows the distinct code, not the length or number of trails. */
struct sum {
	enum sum_source source;
	bool has_named_module; /* in any trail */
	struct ledger things;  /* what counts refer to by number; it has the texts of both */
	struct ledger counts;  /* sorted by the time that they are written */
	struct stack_tree stacks;
};

struct sum_format {
	struct trail_error *(*add)(struct sum *sum, const struct export_job *job);
	struct trail_error *(*write)(struct sum *sum, FILE *out);
	uint64_t (*size)(struct sum *sum); /* NULL if it is never enormous */
	const char *lack;		   /* why there may be no counts, if that is an error */
};

extern const struct sum_format sum_folded, sum_callgrind, sum_lcov, sum_drcov, sum_autofdo,
	sum_autofdo_gcc, sum_bolt;

struct trail_error *sum_add(struct sum *sum, const struct sum_format *format,
			    struct export_job *job);

/* Comes between the last trail and writing, with that trail's job. */
struct trail_error *sum_close(struct sum *sum, const struct sum_format *format,
			      const struct export_job *job);

void sum_release(struct sum *sum);

/* The rest is for the formats. */

bool export_is_sampled(const struct export_job *job);

/* Those of the trail's first event. */
struct trail_error *export_visit_samples(const struct export_job *job,
					 bool (*visit)(void *context, const struct sample *sample),
					 void *context);

/* The function of the sample's frame, from 0 for the outermost up to `caller_count`. */
const struct symbol_function *export_sampled_frame(const struct export_job *job,
						   const struct sample *sample, size_t frame);

/* Refuses to mix kinds. */
struct trail_error *sum_note_source(struct sum *sum, const struct export_job *job,
				    enum sum_source source);

/* From flow, or else from branch records, or else from samples. */
struct trail_error *sum_count_code(struct sum *sum, const struct export_job *job,
				   struct code_counts *out);

/* Comes before counting: samples miss code that ran. */
void sum_warn_of_sampled_coverage(const struct sum *sum, const struct export_job *job);

#define SUM_LACKS_LINES \
	"no code that ran has source lines; build with -g, or name a system library with --module"

/* Whether it is a file, and one that the job names. If the job names none, it wants all but the
 * system's libraries, or with `with_system`, those too. */
bool export_wants_module(const struct export_job *job, const struct trail_module *file,
			 bool with_system);

/* The counted instructions of one module. */
struct counted_module {
	const struct code_counts *counts;
	const struct trail_module *file;
	uint64_t identity; /* the same for the same build, in any trail */
	size_t first;
	size_t end;
};

/* Start with {.counts = counts}. It goes on to the next that the job wants. */
bool counted_module_next(struct counted_module *module, const struct export_job *job,
			 bool with_system);

/* The place of its first instruction at or after the offset, or `end`. */
size_t counted_module_from(const struct counted_module *module, uint64_t offset);

/* NULL if it never ran. */
const struct counted_instruction *counted_module_at(const struct counted_module *module,
						    uint64_t offset);

/* The highest count from one offset up to another. */
uint64_t counted_module_peak(const struct counted_module *module, uint64_t start, uint64_t end);

/* The times that the function which starts there was entered, less its own jumps to its start. */
uint64_t counted_module_entries(const struct counted_module *module, struct symbols *symbols,
				uint64_t start);

/* What its bytes say that it does. */
enum trail_ending counted_ending(const struct counted_instruction *instruction);

#endif
