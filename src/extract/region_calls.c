/* Regions that are invocations of a function. */
#include "extract/region_finders.h"

struct call_walk {
	struct region_finder *finder;
	struct trail_error *failure;
	uint64_t nesting;
	struct region open; /* its `span.first` is 0 while there is none */
	struct trail_position entered;
};

static void see_initial(void *context, const struct stack_frame *frame, size_t depth)
{
	struct call_walk *walk = context;
	(void)depth;
	walk->nesting += frame->function == walk->finder->function;
}

static void enter(struct call_walk *walk, struct trail_position at)
{
	uint64_t number = ++walk->finder->begun;
	if (walk->open.span.first || !region_rule_takes(walk->finder->rule, number, walk->nesting))
		return;
	walk->open = (struct region){{at.stream, at.index, 0}, .invocation = number};
	walk->entered = at;
}

/* While a coroutine is switched out, whatever runs is part of its region. */
static void see_change(void *context, enum stack_change change, const struct stack_frame *frame,
		       size_t depth, struct trail_position at)
{
	struct call_walk *walk = context;
	(void)depth;
	if (frame->function != walk->finder->function || walk->failure)
		return;
	bool arrives = change == STACK_ENTER || change == STACK_RESUME;
	walk->nesting = arrives ? walk->nesting + 1 : walk->nesting - (walk->nesting > 0);
	if (change == STACK_ENTER && !(frame->flags & STACK_INFERRED))
		enter(walk, at);
	if ((change != STACK_LEAVE && change != STACK_UNWIND) || !walk->open.span.first ||
	    frame->entered.index != walk->entered.index)
		return;
	walk->open.span.end = at.index;
	if (region_length(walk->open.span))
		walk->failure = regions_add(walk->finder->found, walk->open);
	walk->open.span.first = 0;
}

static bool see_step(void *context, const struct trail_step *step, size_t depth)
{
	const struct call_walk *walk = context;
	(void)step;
	(void)depth;
	return !walk->failure && !region_finder_has_enough(walk->finder);
}

struct trail_error *regions_find_calls(struct region_finder *finder, struct region_span range)
{
	struct call_walk walk = {.finder = finder};
	struct stack_visitor visitor = {&walk, see_initial, see_change, see_step, NULL};
	struct trail_error *err =
		stacks_walk(finder->stacks, (struct trail_position){range.stream, range.first},
			    range.end, &visitor);
	finder->unfinished += walk.open.span.first != 0;
	if (err)
		trail_error_destroy(walk.failure);
	return err ? err : walk.failure;
}
