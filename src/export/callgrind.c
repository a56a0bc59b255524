/* Callgrind's format: each line's own cost, and the count and whole cost of the calls from it.
 *
 * Things are functions: (module), (file, line), (name).
 * Counts are (function), (file, line), (callee, or 0); `extra` is the number of calls. */
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#include "analysis/piece_counts.h"
#include "base/array.h"
#include "export/stack_watch.h"
#include "export/sum.h"

#define HOT static inline __attribute__((always_inline))

/* A live frame's ticket is its arc, whose cost has had the position of its start subtracted. */
struct arc {
	uint64_t cost;
	uint64_t calls;
	uint64_t site_end; /* an offset */
	uint32_t module;
	uint32_t callee;
};

struct call_counter {
	struct stack_watch watch;
	struct sum *sum;
	struct piece_counts pieces;
	struct arc *arcs; /* the first stands in for frames that no known call made */
	size_t arc_count, arc_capacity;
	struct pair_map arc_places;
	struct pair_map things; /* by function */
};

static __attribute__((noinline)) uint32_t add_arc(struct call_counter *counter, struct pair key)
{
	if (!key.first)
		return 0;
	if (!ARRAY_RESERVE(counter->arcs, counter->arc_capacity, counter->arc_count + 1) ||
	    !pair_map_add(&counter->arc_places, key, (uint32_t)counter->arc_count)) {
		counter->sum->counts.out_of_memory = true;
		return 0;
	}
	counter->arcs[counter->arc_count] =
		(struct arc){0, 0, key.first, (uint32_t)(key.second >> 32), (uint32_t)key.second};
	return (uint32_t)counter->arc_count++;
}

HOT uint32_t arc_of(struct call_counter *counter, uint32_t module, uint64_t site_end,
		    uint32_t callee)
{
	struct pair key = {site_end, (uint64_t)module << 32 | callee};
	uint32_t arc = pair_map_get(&counter->arc_places, key);
	return arc ? arc : add_arc(counter, key);
}

HOT void start(struct call_counter *counter, struct frame *frame, uint64_t position, bool is_call)
{
	uint32_t arc = arc_of(counter, frame->site.module, frame->site.end_offset, frame->function);
	frame->ticket = arc;
	counter->arcs[arc].cost -= position;
	counter->arcs[arc].calls += is_call;
}

HOT void entered(void *context, struct frame *frame, uint64_t position)
{
	start(context, frame, position, true);
}

HOT void left(void *context, struct frame *frame, uint64_t position)
{
	((struct call_counter *)context)->arcs[frame->ticket].cost += position;
}

static void change(void *context, enum stack_change change, struct frame *frame, size_t depth,
		   uint64_t position)
{
	(void)depth;
	if (change_starts_frame(change))
		start(context, frame, position,
		      change == STACK_ENTER && !(frame->flags & STACK_INFERRED));
	else
		left(context, frame, position);
}

static void take_turns(void *context, struct tracker *tracker, const struct scan *scan,
		       struct span turns)
{
	tracker_take_turns(tracker, scan, turns, entered, left, context);
}

static void take_fold(void *context, const struct scan *scan, const struct fold *fold,
		      struct frame *below, uint64_t position)
{
	struct call_counter *counter = context;
	if (!stack_watch_expect_fold(&counter->watch, fold, below))
		return;
	uint32_t *arcs = counter->watch.tickets;
	for (uint32_t i = fold->paths.first; i < fold->paths.end; i++) {
		const struct fold_path *path = &scan->folds.paths[i];
		const struct site *site = &scan->pieces[path->from].last;
		uint32_t arc = arc_of(counter, site->module, site->end_offset, path->function);
		arcs[i - fold->paths.first + 1] = arc;
		counter->arcs[arc].cost += path->total;
		counter->arcs[arc].calls += path->calls;
	}
	for (uint32_t i = fold->frames.first; i < fold->frames.end; i++) {
		(++below)->ticket = arcs[scan->folds.frames[i].number];
		counter->arcs[below->ticket].cost -= position;
	}
}

