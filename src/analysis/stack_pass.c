#include "analysis/stack_pass.h"

#include "analysis/stack_pipeline.h"
#include "analysis/stack_plan.h"
#include "analysis/stack_turns.h"
#include "base/cleanup.h"
#include "trail/threads.h"

struct pass {
	struct stacks *stacks;
	struct tracker *tracker;
	const struct pass_client *client;
	struct pipeline *pipeline;
	const struct scan_job *next_job;
	const struct stop *next_stop;
	bool watched; /* within the client's range */
};

static const struct piece *first_part(const struct scan *scan, const struct piece *run)
{
	return run->traits & PIECE_SPLIT ? &scan->pieces[run->first_part] : run;
}

/* Gives the piece that the turn to the run is from: `from`, unless a passage lies between. */
static const struct piece *approach(struct tracker *tracker, const struct scan *scan,
				    const struct piece *from, const struct piece *run,
				    uint64_t position)
{
	if (!(run->traits & PIECE_AFTER_PASSAGE))
		return from;
	tracker->notes.previous = tracker_cross(
		tracker, from, flow_passage(&scan->flow, (size_t)(run - scan->pieces)), position);
	return &tracker->notes.previous;
}

void tracker_turn_runs(struct tracker *tracker, const struct scan *scan, const struct piece *from,
		       const struct piece *to, uint64_t position)
{
	uint64_t end = position + to->count;
	from = approach(tracker, scan, from, to, position);
	for (to = first_part(scan, to); position < end; position += to->count, from = to++)
		tracker_turn(tracker, from, to, position);
}

static void take_piece(struct pass *pass, const struct piece *piece, uint64_t position)
{
	tracker_follow(pass->tracker, piece, position);
	if (pass->watched && pass->client->piece)
		pass->client->piece(pass->client->observer.context, piece);
}

static void take_every_piece(struct pass *pass, const struct scan *scan,
			     const struct action *action)
{
	const struct pass_client *client = pass->client;
	const struct piece *from = &pass->tracker->notes.previous;
	uint64_t position = action->position;
	for (uint32_t step = action->range.steps.first; step < action->range.steps.end; step++) {
		const struct piece *run = &scan->pieces[scan->flow.steps[step]];
		uint64_t end = position + run->count;
		from = approach(pass->tracker, scan, from, run, position);
		for (const struct piece *to = first_part(scan, run); position < end;
		     position += to->count, from = to++) {
			if (from->exit >= EXIT_CALL || from->function != to->function)
				tracker_turn(pass->tracker, from, to, position);
			client->piece(client->observer.context, to);
		}
	}
}

static void take_turns(struct pass *pass, const struct scan *scan, struct span turns)
{
	const struct pass_client *client = pass->client;
	if (pass->watched && client->take_turns)
		client->take_turns(client->observer.context, pass->tracker, scan, turns);
	else
		tracker_take_turns(pass->tracker, scan, turns, NULL, NULL, NULL);
}

static void take_fold(struct pass *pass, const struct scan *scan, const struct fold *fold)
{
	struct tracker *tracker = pass->tracker;
	struct lane *lane = &tracker->lane;
	if (lane->depth + FOLD_DEPTH_MAX > STACK_DEPTH_MAX ||
	    !tracker_reserve(tracker, lane->depth + (fold->frames.end - fold->frames.first))) {
		take_turns(pass, scan, fold->turns);
		return;
	}

	struct frame *below = tracker_top(tracker);
	for (uint32_t i = fold->frames.first; i < fold->frames.end; i++) {
		const struct fold_frame *frame = &scan->folds.frames[i];
		lane->frames[++lane->depth] = (struct frame){
			.site = scan->pieces[frame->caller].last,
			.entered = scan->base + frame->offset,
			.ticket = pass->watched ? frame->number : 0,
			.function = frame->function,
			.region = frame->function,
			.flags = frame->flags,
		};
	}
	if (pass->watched && pass->client->take_fold)
		pass->client->take_fold(pass->client->observer.context, scan, fold, below,
					scan->base + scan->turns[fold->turns.end - 1].offset);
}

static void take_folds(struct pass *pass, const struct scan *scan, const struct step_range *range)
{
	uint32_t next = range->turns.first;
	for (uint32_t i = range->folds.first; i < range->folds.end; i++) {
		const struct fold *fold = &scan->folds.items[i];
		take_turns(pass, scan, (struct span){next, fold->turns.first});
		take_fold(pass, scan, fold);
		next = fold->turns.end;
	}
	take_turns(pass, scan, (struct span){next, range->turns.end});
}

