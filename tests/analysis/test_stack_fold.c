/* Folding repeats some of the tracker's rules, and must never change a result. */
#include "analysis/stage.h"

#include <stdio.h>
#include <stdlib.h>

#include "analysis/stack_pass.h"
#include "base/cleanup.h"
#include "trail/passage.h"

#define SEEDS 60u
#define MOVES 5000u
#define DEPTH_MAX 30u
#define PROBES 8u

struct place {
	unsigned actor;
	unsigned slot;
};

/* Half are the return from a plain call. */
static uint32_t random_passage(unsigned bits)
{
	if (bits % 2)
		return passage_pack((struct passage){.ending = TRAIL_ENDING_RETURN});
	return passage_pack((struct passage){(bits >> 1) % 3, (bits >> 4) % 3, (bits >> 8) % 8,
					     (bits >> 12) % 8 == 0});
}

/* Calls and returns mostly pair up, and jumps go anywhere. */
static struct stage *make_run(unsigned short seed)
{
	static const unsigned odd_actors[] = {A_COLD, SETJMP, LONGJMP, FIND_FDE, NAMELESS};
	static const unsigned jumps[] = {JUMP, BRANCH, INDIRECT};
	unsigned short random[3] = {9, seed, 1};
	struct stage *stage = stage_create();
	stage_add_twin(stage);
	builder_chunk_limit(stage->builder, seed % 2 ? 100 : MOVES);
	struct place callers[DEPTH_MAX];
	struct place here = {MAIN, 0};
	size_t depth = 0;
	for (unsigned i = 0; i < MOVES; i++) {
		unsigned bits = (unsigned)nrand48(random);
		unsigned choice = (unsigned)nrand48(random) % 100;
		unsigned count = 1 + bits % 3;
		struct place next = {(bits >> 2) % 8 ? A + (bits >> 5) % (2 + seed % 19) : THUNK,
				     0};
		unsigned ending = jumps[(bits >> 12) % 3];
		if ((bits >> 16) % 64 == 0)
			next.actor = odd_actors[(bits >> 22) % 5];

		if (choice < 10 || here.slot > 20) {
			next.slot = (bits >> 26) % 4;
		} else if (choice < 12) {
			ending |= LOADING_SP;
		} else if (choice < 14 && depth) {
			next = callers[--depth];
		} else if (choice < 14u + seed % 50u) {
			/* a tail call */
		} else if (choice % 2 && depth) {
			ending = RETURN;
			next = (bits >> 26) ? callers[--depth] : next;
		} else if (depth < DEPTH_MAX) {
			ending = CALL;
			callers[depth++] = (struct place){here.actor, here.slot + count};
		}
		act(stage, here.actor, here.slot, count, ending);
		here = next;

		if (seed % 3 == 0 && nrand48(random) % 4 == 0) {
			bits = (unsigned)nrand48(random);
			builder_passage(stage->builder, stage->stream, random_passage(bits));
			if (bits % 2 && depth)
				here = callers[--depth];
		}
	}
	return stage;
}

static void open_as(struct stage *stage, bool folding)
{
	stage_open(stage);
	stage->stacks->never_fold = !folding;
}

static void print_row(FILE *out, const struct profile_row *row)
{
	struct distribution_summary spread = {0};
	if (row->distribution)
		spread = distribution_summary(row->distribution);
	(void)fprintf(out, "%s/%u %lu %lu %lu slowest %lu %lu %lu %d spread %lu %lu %f\n",
		      row->name, row->module, row->calls, row->self, row->total,
		      row->slowest.position.index, row->slowest.number, row->slowest.instructions,
		      row->slowest.finished, spread.count, spread.minimum, spread.mean);
}

static void print_stack(FILE *out, struct stage *stage, uint64_t position)
{
	struct call_stack stack = {0};
	assert_ok(stacks_at(stage->stacks, (struct trail_position){1, position}, &stack));
	for (const struct stack_frame *frame = stack.frames; frame < stack.frames + stack.depth;
	     frame++)
		(void)fprintf(out, "%s %x %lx %lx %lu\n", frame->function->name, frame->flags,
			      frame->call_site.address, frame->return_address,
			      frame->entered.index);
	call_stack_release(&stack);
}

static char *all_results(struct stage *stage, bool folding)
{
	static const struct profile_request requests[] = {
		{.grouping = PROFILE_BY_FUNCTION},
		{.grouping = PROFILE_BY_FUNCTION, .pattern = "[ab]"},
		{.grouping = PROFILE_BY_MODULE},
	};
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);
	assert_non_null(out);
	open_as(stage, folding);
	uint64_t end = trail_stream_at(stage->trail, 0)->end;
	for (size_t i = 0; i < 6; i++) {
		struct selection_range middle = {1, end / 3, end / 2};
		struct profile profile =
			stage_profile(stage, requests[i / 2], i % 2 ? &middle : NULL);
		profile_sort(&profile, PROFILE_SORT_NAME);
		for (size_t k = 0; k < profile.count; k++)
			print_row(out, &profile.rows[k]);
		profile_release(&profile);
	}
	for (uint64_t i = 1; i <= PROBES; i++)
		print_stack(out, stage, end * i / PROBES);
	assert_int_equal(fclose(out), 0);
	return text;
}

static void check_and_destroy(struct stage *stage)
{
	AUTO_FREE char *folded = all_results(stage, true);
	AUTO_FREE char *plain = all_results(stage, false);
	assert_string_equal(folded, plain);
	stage_destroy(stage);
}

static void random_runs_give_the_same_results(void **state)
{
	(void)state;
	for (unsigned short seed = 0; seed < SEEDS; seed++)
		check_and_destroy(make_run(seed));
}

static void so_does_recursion_deeper_than_a_fold(void **state)
{
	(void)state;
	struct stage *stage = stage_create();
	for (unsigned i = 0; i < 3 * FOLD_DEPTH_MAX; i++) {
		act(stage, A, 0, 1, i % 7 ? CALL : JUMP);
		act(stage, B, 0, 1, CALL);
	}
	act(stage, A, 0, 1, RETURN);
	for (unsigned i = 3 * FOLD_DEPTH_MAX; i-- > 1;) {
		act(stage, B, 1, 1, RETURN);
		if (i % 7)
			act(stage, A, 1, 1, RETURN);
	}
	check_and_destroy(stage);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_runs_give_the_same_results),
		cmocka_unit_test(so_does_recursion_deeper_than_a_fold),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
