/* Makes up a random program's run. It knows the true stack at each instruction, and counts one
 * instruction at a time. */
#ifndef TESTS_ANALYSIS_MODEL_H
#define TESTS_ANALYSIS_MODEL_H

#include "analysis/stage.h"

#define MODEL_PROBES_MAX 24

struct model_counts {
	uint64_t calls;
	uint64_t self;
	uint64_t total;
	struct invocation slowest;
	bool tied; /* several were as slow */
};

struct model_probe {
	struct trail_position at;
	char stack[1024]; /* as stack_text() gives it */
};

struct truth {
	struct model_counts counts[NAMELESS];
	struct model_probe probes[MODEL_PROBES_MAX];
	size_t probe_count;
};

const char *actor_name(unsigned actor);

/* Counts only what lies in `range`, unless that is NULL. The run depends on the seed alone. Each
 * of its streams has at least `length` instructions. */
void model_run(struct stage *stage, unsigned seed, uint64_t length,
	       const struct selection_range *range, struct truth *out);

void model_check_probes(struct stage *stage, const struct truth *truth);

#endif