static void take_steps(struct pass *pass, const struct scan *scan, const struct action *action)
{
	if (pass->watched && pass->client->piece)
		take_every_piece(pass, scan, action);
	else
		take_folds(pass, scan, &action->range);
	pass->tracker->notes.previous = scan->pieces[scan->flow.steps[action->range.steps.end - 1]];
}

static void stop_watching(struct pass *pass, uint64_t position)
{
	if (pass->watched)
		tracker_detach(pass->tracker, position);
	pass->watched = false;
}

static void take_stop(struct pass *pass, const struct stop *stop)
{
	switch (stop->kind) {
	case STOP_OPEN:
		pass->watched = true;
		tracker_attach(pass->tracker, &pass->client->observer, stop->position);
		break;
	case STOP_CLOSE:
		stop_watching(pass, stop->position);
		break;
	case STOP_FORK:
		stop->child->start = snapshot_take(pass->tracker, stop->position);
		pass->tracker->out_of_memory |= !stop->child->start;
		break;
	}
}

static void take_action(struct pass *pass, const struct scan *scan, struct action *action)
{
	if (pass->watched && pass->client->ran &&
	    (action->kind == ACTION_PIECE || action->kind == ACTION_STEPS))
		pass->client->ran(pass->client->observer.context, scan, action);
	switch (action->kind) {
	case ACTION_PIECE:
		take_piece(pass, &action->piece, action->position);
		break;
	case ACTION_STEPS:
		take_steps(pass, scan, action);
		break;
	case ACTION_CUE:
		tracker_take_cue(pass->tracker, &action->cue, action->position);
		break;
	case ACTION_STOP:
		take_stop(pass, pass->next_stop++);
		break;
	case ACTION_DAMAGE:
		tracker_reset(pass->tracker, action->position);
		pass->tracker->damaged = true;
		if (pass->client->damage)
			pass->client->damage(pass->client->observer.context, TAKE(action->damage));
		break;
	}
}

static struct trail_error *take_job(struct pass *pass)
{
	const struct scan_job *job = pass->next_job++;
	const struct flow_chunk *chunk = job->chunk;
	struct tracker *tracker = pass->tracker;
	struct scan *scan = pipeline_next(pass->pipeline);
	struct trail_error *err = TAKE(scan->error);
	if (!err && pass->client->prepare)
		err = pass->client->prepare(pass->client->observer.context, job);
	if (err)
		return err;

	if (chunk) {
		index_offer(&pass->stacks->index, tracker, job->from);
		tracker_enter_space(tracker, chunk->space);
	}
	for (size_t i = 0; i < scan->action_count; i++)
		take_action(pass, scan, &scan->actions[i]);
	if (pass->stacks->progress)
		pass->stacks->progress(job->to - job->from);
	return tracker->out_of_memory ? error_no_memory() : NULL;
}

static struct trail_error *take_leg(struct pass *pass, struct leg *leg)
{
	struct trail_position start = {leg->stream->id, leg->from};
	AUTO_FREE struct snapshot *snapshot = TAKE(leg->start);
	tracker_start(pass->tracker, start.stream);
	pass->tracker->is_view = trail_is_thread_view(pass->stacks->trail, start.stream);
	if (snapshot) {
		snapshot_restore(snapshot, pass->tracker);
		tracker_enter_space(pass->tracker, snapshot->notes.space);
		if (snapshot->stream != start.stream)
			tracker_fork(pass->tracker, start);
	}

	pass->next_stop = leg->stops;
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < leg->job_count; i++)
		err = take_job(pass);
	stop_watching(pass, leg->to);
	return err;
}

struct trail_error *stacks_pass(struct stacks *stacks, const struct selection *selection,
				const struct pass_client *client)
{
	struct plan plan;
	struct trail_error *err = plan_make(stacks, selection, &plan);
	struct pass pass = {stacks, &stacks->tracker, client, .next_job = plan.jobs};
	struct fold_request folding =
		stacks->never_fold ? (struct fold_request){0} : client->folding;
	if (!err)
		err = pipeline_create(stacks->trail, stacks->symbols, plan.jobs, plan.job_count,
				      &folding, &pass.pipeline);
	for (size_t i = 0; !err && i < plan.leg_count; i++)
		if (plan.legs[i].job_count)
			err = take_leg(&pass, &plan.legs[i]);
	pipeline_destroy(pass.pipeline);
	plan_release(&plan);
	return err;
}
