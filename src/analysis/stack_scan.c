#include "analysis/stack_scan.h"

#include <string.h>

#include "analysis/stack_pick.h"
#include "base/array.h"
#include "trail/passage.h"
#include "trail/search.h"

/* How far ahead to fetch what is known of runs, which in a large program is not in the cache. */
#define RUNS_AHEAD 12u

struct scanner {
	const struct trail *trail;
	struct cutter *cutter;
	struct trail_events *events;
	struct folder *folder;
	uint32_t keys[FLOW_RUNS_MAX];

	/* The job in hand. */
	const struct scan_job *job;
	struct scan *scan;
	bool has_flow;
	uint32_t step;
	uint32_t offset; /* of that step */
	uint32_t done;	 /* its instructions that have been dealt with */
	uint32_t turn_count;
	size_t next_stop;
	uint32_t *breaks; /* the turns that events come before */
	size_t break_count;
	size_t break_capacity;
};

struct trail_error *scanner_create(const struct trail *trail, struct symbols *symbols,
				   const struct fold_request *folding, struct scanner **out)
{
	struct scanner *scanner = calloc(1, sizeof(*scanner));
	if (!scanner)
		return error_no_memory();
	scanner->trail = trail;
	scanner->folder = folder_create(folding);
	struct trail_error *err = scanner->folder ? cutter_create(trail, symbols, &scanner->cutter)
						  : error_no_memory();
	if (err) {
		scanner_destroy(scanner);
		return err;
	}
	*out = scanner;
	return NULL;
}

void scanner_destroy(struct scanner *scanner)
{
	if (!scanner)
		return;
	trail_events_destroy(scanner->events);
	cutter_destroy(scanner->cutter);
	folder_destroy(scanner->folder);
	free(scanner->breaks);
	free(scanner);
}

static void scan_clear(struct scan *scan)
{
	for (size_t i = 0; i < scan->action_count; i++)
		if (scan->actions[i].kind == ACTION_DAMAGE)
			trail_error_destroy(scan->actions[i].damage);
	scan->action_count = 0;
	trail_error_destroy(scan->error);
	scan->error = NULL;
}

void scan_release(struct scan *scan)
{
	scan_clear(scan);
	flow_release(&scan->flow);
	free(scan->actions);
	free(scan->turns);
	folds_release(&scan->folds);
	free(scan->pieces);
}

static struct trail_error *add_action(struct scan *scan, struct action action)
{
	if (!ARRAY_RESERVE(scan->actions, scan->action_capacity, scan->action_count + 1))
		return error_no_memory();
	scan->actions[scan->action_count++] = action;
	return NULL;
}

/* Consumes `cause`, and returns it if it is not damage. */
static struct trail_error *add_damage(struct scan *scan, struct trail_error *cause,
				      uint64_t position)
{
	if (trail_error_code(cause) != TRAIL_ERROR_CORRUPT)
		return cause;
	struct trail_error *err =
		add_action(scan, (struct action){ACTION_DAMAGE, position, .damage = cause});
	if (err)
		trail_error_destroy(cause);
	return err;
}

static struct trail_error *split_run(struct scanner *scanner, uint32_t index, size_t *piece_count)
{
	struct scan *scan = scanner->scan;
	struct flow_run run = scan->flow.runs[index];
	if (!ARRAY_RESERVE(scan->pieces, scan->piece_capacity, *piece_count + run.count))
		return error_no_memory();

	struct piece *whole = &scan->pieces[index];
	whole->first_part = (uint32_t)*piece_count;
	for (uint32_t first = 0; first < run.count;) {
		struct piece *part = &scan->pieces[(*piece_count)++];
		struct trail_error *err = cutter_cut(scanner->cutter, run, first, part);
		if (err)
			return err;
		first += part->count;
		whole->last = part->last;
		whole->exit = part->exit;
		whole->traits = part->traits | PIECE_SPLIT;
	}
	whole->count = (uint8_t)run.count;
	return NULL;
}

/* The step to a run that follows a passage is always a turn. */
static void mark_passages(struct scanner *scanner)
{
	struct scan *scan = scanner->scan;
	uint32_t plain = passage_pack((struct passage){.ending = TRAIL_ENDING_RETURN});
	for (uint32_t i = 0; i < scan->flow.run_count; i++) {
		if (!scan->flow.passages[i])
			continue;
		scanner->keys[i] |= KEY_TURNS_IN;
		scan->pieces[i].traits |= PIECE_AFTER_PASSAGE;
		if (scan->flow.passages[i] == plain)
			scan->pieces[i].traits |= PIECE_COMES_BACK;
	}
	struct piece hidden = cutter_hidden(scanner->cutter, TRAIL_ENDING_RETURN);
	folder_expect_passages(scanner->folder, &hidden);
}

