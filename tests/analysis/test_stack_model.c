#include "analysis/model.h"

#include <stdlib.h>
#include <unistd.h>

#include "trail/chunks.h"
#include "trail/reader.h"

#define SEEDS 40u
#define LENGTH 6000u

static struct truth truth;

static struct stage *make_run(unsigned seed, const struct selection_range *range)
{
	static const uint32_t chunk_limits[] = {23, 400, 100000};
	struct stage *stage = stage_create();
	builder_chunk_limit(stage->builder, chunk_limits[seed % 3]);
	model_run(stage, seed, LENGTH, range, &truth);
	return stage;
}

static void check_slowest(const struct invocation *found, const struct model_counts *counts)
{
	assert_int_equal(found->instructions, counts->slowest.instructions);
	if (counts->tied)
		return;
	assert_int_equal(found->number, counts->slowest.number);
	assert_int_equal(found->position.stream, counts->slowest.position.stream);
	assert_int_equal(found->position.index, counts->slowest.position.index);
}

/* The stage has no source lines, so its lines go by function, and must agree with them. */
static void check_profiles(struct stage *stage, struct selection_range *range)
{
	struct profile functions = stage_profile(stage, (struct profile_request){0}, range);
	struct profile lines =
		stage_profile(stage, (struct profile_request){.grouping = PROFILE_BY_LINE}, range);
	struct profile modules = stage_profile(
		stage, (struct profile_request){.grouping = PROFILE_BY_MODULE}, range);
	uint64_t all = range ? range->to - range->from : trail_info(stage->trail)->instructions;
	assert_int_equal(functions.instructions, all);
	assert_int_equal(lines.instructions, all);
	assert_int_equal(row_named(&modules, "stage.so").self, all);
	assert_int_equal(row_named(&modules, "stage.so").total, all);

	for (unsigned actor = 0; actor < NAMELESS; actor++) {
		if (!actor_name(actor))
			continue;
		const struct model_counts *counts = &truth.counts[actor];
		struct profile_row row = row_named(&functions, actor_name(actor));
		assert_int_equal(row.calls, counts->calls);
		assert_int_equal(row.self, counts->self);
		assert_int_equal(row.total, counts->total);
		check_slowest(&row.slowest, counts);
		assert_int_equal(row_named(&lines, actor_name(actor)).self, counts->self);
		assert_int_equal(row_named(&lines, actor_name(actor)).total, counts->total);
	}
	profile_release(&functions);
	profile_release(&lines);
	profile_release(&modules);
}

static void whole_runs_match_the_model(void **state)
{
	(void)state;
	for (unsigned seed = 0; seed < SEEDS; seed++) {
		struct stage *stage = make_run(seed, NULL);
		check_profiles(stage, NULL);
		stage_open_indexed(stage);
		model_check_probes(stage, &truth);
		stage_destroy(stage);
	}
}

static void ranges_match_the_model(void **state)
{
	(void)state;
	for (unsigned seed = 0; seed < SEEDS; seed++) {
		uint64_t from = 1 + seed * 131 % (LENGTH / 2);
		struct selection_range range = {1 + seed % 2, from,
						from + seed * 977 % (LENGTH / 2)};
		struct stage *stage = make_run(seed, &range);
		stage_open_indexed(stage);
		if (trail_stream_find(stage->trail, range.stream))
			check_profiles(stage, &range);
		stage_destroy(stage);
	}
}

static void count_damage(void *count, struct trail_error *error)
{
	assert_int_equal(trail_error_code(error), TRAIL_ERROR_CORRUPT);
	trail_error_destroy(error);
	++*(size_t *)count;
}

static void a_damaged_chunk_is_a_gap(void **state)
{
	(void)state;
	struct stage *stage = make_run(1, NULL);
	stage_open(stage);
	size_t count;
	const struct flow_chunk *chunk = &trail_flow_chunks(stage->trail, 1, &count)[1];
	flip_byte(builder_path(stage->builder),
		  (off_t)chunk->stored->offset + CHUNK_HEADER_SIZE + 1);

	size_t damaged = 0;
	struct profile_request request = {.damage = count_damage, .context = &damaged};
	struct profile profile = stage_profile(stage, request, NULL);
	assert_int_equal(damaged, 1);
	assert_int_equal(profile.instructions,
			 trail_info(stage->trail)->instructions - chunk->instructions);
	profile_release(&profile);

	struct call_stack stack;
	assert_ok(stacks_at(stage->stacks, (struct trail_position){1, LENGTH}, &stack));
	assert_true(stack.damaged);
	call_stack_release(&stack);
	stage_destroy(stage);
}

/* Without its header or the index, nothing says what the chunk held. */
static void a_lost_chunk_is_a_gap(void **state)
{
	(void)state;
	struct stage *stage = make_run(1, NULL);
	stage_open(stage);
	size_t count;
	const struct flow_chunk *chunk = &trail_flow_chunks(stage->trail, 1, &count)[1];
	const struct trail_info *whole = trail_info(stage->trail);
	const char *path = builder_path(stage->builder);
	flip_byte(path, (off_t)chunk->stored->offset + 20);
	assert_int_equal(truncate(path, (off_t)whole->bytes - 1), 0);

	struct trail *reopened = NULL;
	assert_ok(trail_open(path, &reopened));
	stage->trail = reopened;
	stage_open(stage);
	struct profile profile = stage_profile(stage, (struct profile_request){0}, NULL);
	assert_int_equal(profile.instructions, whole->instructions - chunk->instructions);
	profile_release(&profile);
	stage_destroy(stage);
	trail_close(reopened);
}

/* Flow that no program could have must still be counted once, by both paths alike. */
static void nonsense_is_counted_exactly_once(void **state)
{
	(void)state;
	for (unsigned short seed = 0; seed < SEEDS; seed++) {
		unsigned short random[3] = {3, seed, 4};
		struct stage *stage = stage_create();
		builder_chunk_limit(stage->builder, 500);
		for (unsigned i = 0; i < LENGTH; i++) {
			unsigned bits = (unsigned)nrand48(random);
			unsigned actor = T - 2 + bits % (NAMELESS - T + 3);
			act(stage, actor, (bits >> 8) % 3, 1 + (bits >> 12) % 2,
			    (bits >> 14) % 8 | ((bits >> 17) % 4 ? 0 : LOADING_SP));
			unsigned event = (bits >> 20) % 64;
			if (event < 2)
				act_signal(stage, event ? stage_address(T, 1) : 8, bits % 8);
			else if (event == 2)
				act_event(stage, TRAIL_EVENT_SIGNAL_RETURN);
			else if (event < 8)
				act_set_mask(stage, bits % 3, bits % 4);
		}

		struct profile functions = stage_profile(stage, (struct profile_request){0}, NULL);
		struct profile lines = stage_profile(
			stage, (struct profile_request){.grouping = PROFILE_BY_LINE}, NULL);
		assert_int_equal(functions.instructions, stage_now(stage) - 1);
		for (const struct profile_row *row = functions.rows;
		     row < functions.rows + functions.count; row++) {
			assert_in_range(row->total, row->self, functions.instructions);
			if (!(row->function->flags & SYMBOL_UNBOUNDED))
				assert_int_equal(row->self, row_named(&lines, row->name).self);
		}
		profile_release(&functions);
		profile_release(&lines);
		stage_destroy(stage);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whole_runs_match_the_model),
		cmocka_unit_test(ranges_match_the_model),
		cmocka_unit_test(a_damaged_chunk_is_a_gap),
		cmocka_unit_test(a_lost_chunk_is_a_gap),
		cmocka_unit_test(nonsense_is_counted_exactly_once),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