static uint32_t thing_of(struct call_counter *counter, uint32_t module, uint64_t offset)
{
	const struct export_job *job = counter->watch.job;
	struct ledger *things = &counter->sum->things;
	const struct symbol_function *function =
		symbols_function(job->symbols, module, offset, NULL);
	uint32_t number = pair_map_get(&counter->things, (struct pair){function->id, 0});
	if (number)
		return number;
	const struct trail_module *file = trail_module_find(job->trail, module);
	const char *object = file ? file->path : symbols_module_name(job->symbols, module);
	/* Readers tell functions apart by file and name, and several modules have a _start. */
	char no_file[NAME_MAX + 3];
	snprintf(no_file, sizeof(no_file), "[%s]", symbols_module_name(job->symbols, module));
	struct symbol_frame frame;
	symbols_frames(job->symbols, module, function->start, &frame, 1);
	struct ledger_key key = {{
		{ledger_text(things, object, ""), 0},
		{ledger_text(things, frame.file ? frame.file : no_file, ""), frame.line},
		{ledger_text(things, function->name, ""), 0},
	}};
	number = ledger_number(things, key);
	if (number && !pair_map_add(&counter->things, (struct pair){function->id, 0}, number))
		things->out_of_memory = true;
	return number;
}

static struct ledger_row *row_at(struct call_counter *counter, uint32_t module, uint64_t offset,
				 uint32_t callee)
{
	struct sum *sum = counter->sum;
	uint32_t function = thing_of(counter, module, offset);
	const char *home = ledger_at(&sum->things, function)->key.part[1].text;
	const char *file = NULL;
	uint32_t line = 0;
	if (symbols_line(counter->watch.job->symbols, module, offset, &file, &line))
		file = ledger_text(&sum->things, file, "");
	/* The function's own file is NULL, so that its lines come first. */
	struct ledger_key key = {
		{{NULL, function}, {file == home ? NULL : file, line}, {NULL, callee}}};
	return ledger_row(&sum->counts, key);
}

static bool add_sample(void *context, const struct sample *sample)
{
	struct call_counter *counter = context;
	row_at(counter, sample->place.module, sample->place.offset, 0)->count += sample->weight;
	for (size_t i = 0; i < sample->caller_count; i++) {
		const struct sample_place *site = &sample->callers[i];
		const struct symbol_function *callee =
			export_sampled_frame(counter->watch.job, sample, sample->caller_count - i);
		uint32_t arc = arc_of(counter, site->module, site->offset, callee->id);
		counter->arcs[arc].cost += sample->weight;
	}
	return true;
}

static void add_own_costs(struct call_counter *counter)
{
	struct symbols *symbols = counter->watch.job->symbols;
	const struct piece_counts *counts = &counter->pieces;
	struct ledger_row *row = NULL;
	struct symbol_frame known = {0};
	uint64_t same_until = 0;
	for (size_t i = 0; i < counts->count; i++) {
		const struct counted_piece *piece = &counts->pieces[i];
		if (!i || piece->module != piece[-1].module || piece->offset >= same_until) {
			symbols_function(symbols, piece->module, piece->offset, &same_until);
			row = NULL;
		}
		const uint8_t *lengths = counts->lengths + piece->lengths_at;
		uint64_t offset = piece->offset;
		for (size_t k = 0; k < piece->count; offset += lengths[k++]) {
			struct symbol_frame here = {0};
			symbols_line(symbols, piece->module, offset, &here.file, &here.line);
			if (!row || here.file != known.file || here.line != known.line)
				row = row_at(counter, piece->module, offset, 0);
			known = here;
			row->count += piece->executions;
		}
	}
}

static struct trail_error *prepare(void *context, const struct scan_job *job)
{
	return piece_counts_prepare(&((struct call_counter *)context)->pieces, job);
}

static void count_pieces(void *context, const struct scan *scan, const struct action *action)
{
	piece_counts_add(&((struct call_counter *)context)->pieces, scan, action);
}

