#include "analysis/stage.h"

#include <stdio.h>

#define assert_stack(position, expected) assert_string_equal(stack_text(stage, position), expected)

static int set_up(void **state)
{
	struct stage *stage = *state = stage_create();
	act(stage, MAIN, 0, 2, CALL); /* it returns to slot 2 */
	return 0;
}

static int tear_down(void **state)
{
	stage_destroy(*state);
	return 0;
}

/* Runs one instruction, and gives its position. */
static uint64_t mark(struct stage *stage, unsigned actor, unsigned slot, unsigned ending)
{
	act(stage, actor, slot, 1, ending);
	return stage_now(stage) - 1;
}

static void assert_counts(struct stage *stage, const char *name, uint64_t calls, uint64_t self,
			  uint64_t total)
{
	struct profile profile = stage_profile(stage, (struct profile_request){0}, NULL);
	struct profile_row row = row_named(&profile, name);
	profile_release(&profile);
	assert_int_equal(row.calls, calls);
	assert_int_equal(row.self, self);
	assert_int_equal(row.total, total);
}

static struct call_stack stack_at(struct stage *stage, uint64_t position)
{
	struct call_stack stack;
	stage_open(stage);
	assert_ok(
		stacks_at(stage->stacks, (struct trail_position){stage->stream, position}, &stack));
	return stack;
}

static void frames_know_their_call_sites(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 3, JUMP);
	act(stage, B, 0, 4, RETURN);

	struct call_stack stack = stack_at(stage, 8);
	assert_int_equal(stack.depth, 3);
	assert_int_equal(stack.place.address, stage_address(B, 2));
	assert_int_equal(stack.frames[0].call_site.address, stage_address(A, 2));
	assert_int_equal(stack.frames[0].call_site.offset, stack.frames[1].function->start + 8);
	assert_int_equal(stack.frames[0].return_address, stage_address(MAIN, 2));
	assert_int_equal(stack.frames[0].entered.index, 6);
	assert_int_equal(stack.frames[1].call_site.address, stage_address(MAIN, 1));
	assert_int_equal(stack.frames[2].return_address, 0);
	assert_int_equal(stack.stray.position.stream, 0);
	call_stack_release(&stack);
}

static void tail_calls_of_every_kind_return_together(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 2, BRANCH);
	act(stage, B, 0, 2, INDIRECT);
	uint64_t inside = mark(stage, C, 0, RETURN);
	uint64_t after = mark(stage, MAIN, 2, RUN_ON);
	assert_stack(inside, "main a >b >c");
	assert_stack(after, "main");
	assert_counts(stage, "a", 1, 2, 5);
}

static void cycles_and_long_chains_stay_small(void **state)
{
	struct stage *stage = *state;
	for (unsigned i = 0; i < 1000; i++)
		act(stage, A + i % 2, 0, 1, JUMP);
	uint64_t cycled = stage_now(stage) - 1;
	for (unsigned actor = C; actor <= T; actor++)
		act(stage, actor, 0, 1, JUMP);
	assert_stack(cycled, "main a >b");
	assert_stack(stage_now(stage), "main a >b >c >d >e >f >g >h >i >j >k >l >m >n >o >t");
	assert_counts(stage, "b", 500, 500, 518);
}

static void cold_parts_belong_to_their_function(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 2, BRANCH);
	uint64_t cold = mark(stage, A_COLD, 0, JUMP);
	act(stage, A, 9, 2, RETURN);
	assert_stack(cold, "main a");
	assert_counts(stage, "a", 1, 5, 5);
}

static void a_jump_into_the_middle_is_no_call(void **state)
{
	struct stage *stage = *state;
	act(stage, B, 0, 1, CALL);
	act(stage, A, 0, 1, INDIRECT);
	uint64_t inside = mark(stage, B, 9, JUMP);
	uint64_t back = mark(stage, A, 5, RETURN);
	assert_stack(inside, "main b a >?b");
	assert_stack(back, "main b a");
	assert_counts(stage, "b", 1, 2, 4);
}

static void a_block_may_run_into_the_next_function(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 1, JUMP);
	act(stage, A, SLOTS - 2, 5, RETURN);
	act(stage, MAIN, 2, 1, RUN_ON);
	assert_counts(stage, "a", 1, 3, 6);
	assert_counts(stage, "b", 1, 3, 3);
}

static void the_lazy_resolver_gives_way_to_the_callee(void **state)
{
	struct stage *stage = *state;
	act(stage, THUNK, 0, 2, JUMP);
	act(stage, RESOLVER, 0, 2, CALL);
	act(stage, B, 0, 7, RETURN);
	act(stage, RESOLVER, 2, 2, INDIRECT | LOADING_SP);
	uint64_t inside = mark(stage, A, 0, RETURN);
	act(stage, MAIN, 2, 1, RUN_ON);
	assert_stack(inside, "main a");
	assert_counts(stage, "a", 1, 1, 1);
}

