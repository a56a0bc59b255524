/* What normal runs of a program did: a set of edges and of call sequences. */
#ifndef ANALYSIS_NORMAL_MODEL_H
#define ANALYSIS_NORMAL_MODEL_H

#include "analysis/acts.h"
#include "analysis/pair_map.h"
#include "trail/bytes.h"

#define MODEL_SIZE_MAX (1u << 30)

enum feature_kind {
	FEATURE_EDGE,
	FEATURE_SEQUENCE,
	FEATURE_MODULE,
	FEATURE_KINDS
};

/* Zero it before use. */
struct normal_model {
	bool keeps_libraries;
	uint32_t runs;
	/* To the one run, from 1, that had the feature; or to MODEL_SEVERAL. The low two bits of a
	 * key's second word are its kind. */
	struct pair_map features;
};

#define MODEL_SEVERAL UINT32_MAX

bool model_is_one(const void *data, size_t size);

/* Release the model even after a failure. */
struct trail_error *model_decode(const char *name, const void *data, size_t size,
				 struct normal_model *out);
void model_encode(const struct normal_model *model, struct bytes_out *out);

/* Adds the features of one more run. */
struct trail_error *model_learn(struct normal_model *model, const struct pair_map *features);

/* The most features that any one of its runs would have had as new, had the others been the model;
 * 0 for a single run. */
struct trail_error *model_tolerance(const struct normal_model *model, uint64_t *out);

void model_release(struct normal_model *model);

#define AUTO_MODEL __attribute__((cleanup(model_release)))

/* The first time that a run does something. */
struct feature {
	enum feature_kind kind;
	struct pair key;
	struct trail_position position;
	struct stack_place from;
	struct stack_place to; /* of an edge */
	const char *callee;    /* the last of a sequence */
};

/* Return false to stop. */
typedef bool feature_fn(void *context, const struct feature *feature);

/* Finds the features of one run. */
struct feature_finder;

/* `found` may be NULL. */
struct trail_error *feature_finder_create(bool keeps_libraries, feature_fn *found, void *context,
					  struct feature_finder **out);

/* Accepts NULL. */
void feature_finder_destroy(struct feature_finder *finder);

/* Goes on from where its last walk ended. */
struct trail_error *feature_finder_walk(struct feature_finder *finder, struct acts *acts,
					const struct act_source *source);

/* The keys of all that it has found. */
const struct pair_map *feature_finder_keys(const struct feature_finder *finder);

#endif
