#include "analysis/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEPTH_MAX 40u
#define COROUTINES 4u
#define STREAMS 3u
#define CALLEES 6u

/* No call returns to this slot. */
#define LANDING 58u

struct model_frame {
	unsigned actor;
	unsigned slot; /* where it goes on */
	bool tail;
	bool signal;
	bool inherited;
	struct invocation invocation;
};

struct model_stack {
	struct model_frame frames[DEPTH_MAX + 8];
	size_t depth;
};

struct model_thread {
	uint32_t stream;
	struct model_stack stacks[COROUTINES];
	unsigned current;
};

struct model {
	struct stage *stage;
	const struct selection_range *range;
	struct truth *truth;
	unsigned short random[3];
	uint64_t length;
	struct model_thread threads[STREAMS];
	size_t thread_count;
	struct model_thread *thread;
	uint64_t position;
};

const char *actor_name(unsigned actor)
{
	static const char *const names[NAMELESS] = {
		"main",
		"a",
		"b",
		"c",
		"d",
		"e",
		"f",
		"g",
		[HANDLER] = "handler",
		[RESTORER] = "restorer",
		[LONGJMP] = "__longjmp",
		[SWAPCONTEXT] = "swapcontext",
		[THUNK] = "__x86_indirect_thunk_rax",
	};
	return names[actor];
}

static unsigned pick(struct model *model, unsigned count)
{
	return (unsigned)nrand48(model->random) % count;
}

static struct model_stack *stack_of(struct model *model)
{
	return &model->thread->stacks[model->thread->current];
}

static struct model_frame *top(struct model *model)
{
	return &stack_of(model)->frames[stack_of(model)->depth - 1];
}

static bool is_counted(const struct model *model)
{
	const struct selection_range *range = model->range;
	return !range || (range->stream == model->thread->stream &&
			  model->position >= range->from && model->position < range->to);
}

static void push(struct model *model, struct model_frame frame)
{
	if (is_counted(model))
		frame.invocation = (struct invocation){
			.position = {model->thread->stream, model->position},
			.number = ++model->truth->counts[frame.actor].calls,
		};
	stack_of(model)->frames[stack_of(model)->depth++] = frame;
}

static void pop_to(struct model *model, size_t depth)
{
	for (; stack_of(model)->depth > depth; stack_of(model)->depth--) {
		struct invocation *own = &top(model)->invocation;
		struct model_counts *counts = &model->truth->counts[top(model)->actor];
		if (!own->number || own->instructions < counts->slowest.instructions)
			continue;
		counts->tied =
			counts->slowest.number && own->instructions == counts->slowest.instructions;
		counts->slowest = *own;
	}
}

static void add_probe(struct model *model)
{
	struct model_probe *probe = &model->truth->probes[model->truth->probe_count++];
	probe->at = (struct trail_position){model->thread->stream, model->position};
	FILE *out = fmemopen(probe->stack, sizeof(probe->stack), "w");
	for (struct model_frame *frame = stack_of(model)->frames; frame <= top(model); frame++)
		(void)fprintf(out, "%s%s%s%s%s", frame->inherited ? "^" : "",
			      frame->tail ? ">" : "", frame->signal ? "!" : "",
			      actor_name(frame->actor), frame < top(model) ? " " : "");
	assert_int_equal(fclose(out), 0);
}

static void count_instruction(struct model *model)
{
	if (pick(model, (unsigned)model->length / 6) == 0 &&
	    model->truth->probe_count < MODEL_PROBES_MAX)
		add_probe(model);
	if (is_counted(model)) {
		bool seen[NAMELESS] = {false};
		model->truth->counts[top(model)->actor].self++;
		for (struct model_frame *frame = stack_of(model)->frames; frame <= top(model);
		     frame++) {
			frame->invocation.instructions++;
			model->truth->counts[frame->actor].total += !seen[frame->actor];
			seen[frame->actor] = true;
		}
	}
	model->position++;
}

static void run(struct model *model, unsigned ending)
{
	unsigned count = 1 + pick(model, 4);
	act(model->stage, top(model)->actor, top(model)->slot, count, ending);
	top(model)->slot += count;
	while (count--)
		count_instruction(model);
}

static size_t chain_base(struct model *model)
{
	size_t index = stack_of(model)->depth - 1;
	while (stack_of(model)->frames[index].tail)
		index--;
	return index;
}

static void call(struct model *model, unsigned actor)
{
	run(model, CALL);
	push(model, (struct model_frame){.actor = actor});
}

static void call_through_stub(struct model *model, unsigned actor)
{
	call(model, THUNK);
	run(model, INDIRECT);
	pop_to(model, stack_of(model)->depth - 1);
	push(model, (struct model_frame){.actor = actor});
}

static void arrive_by_jump(struct model *model, unsigned actor)
{
	struct model_frame frame = {.actor = actor, .tail = true};
	for (size_t i = chain_base(model); i < stack_of(model)->depth; i++) {
		if (stack_of(model)->frames[i].actor == actor) {
			frame.tail = stack_of(model)->frames[i].tail;
			pop_to(model, i);
		}
	}
	push(model, frame);
}

