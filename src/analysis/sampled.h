/* A trail's samples: those of some threads, and a profile of them. */
#ifndef ANALYSIS_SAMPLED_H
#define ANALYSIS_SAMPLED_H

#include "analysis/pair_map.h"
#include "analysis/profile.h"
#include "trail/samples.h"

/* As trail_samples_visit(), but unless `threads` is NULL, only for those. */
struct trail_error *sampled_visit(const struct trail *trail, const struct selection *threads,
				  uint32_t event, uint64_t first,
				  const struct sample_visitor *visitor);

struct sampled_count {
	uint64_t samples;
	uint64_t weight;
};

struct sampled_row {
	const char *name; /* as in struct profile_row, as are the next three */
	uint32_t line;
	uint32_t module;
	const struct symbol_function *function;
	struct sampled_count self;
	struct sampled_count total; /* with the samples that have it among their callers */
	uint64_t calls;		    /* branch records that lead to the function's entry */

	/* Only by branch, where `self` counts records and `function` is the source's. */
	struct sample_place from;
	struct sample_place to;
	uint64_t mispredicted;

	uint64_t counted_in; /* the latest sample in `total`, so that recursion counts once */
	bool is_wanted;
};

/* Set the first three members and zero the rest. */
struct sampled_profile {
	struct symbols *symbols;
	enum profile_grouping grouping;
	const char *pattern; /* may be NULL */

	struct sampled_count all;
	uint64_t branches;
	bool has_callers;
	bool out_of_memory;
	struct sampled_row *rows;
	size_t count;
	size_t capacity;
	struct pair_map by_key;
};

/* A sample visitor's function, whose context is the profile. */
bool sampled_profile_add(void *profile, const struct sample *sample);

/* A sorted copy of the rows that match the pattern, which the caller frees. */
struct trail_error *sampled_profile_rows(const struct sampled_profile *profile,
					 enum profile_order order, struct sampled_row **out,
					 size_t *count);

void sampled_profile_release(struct sampled_profile *profile);

#endif
