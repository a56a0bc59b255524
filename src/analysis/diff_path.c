#include "analysis/diff_path.h"

#include "analysis/stack_pass.h"
#include "base/cleanup.h"

/* Each batch starts from a snapshot of the stack, so it should outlast the way from one. */
#define BATCH (1u << 19)

static bool is_kept(struct diff_path *path, const struct symbol_function *function)
{
	return !code_is_ignored(path->keeps_libraries,
				code_identity_of(&path->identities, function->module), function);
}

static void take_initial(void *context, const struct stack_frame *frame, size_t depth)
{
	(void)depth;
	struct diff_path *path = context;
	path->depth += is_kept(path, frame->function);
}

static void take_change(void *context, enum stack_change change, const struct stack_frame *frame,
			size_t depth, struct trail_position at)
{
	(void)depth, (void)at;
	struct diff_path *path = context;
	if (!is_kept(path, frame->function))
		return;
	if (change == STACK_ENTER || change == STACK_RESUME)
		path->depth++;
	else if (path->depth && --path->depth < path->floor)
		path->floor = path->depth;
}

static bool take_step(void *context, const struct trail_step *step, size_t depth)
{
	(void)depth;
	struct diff_path *path = context;
	if (step->kind == TRAIL_STEP_GAP && step->event->gap.reason != TRAIL_GAP_FILTERED)
		path->is_in_gap = true;
	if (step->kind != TRAIL_STEP_RUN)
		return true;
	const struct piece *piece = &path->run->stacks->tracker.notes.previous;
	struct module_identity module = code_identity_of(&path->identities, step->block->module);
	if (!path->keeps_libraries &&
	    (module.is_system ||
	     ((piece->traits & PIECE_STUB) &&
	      !is_kept(path, symbols_function_by_id(path->run->symbols, piece->function)))))
		return true;

	path->stretches[path->count++] = (struct stretch){
		code_key(module, piece_place(piece).offset),
		step->position.index,
		path->depth,
		path->floor,
		(uint16_t)(piece->last.end - piece->address),
		piece->count,
		path->is_in_gap,
	};
	path->floor = path->depth;
	path->is_in_gap = false;
	path->left.from = step->position.index + step->count;
	return path->count < BATCH;
}

static void take_damage(void *context, struct trail_error *error)
{
	const struct diff_run *run = ((struct diff_path *)context)->run;
	run->damage(run->context, error);
}

struct stretch *diff_path_read(struct diff_path *path)
{
	path->count = path->next = 0;
	if (path->error || path->left.from >= path->left.to)
		return NULL;
	path->depth = 0;
	struct stack_visitor visitor = {path, take_initial, take_change, take_step, take_damage};
	path->error = stacks_walk(path->run->stacks,
				  (struct trail_position){path->left.stream, path->left.from},
				  path->left.to, &visitor);
	if (path->count < BATCH)
		path->left.from = path->left.to;
	return path->count ? path->stretches : NULL;
}

struct trail_error *diff_path_open(struct diff_path *path, const struct diff_run *run,
				   struct selection_range range, bool keeps_libraries)
{
	*path = (struct diff_path){run,
				   keeps_libraries,
				   range,
				   {.trail = run->trail},
				   .stretches = malloc(BATCH * sizeof(struct stretch))};
	return path->stretches ? NULL : error_no_memory();
}

struct trail_error *diff_path_close(struct diff_path *path)
{
	free(path->stretches);
	return TAKE(path->error);
}