static struct trail_error *add_flow(struct call_counter *counter)
{
	struct pass_client client = {
		.observer.change = change,
		.prepare = prepare,
		.take_turns = take_turns,
		.take_fold = take_fold,
		.folding.unit = FOLD_CALL_SITES,
		.ran = count_pieces,
	};
	counter->pieces.trail = counter->watch.job->trail;
	struct trail_error *err =
		stack_watch_run(&counter->watch, counter->watch.job->threads, client);
	err = err ? err : piece_counts_finish(&counter->pieces);
	if (!err)
		add_own_costs(counter);
	piece_counts_release(&counter->pieces);
	return err;
}

static struct trail_error *add_trail(struct sum *sum, const struct export_job *job)
{
	struct call_counter counter = {.watch.job = job,
				       .sum = sum,
				       .arcs = calloc(1, sizeof(struct arc)),
				       .arc_count = 1,
				       .arc_capacity = 1};
	if (!counter.arcs)
		return error_no_memory();
	bool is_sampled = export_is_sampled(job);
	struct trail_error *err =
		sum_note_source(sum, job, is_sampled ? SUM_OF_SAMPLES : SUM_OF_FLOW);
	if (!err)
		err = is_sampled ? export_visit_samples(job, add_sample, &counter)
				 : add_flow(&counter);
	for (const struct arc *arc = counter.arcs + 1;
	     !err && arc < counter.arcs + counter.arc_count; arc++) {
		const struct symbol_function *callee =
			symbols_function_by_id(job->symbols, arc->callee);
		struct ledger_row *row = row_at(&counter, arc->module, arc->site_end - 1,
						thing_of(&counter, callee->module, callee->start));
		row->count += arc->cost;
		row->extra += arc->calls;
	}
	stack_watch_release(&counter.watch);
	pair_map_release(&counter.arc_places);
	pair_map_release(&counter.things);
	free(counter.arcs);
	return err;
}

static void print_name(FILE *out, const char *key, const char *name)
{
	/* "(12)" would stand for another name. */
	if (name[0] == '(' && isdigit((unsigned char)name[1]))
		fprintf(out, "%s=\\x28%s\n", key, name + 1);
	else
		fprintf(out, "%s=%s\n", key, name);
}

static void print_function(struct sum *sum, uint32_t number, FILE *out)
{
	const struct ledger_key *function = &ledger_at(&sum->things, number)->key;
	struct ledger_span rows = ledger_find(&sum->counts, NULL, number);
	if (rows.first == rows.end)
		return;
	putc('\n', out);
	print_name(out, "ob", function->part[0].text);
	print_name(out, "fl", function->part[1].text);
	print_name(out, "fn", function->part[2].text);
	const char *file = NULL;
	for (const struct ledger_row *row = rows.first; row < rows.end; row++) {
		if (row->key.part[1].text != file)
			print_name(out, "fi", file = row->key.part[1].text);
		if (row->key.part[2].number) {
			const struct ledger_key *callee =
				&ledger_at(&sum->things, row->key.part[2].number)->key;
			print_name(out, "cob", callee->part[0].text);
			print_name(out, "cfi", callee->part[1].text);
			print_name(out, "cfn", callee->part[2].text);
			/* Readers take the cost of no calls for the line's own. */
			fprintf(out, "calls=%" PRIu64 " %" PRIu64 "\n", row->extra ? row->extra : 1,
				callee->part[1].number);
		}
		fprintf(out, "%" PRIu64 " %" PRIu64 "\n", row->key.part[1].number, row->count);
	}
}

static struct trail_error *write_profile(struct sum *sum, FILE *out)
{
	uint64_t total = 0;
	for (size_t i = 0; i < sum->counts.count; i++)
		total += sum->counts.rows[i].key.part[2].number ? 0 : sum->counts.rows[i].count;
	fprintf(out,
		"# callgrind format\nversion: 1\ncreator: backtrail\npositions: line\nevents: %s\n"
		"summary: %" PRIu64 "\n",
		sum->source == SUM_OF_FLOW ? "Ir" : "Weight", total);
	for (uint32_t number = 1; number <= sum->things.count; number++)
		print_function(sum, number, out);
	return NULL;
}

const struct sum_format sum_callgrind = {add_trail, .write = write_profile};