static void retpolines_are_calls_and_returns(void **state)
{
	struct stage *stage = *state;
	act(stage, THUNK, 0, 1, CALL);
	act(stage, THUNK, 4, 2, RETURN);
	uint64_t called = mark(stage, A, 0, JUMP);
	act(stage, THUNK, 0, 1, CALL);
	act(stage, THUNK, 4, 2, RETURN);
	uint64_t returned = mark(stage, MAIN, 2, RUN_ON);
	assert_stack(called, "main a");
	assert_stack(returned, "main");
	assert_counts(stage, "__x86_indirect_thunk_rax", 2, 6, 6);
}

static void reading_the_program_counter_is_no_call(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 1, CALL);
	assert_stack(mark(stage, A, 1, RETURN), "main a");
}

static void longjmp_lands_in_the_frame_that_called_setjmp(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 1, CALL);
	act(stage, SETJMP, 0, 1, RETURN);
	act(stage, A, 1, 2, CALL);
	act(stage, A, 0, 3, CALL);
	act(stage, A, 0, 5, CALL);
	act(stage, LONGJMP, 0, 2, INDIRECT | LOADING_SP);
	assert_stack(mark(stage, A, 1, RUN_ON), "main a");
}

static void a_landing_among_equals_is_marked(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 1, CALL);
	act(stage, A, 0, 1, CALL);
	act(stage, B, 0, 2, RETURN | LOADING_SP);
	assert_stack(mark(stage, A_COLD, 3, RUN_ON), "main a ?a");
}

static void an_exception_lands_where_the_unwinder_stopped(void **state)
{
	struct stage *stage = *state;
	for (unsigned i = 0; i < 4; i++)
		act(stage, A, 0, 1, CALL);
	act(stage, RAISE, 0, 1, CALL);
	for (unsigned frame = 0; frame < 3; frame++) {
		act(stage, B, frame, 1, CALL);
		act(stage, C, 0, 1, CALL);
		act(stage, FIND_FDE, 0, 1, RETURN);
		act(stage, C, 1, 1, RETURN);
	}
	act(stage, B, 3, 1, RETURN);
	act(stage, RAISE, 1, 2, INDIRECT | LOADING_SP);
	assert_stack(mark(stage, A, 9, RUN_ON), "main a a");
}

static void a_handler_may_move_the_program_counter(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 1, CALL);
	act(stage, B, 0, 2, RUN_ON);
	act_signal(stage, stage_address(B, 2), stage_address(HANDLER, 0));
	uint64_t handling = mark(stage, HANDLER, 0, RETURN);
	uint64_t restoring = mark(stage, RESTORER, 0, SYSCALL);
	act_event(stage, TRAIL_EVENT_SIGNAL_RETURN);
	uint64_t resumed = mark(stage, A, 7, RUN_ON);
	assert_stack(handling, "main a b !handler");
	assert_stack(restoring, "main a b !restorer");
	assert_stack(resumed, "main a");
}

static void a_fault_at_an_entry_shows_the_callee(void **state)
{
	struct stage *stage = *state;
	act(stage, NAMELESS, 0, 1, RETURN);
	act(stage, MAIN, 2, 1, CALL);
	act_signal(stage, stage_address(HANDLER, 0), 0);
	assert_stack(stage_now(stage), "main handler");
}

static void a_wild_return_keeps_the_function_that_returned(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 1, CALL);
	uint64_t returned = mark(stage, B, 0, RETURN);
	act_signal(stage, 0x4141414141, 0);
	assert_stack(stage_now(stage), "main a b");

	struct call_stack stack = stack_at(stage, stage_now(stage));
	assert_int_equal(stack.place.address, stage_address(B, 0));
	assert_int_equal(stack.stray.position.index, returned);
	assert_int_equal(stack.stray.target, 0x4141414141);
	assert_int_equal(stack.stray.expected, stage_address(A, 1));
	call_stack_release(&stack);
}

static void a_hijacked_return_leads_to_the_true_stack(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 1, RETURN);
	act(stage, B, 0, 1, CALL);
	act(stage, C, 0, 1, RUN_ON);
	struct call_stack stack = stack_at(stage, stage_now(stage));
	assert_stack(stage_now(stage), "b c");
	assert_stack(stack.stray.position.index, "main a");
	call_stack_release(&stack);
}

static void hand_made_coroutines_are_kept(void **state)
{
	struct stage *stage = *state;
	act(stage, C, 0, 2, RETURN | LOADING_SP);
	act(stage, A, 0, 1, CALL);
	act(stage, B, 0, 1, CALL);
	act(stage, C, 0, 2, RETURN | LOADING_SP);
	uint64_t home = mark(stage, MAIN, 2, CALL);
	act(stage, C, 0, 2, RETURN | LOADING_SP);
	uint64_t away = mark(stage, B, 1, RUN_ON);
	assert_stack(home, "main");
	assert_stack(away, "a b");
	assert_counts(stage, "main", 1, 3, 7);
}

