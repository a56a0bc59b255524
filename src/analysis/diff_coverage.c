/* What tells runs apart regardless of order: the code and the edges that they covered. */
#include <math.h>

#include "analysis/diff.h"
#include "base/array.h"
#include "base/cleanup.h"

static bool only_ran_in(const struct shared_code *code, int side, struct pair key)
{
	uint32_t number = shared_code_find(code, key);
	return number && !code->instructions[number].runs[!side];
}

bool diff_is_exclusive(const struct shared_code *code, int side, struct code_identities *identities,
		       const struct counted_instruction *instruction)
{
	return only_ran_in(
		code, side,
		code_key(code_identity_of(identities, instruction->module), instruction->offset));
}

struct trail_error *diff_find_exclusive(const struct diff_run *run, const struct shared_code *code,
					int side, const struct code_counts *counts,
					struct diff_exclusive **out, size_t *count)
{
	struct code_identities identities = {.trail = run->trail};
	AUTO_FREE struct diff_exclusive *found = NULL;
	size_t used = 0, capacity = 0;
	for (size_t i = 0; i < counts->instruction_count; i++) {
		const struct counted_instruction *ran = &counts->instructions[i];
		if (!diff_is_exclusive(code, side, &identities, ran))
			continue;
		const struct symbol_function *function =
			symbols_function(run->symbols, ran->module, ran->offset, NULL);
		if (!used || found[used - 1].function != function) {
			if (!ARRAY_RESERVE(found, capacity, used + 1))
				return error_no_memory();
			struct pair entry = code_key(code_identity_of(&identities, ran->module),
						     function->start);
			found[used++] = (struct diff_exclusive){
				function, i, .is_whole = only_ran_in(code, side, entry)};
		}
		found[used - 1].end = i + 1;
		found[used - 1].instructions++;
		found[used - 1].executions += ran->count;
	}
	*out = TAKE(found);
	*count = used;
	return NULL;
}

static double failing_share(const uint32_t runs[2])
{
	return (double)runs[SIDE_FAILING] / ((double)runs[SIDE_FAILING] + runs[SIDE_PASSING]);
}

static int compare_suspects(const void *left, const void *right)
{
	const struct diff_suspect *a = left, *b = right;
	if (fabs(a->score) != fabs(b->score))
		return COMPARE(fabs(b->score), fabs(a->score));
	if (a->score != b->score)
		return COMPARE(b->score, a->score);
	return a->increase != b->increase ? COMPARE(fabs(b->increase), fabs(a->increase))
					  : COMPARE(a->edge, b->edge);
}

/* An outcome that says no more than reaching the branch did is an effect of some earlier one. Its
 * edge is then 0. */
static struct diff_suspect best_outcome(const struct shared_code *code, uint32_t number)
{
	const struct shared_instruction *branch = &code->instructions[number];
	struct diff_suspect best = {0};
	if (branch->ending == TRAIL_ENDING_RETURN || !branch->first_edge ||
	    !code->edges[branch->first_edge].next)
		return best;
	double passing = code->runs[SIDE_PASSING], failing = code->runs[SIDE_FAILING];
	for (uint32_t edge = branch->first_edge; edge; edge = code->edges[edge].next) {
		const uint32_t *runs = code->edges[edge].runs;
		/* One division, so that equal fractions compare as equal. */
		double score = (runs[SIDE_FAILING] * passing - runs[SIDE_PASSING] * failing) /
			       (passing * failing);
		struct diff_suspect outcome = {number, edge, score,
					       failing_share(runs) - failing_share(branch->runs)};
		if (outcome.score * outcome.increase > 0 && compare_suspects(&outcome, &best) < 0)
			best = outcome;
	}
	return best;
}

struct trail_error *diff_rank(const struct shared_code *code, struct diff_suspect **out,
			      size_t *count)
{
	struct diff_suspect *suspects = calloc(code->edge_count / 2 + 1, sizeof(*suspects));
	if (!suspects)
		return error_no_memory();
	size_t used = 0;
	for (uint32_t number = 1; number <= code->instruction_count; number++)
		if ((suspects[used] = best_outcome(code, number)).edge)
			used++;
	qsort(suspects, used, sizeof(*suspects), compare_suspects);
	*out = suspects;
	*count = used;
	return NULL;
}