static struct trail_error *resolve_runs(struct scanner *scanner)
{
	struct scan *scan = scanner->scan;
	size_t piece_count = scan->flow.run_count;
	if (!ARRAY_RESERVE(scan->pieces, scan->piece_capacity, piece_count) ||
	    !ARRAY_RESERVE(scan->turns, scan->turn_capacity,
			   (size_t)scan->flow.step_count + PICK_SPARE_TURNS))
		return error_no_memory();

	for (uint32_t i = 0; i < scan->flow.run_count; i++) {
		if (i + RUNS_AHEAD < scan->flow.run_count)
			cutter_prefetch(scanner->cutter, scan->flow.runs[i + RUNS_AHEAD]);
		struct flow_run run = scan->flow.runs[i];
		const struct piece *piece = &scan->pieces[i];
		struct trail_error *err = cutter_cut(scanner->cutter, run, 0, &scan->pieces[i]);
		if (err)
			return err;

		bool split = piece->count < run.count;
		bool leaves = piece->exit == EXIT_CALL || piece->exit == EXIT_RETURN;
		scanner->keys[i] = run_key(piece->function, run.count) |
				   (split ? KEY_TURNS_IN | KEY_TURNS_OUT : 0) |
				   (leaves ? KEY_TURNS_OUT : 0);
		if (split && (err = split_run(scanner, i, &piece_count)))
			return err;
	}
	if (scan->flow.passages)
		mark_passages(scanner);
	return NULL;
}

static uint64_t position_of(const struct scanner *scanner)
{
	return scanner->scan->base + scanner->offset + scanner->done;
}

static uint16_t current_run(const struct scanner *scanner)
{
	return scanner->scan->flow.steps[scanner->step];
}

static uint32_t turns_so_far(const struct scanner *scanner)
{
	const struct run_turn *turns = scanner->scan->turns;
	return (uint32_t)COUNT_LEADING(scanner->turn_count, turns[i].offset < scanner->offset);
}

static void skip_steps(struct scanner *scanner, uint32_t limit)
{
	const struct flow *flow = &scanner->scan->flow;
	uint32_t step = scanner->step;
	uint32_t offset = scanner->offset;
	if (limit == scanner->job->chunk->instructions) {
		step = flow->step_count;
		offset = limit;
	}
	while (offset < limit && flow->runs[flow->steps[step]].count <= limit - offset)
		offset += flow->runs[flow->steps[step++]].count;
	scanner->step = step;
	scanner->offset = offset;
}

/* No fold spans an event, so that estimated time runs at one pace throughout each. */
static struct span fold_turns(struct scanner *scanner, struct span turns)
{
	const struct run_turn *all = scanner->scan->turns;
	uint32_t first = (uint32_t)scanner->scan->folds.used.items;
	const uint32_t *breaks = scanner->breaks;
	for (size_t next = COUNT_LEADING(scanner->break_count, breaks[i] <= turns.first);
	     next < scanner->break_count && breaks[next] < turns.end; next++) {
		folder_fold(scanner->folder, all, (struct span){turns.first, breaks[next]});
		turns.first = breaks[next];
	}
	return (struct span){first, folder_fold(scanner->folder, all, turns).end};
}

static struct trail_error *add_break(struct scanner *scanner, uint64_t position)
{
	const struct scan *scan = scanner->scan;
	uint32_t turn = (uint32_t)COUNT_LEADING(scanner->turn_count,
						scan->base + scan->turns[i].offset < position);
	size_t count = scanner->break_count;
	if (turn == (count ? scanner->breaks[count - 1] : 0))
		return NULL;
	if (!ARRAY_RESERVE(scanner->breaks, scanner->break_capacity, count + 1))
		return error_no_memory();
	scanner->breaks[scanner->break_count++] = turn;
	return NULL;
}

/* Takes all the whole steps that end by `limit`. */
static struct trail_error *take_steps(struct scanner *scanner, uint64_t limit)
{
	struct scan *scan = scanner->scan;
	uint64_t position = position_of(scanner);
	struct step_range range = {.steps.first = scanner->step,
				   .turns.first = turns_so_far(scanner)};
	skip_steps(scanner, (uint32_t)(limit - scan->base));
	if (scanner->step == range.steps.first)
		return NULL;

	range.steps.end = scanner->step;
	range.turns.end = turns_so_far(scanner);
	range.folds = fold_turns(scanner, range.turns);
	return add_action(scan, (struct action){ACTION_STEPS, position, .range = range});
}