static void coroutines_that_switch_by_jumping_are_kept(void **state)
{
	struct stage *stage = *state;
	act(stage, C, 0, 2, INDIRECT | LOADING_SP);
	act(stage, A, 0, 1, CALL);
	act(stage, C, 0, 2, INDIRECT | LOADING_SP);
	uint64_t home = mark(stage, MAIN, 2, CALL);
	act(stage, C, 0, 2, INDIRECT | LOADING_SP);
	uint64_t away = mark(stage, A, 1, RUN_ON);
	assert_stack(home, "main");
	assert_stack(away, "a");
}

static void gaps_and_exec_discard_the_stack(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 1, CALL);
	act_event(stage, TRAIL_EVENT_GAP);
	uint64_t after_gap = mark(stage, B, 5, RETURN);
	uint64_t returned = mark(stage, A, 1, SYSCALL);
	builder_exec(stage->builder, stage->stream, builder_space(stage->builder, 0), "/bin/c");
	uint64_t after_exec = mark(stage, C, 0, RUN_ON);
	assert_stack(after_gap, "?b");
	assert_stack(returned, "?a");
	assert_stack(after_exec, "c");
}

static void nameless_code_is_told_apart_by_its_calls(void **state)
{
	struct stage *stage = *state;
	act(stage, NAMELESS, 8, 2, CALL);
	act(stage, NAMELESS, 32, 3, RETURN);
	act(stage, NAMELESS, 10, 2, RETURN);
	assert_counts(stage, "stage.so+0x3020", 1, 4, 7);
	assert_counts(stage, "stage.so+0x3080", 1, 3, 3);
}

static void a_stack_past_the_limit_loses_its_outer_half(void **state)
{
	struct stage *stage = *state;
	for (unsigned i = 0; i < STACK_DEPTH_MAX; i++)
		act(stage, A, 0, 1, CALL);

	struct call_stack stack = stack_at(stage, stage_now(stage) - 2);
	assert_int_equal(stack.depth, STACK_DEPTH_MAX);
	assert_false(stack.truncated);
	call_stack_release(&stack);

	stack = stack_at(stage, stage_now(stage));
	assert_int_equal(stack.depth, STACK_DEPTH_MAX / 2 + 1);
	assert_true(stack.truncated);
	call_stack_release(&stack);
	assert_counts(stage, "a", STACK_DEPTH_MAX, STACK_DEPTH_MAX, STACK_DEPTH_MAX);
}

static void log_change(void *log, enum stack_change change, const struct stack_frame *frame,
		       size_t depth, struct trail_position at)
{
	(void)fprintf(log, "%c%s/%zu@%d ", "+-xzr"[change], frame -> function -> name, depth,
		      (int)at.index);
}

static void log_initial(void *log, const struct stack_frame *frame, size_t depth)
{
	(void)fprintf(log, "=%s/%zu ", frame->function->name, depth);
}

static bool log_step(void *log, const struct trail_step *step, size_t depth)
{
	(void)fprintf(log, "%u/%zu ", step->count, depth);
	return true;
}

static void a_walk_starts_and_ends_inside_runs(void **state)
{
	struct stage *stage = *state;
	act(stage, A, 0, 4, CALL);
	act(stage, B, 0, 1, CALL);
	act(stage, LONGJMP, 0, 1, INDIRECT);
	act(stage, A, 9, 2, RETURN);
	act(stage, MAIN, 2, 5, RUN_ON);
	stage_open(stage);

	char text[200] = "";
	FILE *log = fmemopen(text, sizeof(text), "w");
	struct stack_visitor visitor = {log, log_initial, log_change, log_step, NULL};
	assert_ok(stacks_walk(stage->stacks, (struct trail_position){1, 4}, 13, &visitor));
	assert_int_equal(fclose(log), 0);
	assert_string_equal(text, "=main/1 =a/2 3/2 +b/3@7 1/3 +__longjmp/4@8 1/4 x__longjmp/4@9 "
				  "xb/3@9 2/2 -a/2@11 2/1 ");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(frames_know_their_call_sites),
		TEST(tail_calls_of_every_kind_return_together),
		TEST(cycles_and_long_chains_stay_small),
		TEST(cold_parts_belong_to_their_function),
		TEST(a_jump_into_the_middle_is_no_call),
		TEST(a_block_may_run_into_the_next_function),
		TEST(the_lazy_resolver_gives_way_to_the_callee),
		TEST(retpolines_are_calls_and_returns),
		TEST(reading_the_program_counter_is_no_call),
		TEST(longjmp_lands_in_the_frame_that_called_setjmp),
		TEST(a_landing_among_equals_is_marked),
		TEST(an_exception_lands_where_the_unwinder_stopped),
		TEST(a_handler_may_move_the_program_counter),
		TEST(a_fault_at_an_entry_shows_the_callee),
		TEST(a_wild_return_keeps_the_function_that_returned),
		TEST(a_hijacked_return_leads_to_the_true_stack),
		TEST(hand_made_coroutines_are_kept),
		TEST(coroutines_that_switch_by_jumping_are_kept),
		TEST(gaps_and_exec_discard_the_stack),
		TEST(nameless_code_is_told_apart_by_its_calls),
		TEST(a_stack_past_the_limit_loses_its_outer_half),
		TEST(a_walk_starts_and_ends_inside_runs),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
