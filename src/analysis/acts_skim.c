#include "analysis/acts_skim.h"

#include <stdlib.h>

#include "analysis/stack_turns.h"

#define TRAITS_THAT_STOP (PIECE_LOADS_SP | PIECE_UNWINDER | PIECE_SWITCH)

/* What is known of one of the chunk's runs. It fills a cache line. */
struct skimmed_run {
	struct piece piece;
	uint64_t stamp;
	uint32_t origin;
	bool is_plain;
	bool call_matters; /* to it */
	bool return_matters;
	uint8_t call_kinds; /* none for a stub that is not told of */
};

bool skimmer_suits(const struct act_visitor *visitor)
{
	return visitor->could_matter && !(visitor->kinds >> ACT_JUMP & 1);
}

static bool could_matter(const struct act_visitor *visitor, enum act_kind kind, uint32_t function)
{
	return (visitor->kinds >> kind & 1) &&
	       visitor->could_matter(visitor->context, kind, function);
}

static __attribute__((noinline)) void describe(const struct skimmer *skimmer,
					       const struct flow_ahead *ahead, uint32_t index)
{
	struct skimmed_run *out = &skimmer->runs[index];
	const struct piece *piece = &out->piece;
	struct flow_run run = ahead->flow->runs[index];
	*out = (struct skimmed_run){.stamp = skimmer->stamp};
	/* The walk will meet the same error. */
	trail_error_destroy(cutter_cut(skimmer->tracker->cutter, run, 0, &out->piece));
	out->is_plain = piece->count == run.count && !(piece->traits & TRAITS_THAT_STOP) &&
			!flow_passage(ahead->flow, index);
	if (!out->is_plain)
		return;
	if (skimmer->origins)
		out->origin = code_origin_of(skimmer->origins,
					     &(struct trail_step){.address = piece->address,
								  .block = ahead->blocks[index],
								  .space = ahead->chunk->space,
								  .block_number = run.block});
	if ((piece->traits & PIECE_ENTRY) &&
	    (skimmer->tells_stubs || !(piece->traits & PIECE_STUB))) {
		out->call_kinds = 1 << ACT_CALL;
		out->call_matters = could_matter(skimmer->visitor, ACT_CALL, piece->function);
	}
	out->return_matters = could_matter(skimmer->visitor, ACT_RETURN, piece->function);
}

static bool get_ready(struct skimmer *skimmer, const struct flow_chunk *chunk)
{
	size_t passed = skimmer->origins ? skimmer->origins->passed : 0;
	if (skimmer->chunk != chunk)
		tracker_enter_space(skimmer->tracker, chunk->space); /* lets go of old code */
	skimmer->stamp += skimmer->chunk != chunk || skimmer->changes_passed != passed;
	skimmer->chunk = chunk;
	skimmer->changes_passed = passed;
	if (!skimmer->runs)
		skimmer->runs = calloc(FLOW_RUNS_MAX, sizeof(*skimmer->runs));
	return skimmer->runs;
}

bool skimmer_pass(struct skimmer *skimmer, struct flow_ahead *ahead, struct skim *skim)
{
	struct tracker *tracker = skimmer->tracker;
	const struct piece *from = &tracker->notes.previous;
	if ((from->traits & TRAITS_THAT_STOP) || !tracker->lane.depth ||
	    !get_ready(skimmer, ahead->chunk))
		return false;
	struct frame *top = tracker_top(tracker);
	const struct frame *full = tracker->lane.frames + tracker->lane.capacity - 1;
	const uint16_t *steps = ahead->flow->steps;
	const uint32_t end = ahead->flow->step_count, origin = skim->origin;
	const uint64_t limit = ahead->limit, stamp = skimmer->stamp;
	uint64_t position = ahead->position;
	uint32_t step = ahead->step;
	for (; step < end; step++) {
		const struct skimmed_run *run = &skimmer->runs[steps[step]];
		const struct piece *to = &run->piece;
		if (run->stamp != stamp)
			describe(skimmer, ahead, steps[step]);
		if (!run->is_plain || run->origin != origin || position + to->count > limit)
			break;
		if (from->exit < EXIT_CALL && from->function == to->function) {
			skim->fragment = from->exit == EXIT_DIRECT ? skim->fragment : position;
		} else if (from->exit == EXIT_CALL && is_plain_call(to) && top < full &&
			   !run->call_matters) {
			*++top = plain_call_frame(from, to, position);
			skim->kinds |= run->call_kinds;
			skim->fragment = position;
		} else if (is_plain_return(top, from, to) && !run->return_matters) {
			top--;
			skim->kinds |= 1 << ACT_RETURN;
			skim->fragment = position;
		} else {
			break;
		}
		position += to->count;
		from = to;
	}
	if (step == ahead->step)
		return false;
	tracker->lane.depth = (size_t)(top - tracker->lane.frames);
	tracker->notes.previous = *from;
	skim->block = ahead->blocks[steps[step - 1]];
	ahead->step = step;
	ahead->position = position;
	return true;
}

void skimmer_release(struct skimmer *skimmer)
{
	free(skimmer->runs);
}