static void tail_call(struct model *model, unsigned actor)
{
	static const unsigned endings[] = {JUMP, BRANCH, INDIRECT};
	if (actor == top(model)->actor)
		return;
	run(model, endings[pick(model, 3)]);
	arrive_by_jump(model, actor);
}

static void fall_through(struct model *model)
{
	unsigned actor = top(model)->actor;
	if (actor < A || actor >= A + CALLEES)
		return;
	run(model, JUMP);
	act(model->stage, actor, SLOTS - 1, 3, CALL);
	count_instruction(model);
	arrive_by_jump(model, actor + 1);
	count_instruction(model);
	count_instruction(model);
	top(model)->slot = 2;
	push(model, (struct model_frame){.actor = A});
}

static void return_(struct model *model)
{
	size_t base = chain_base(model);
	bool from_handler = stack_of(model)->frames[base].signal;
	if (base == 0)
		return;
	run(model, RETURN);
	pop_to(model, base);
	if (!from_handler)
		return;

	push(model, (struct model_frame){.actor = RESTORER, .signal = true});
	run(model, SYSCALL);
	act_event(model->stage, TRAIL_EVENT_SIGNAL_RETURN);
	pop_to(model, base);
}

/* Often this comes between a call or a return and its target. */
static void take_signal(struct model *model)
{
	act_signal(model->stage, stage_address(top(model)->actor, top(model)->slot),
		   stage_address(HANDLER, 0));
	push(model, (struct model_frame){.actor = HANDLER, .signal = true});
}

static void long_jump(struct model *model)
{
	struct model_stack *stack = stack_of(model);
	size_t target = pick(model, (unsigned)stack->depth);
	for (size_t i = 0; i < stack->depth; i++)
		if (i != target && stack->frames[i].actor == stack->frames[target].actor)
			return;
	call(model, LONGJMP);
	run(model, INDIRECT | LOADING_SP);
	pop_to(model, target + 1);
	top(model)->slot = LANDING;
}

static void swap_context(struct model *model)
{
	unsigned from = model->thread->current;
	unsigned to = (from + 1 + pick(model, COROUTINES - 1)) % COROUTINES;
	call(model, SWAPCONTEXT);
	run(model, SYSCALL);
	act_set_mask(model->stage, 0x7000 + to, 0x7000 + from);
	run(model, RETURN);
	model->thread->current = to;
	if (stack_of(model)->depth)
		pop_to(model, stack_of(model)->depth - 1);
	else
		push(model, (struct model_frame){.actor = A + pick(model, CALLEES)});
}

static void fork_(struct model *model)
{
	if (model->thread_count == STREAMS || pick(model, 16))
		return;
	run(model, SYSCALL);
	struct model_thread *child = &model->threads[model->thread_count++];
	uint32_t pid = 100 + (uint32_t)model->thread_count;
	*child = *model->thread;
	child->stream = builder_child(model->stage->builder, child->stream, pid, pid, "child");
	for (size_t i = 0; i < COROUTINES; i++) {
		for (size_t k = 0; k < child->stacks[i].depth; k++) {
			child->stacks[i].frames[k].inherited = true;
			child->stacks[i].frames[k].invocation.number = 0;
		}
	}
}

static void step(struct model *model)
{
	unsigned callee = A + pick(model, CALLEES);
	unsigned choice = pick(model, 100);
	if (top(model)->slot > 40 || choice < 20) {
		run(model, choice % 2 ? JUMP : INDIRECT);
		top(model)->slot = 1 + pick(model, 8);
	} else if (choice < 52 || stack_of(model)->depth >= DEPTH_MAX) {
		return_(model);
	} else if (choice < 74) {
		call(model, callee);
	} else if (choice < 79) {
		call_through_stub(model, callee);
	} else if (choice < 87) {
		tail_call(model, callee);
	} else if (choice < 89) {
		fall_through(model);
	} else if (choice < 92) {
		take_signal(model);
	} else if (choice < 95) {
		long_jump(model);
	} else if (choice < 98) {
		swap_context(model);
	} else {
		fork_(model);
	}
}

void model_run(struct stage *stage, unsigned seed, uint64_t length,
	       const struct selection_range *range, struct truth *out)
{
	struct model model = {stage,
			      range,
			      out,
			      {1, (unsigned short)seed, 2},
			      length,
			      .threads = {{.stream = stage->stream}},
			      .thread_count = 1};
	memset(out, 0, sizeof(*out));
	for (size_t i = 0; i < model.thread_count; i++) {
		model.thread = &model.threads[i];
		model.position = 1;
		stage->stream = model.thread->stream;
		if (i == 0)
			push(&model, (struct model_frame){.actor = MAIN});
		run(&model, RUN_ON);
		while (model.position <= length)
			step(&model);
		run(&model, SYSCALL);
		for (unsigned k = 0; k < COROUTINES; k++) {
			model.thread->current = k;
			pop_to(&model, 0);
		}
	}
}

void model_check_probes(struct stage *stage, const struct truth *truth)
{
	assert_true(truth->probe_count > 0);
	for (size_t i = truth->probe_count; i-- > 0;) {
		stage->stream = truth->probes[i].at.stream;
		assert_string_equal(stack_text(stage, truth->probes[i].at.index),
				    truth->probes[i].stack);
	}
}