/* Takes the next piece of the current step, cut short at `limit`. */
static struct trail_error *take_piece(struct scanner *scanner, uint64_t limit)
{
	struct flow_run run = scanner->scan->flow.runs[current_run(scanner)];
	struct flow_run wanted = run;
	struct action action = {.kind = ACTION_PIECE, .position = position_of(scanner)};
	if (limit - action.position < run.count - scanner->done)
		wanted.count = scanner->done + (uint32_t)(limit - action.position);
	struct trail_error *err = cutter_cut(scanner->cutter, wanted, scanner->done, &action.piece);
	struct cue cue = {TRAIL_EVENT_GAP,
			  .gap.passage = flow_passage(&scanner->scan->flow, current_run(scanner))};
	if (!err && cue.gap.passage && !scanner->done)
		err = add_action(scanner->scan,
				 (struct action){ACTION_CUE, action.position, .cue = cue});
	if (err)
		return err;

	scanner->done += action.piece.count;
	if (scanner->done == run.count) {
		scanner->step++;
		scanner->offset += run.count;
		scanner->done = 0;
	}
	return add_action(scanner->scan, action);
}

/* Whatever came before may have changed the stack, so the first step always goes piece by piece. */
static struct trail_error *take_flow(struct scanner *scanner, uint64_t limit)
{
	struct trail_error *err = NULL;
	while (!err && scanner->has_flow && position_of(scanner) < limit) {
		err = take_piece(scanner, limit);
		if (!err && scanner->done == 0)
			err = take_steps(scanner, limit);
	}
	return err;
}

static struct trail_error *advance(struct scanner *scanner, uint64_t limit)
{
	const struct scan_job *job = scanner->job;
	while (scanner->next_stop < job->stop_count && job->stops[scanner->next_stop] <= limit) {
		uint64_t stop = job->stops[scanner->next_stop++];
		struct trail_error *err = take_flow(scanner, stop);
		if (!err)
			err = add_action(scanner->scan,
					 (struct action){.kind = ACTION_STOP, .position = stop});
		if (err)
			return err;
	}
	return take_flow(scanner, limit);
}

static struct trail_error *open_flow(struct scanner *scanner)
{
	const struct flow_chunk *chunk = scanner->job->chunk;
	struct scan *scan = scanner->scan;
	scan->base = chunk->first.index;
	struct trail_error *err = trail_flow_read_unchecked(scanner->trail, chunk, &scan->flow);
	if (!err)
		err = cutter_enter(scanner->cutter, chunk->space);
	if (!err)
		err = resolve_runs(scanner);
	if (!err)
		err = trail_flow_check(
			scanner->trail, chunk,
			pick_turns(&scan->flow, scanner->keys, scan->turns, &scanner->turn_count));
	if (!err)
		folder_start(scanner->folder, scan->pieces, scan->flow.run_count, &scan->folds);
	scanner->has_flow = !err;
	return err ? add_damage(scan, err, scanner->job->from) : NULL;
}

/* Events may outlive the flow around them. A signal there must not start a frame, which would be
 * given the instructions that are missing. */
static bool is_stranded(const struct scanner *scanner, const struct trail_event *event)
{
	uint64_t flow_start = scanner->has_flow ? scanner->scan->base : scanner->job->to;
	return event->kind == TRAIL_EVENT_SIGNAL && event->position.index < flow_start;
}

static struct trail_error *take_events(struct scanner *scanner)
{
	const struct scan_job *job = scanner->job;
	struct trail_position from = {job->stream, job->from};
	struct trail_error *err =
		scanner->events ? trail_events_seek(scanner->events, from, TRAIL_BEFORE_EVENTS)
				: trail_events_create(scanner->trail, from, TRAIL_BEFORE_EVENTS,
						      &scanner->events);
	for (uint64_t position = job->from; !err;) {
		const struct trail_event *event;
		struct trail_error *damage = trail_events_next(scanner->events, &event);
		if (damage) {
			err = advance(scanner, position);
			if (err)
				trail_error_destroy(damage);
			else
				err = add_damage(scanner->scan, damage, position);
			if (!trail_events_skip(scanner->events))
				break;
			continue;
		}
		if (!event || event->position.index >= job->to + job->with_last_events)
			break;

		position = event->position.index;
		struct action action = {.kind = ACTION_CUE, .position = position};
		err = add_break(scanner, position);
		if (!err && cue_from_event(event, &action.cue) && !is_stranded(scanner, event) &&
		    !(err = advance(scanner, position)))
			err = add_action(scanner->scan, action);
	}
	return err;
}

void scanner_scan(struct scanner *scanner, const struct scan_job *job, struct scan *scan)
{
	scan_clear(scan);
	scanner->job = job;
	scanner->scan = scan;
	scanner->has_flow = false;
	scanner->step = 0;
	scanner->offset = 0;
	scanner->done = 0;
	scanner->turn_count = 0;
	scanner->next_stop = 0;
	scanner->break_count = 0;

	scan->error = job->chunk ? open_flow(scanner) : NULL;
	if (!scan->error)
		scan->error = take_events(scanner);
	if (!scan->error)
		scan->error = advance(scanner, job->to);
}
