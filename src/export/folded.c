/* A line for each call stack: its frames from the outermost, with semicolons between, and a count.
 *
 * A live frame's ticket is its node, whose total has had the position of its start subtracted. */
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "export/stack_watch.h"
#include "export/sum.h"

#define HOT static inline __attribute__((always_inline))
#define RARE_FRAME "[rare calls]"

struct stack_counter {
	struct stack_watch watch;
	struct ledger *things;
	struct stack_tree tree;
	uint32_t *names; /* by function: its number among the things, or 0 until it is needed */
	size_t name_count;
};

static __attribute__((noinline)) uint32_t learn_name(struct stack_counter *counter, uint32_t id)
{
	size_t known = counter->name_count;
	if (!ARRAY_RESERVE(counter->names, counter->name_count, (size_t)id + 1)) {
		counter->tree.out_of_memory = true;
		return 0;
	}
	memset(counter->names + known, 0, (counter->name_count - known) * sizeof(*counter->names));
	const char *name = symbols_function_by_id(counter->watch.job->symbols, id)->name;
	struct ledger_key key = {.part[0].text = ledger_text(counter->things, name, ";")};
	uint32_t number = ledger_number(counter->things, key);
	ledger_at(counter->things, number)->count = strlen(key.part[0].text);
	return counter->names[id] = number;
}

HOT uint32_t node_of(struct stack_counter *counter, uint64_t parent, uint32_t function)
{
	uint32_t name = function < counter->name_count ? counter->names[function] : 0;
	return stack_tree_child(&counter->tree, (uint32_t)parent,
				name ? name : learn_name(counter, function));
}

HOT void entered(void *context, struct frame *frame, uint64_t position)
{
	struct stack_counter *counter = context;
	uint32_t node = node_of(counter, frame[-1].ticket, frame->function);
	frame->ticket = node;
	counter->tree.nodes[node].total -= position;
}

HOT void left(void *context, struct frame *frame, uint64_t position)
{
	struct stack_counter *counter = context;
	counter->tree.nodes[frame->ticket].total += position;
}

static void change(void *context, enum stack_change change, struct frame *frame, size_t depth,
		   uint64_t position)
{
	(void)depth;
	if (change_starts_frame(change))
		entered(context, frame, position);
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
	struct stack_counter *counter = context;
	if (!stack_watch_expect_fold(&counter->watch, fold, below))
		return;
	uint32_t *nodes = counter->watch.tickets;
	nodes[0] = (uint32_t)below->ticket;
	for (uint32_t i = fold->paths.first; i < fold->paths.end; i++) {
		const struct fold_path *path = &scan->folds.paths[i];
		uint32_t node = node_of(counter, nodes[path->from], path->function);
		nodes[i - fold->paths.first + 1] = node;
		counter->tree.nodes[node].total += path->total;
	}
	for (uint32_t i = fold->frames.first; i < fold->frames.end; i++) {
		(++below)->ticket = nodes[scan->folds.frames[i].number];
		counter->tree.nodes[below->ticket].total -= position;
	}
}

/* Pruning needs true totals and changes the nodes' numbers, so live frames step out meanwhile. */
static struct trail_error *prune_if_due(void *context, const struct scan_job *job)
{
	struct stack_counter *counter = context;
	const struct tracker *tracker = &counter->watch.stacks->tracker;
	if (counter->tree.count <= STACK_TREE_NODES_MAX)
		return NULL;
	size_t depth = tracker->observer.change ? tracker->lane.depth : 0;
	for (size_t i = 1; i <= depth; i++) {
		left(counter, &tracker->lane.frames[i], job->from);
		counter->tree.notes[tracker->lane.frames[i].ticket].is_pinned = true;
	}
	stack_tree_prune(&counter->tree);
	for (size_t i = 1; i <= depth; i++)
		entered(counter, &tracker->lane.frames[i], job->from);
	return NULL;
}

static bool add_sample(void *context, const struct sample *sample)
{
	struct stack_counter *counter = context;
	if (counter->tree.count > STACK_TREE_NODES_MAX)
		stack_tree_prune(&counter->tree);
	uint32_t node = STACK_TREE_ROOT;
	for (size_t i = 0; i <= sample->caller_count; i++) {
		node = node_of(counter, node,
			       export_sampled_frame(counter->watch.job, sample, i)->id);
		counter->tree.nodes[node].total += sample->weight;
	}
	return true;
}

static struct trail_error *add_trail(struct sum *sum, const struct export_job *job)
{
	bool is_sampled = export_is_sampled(job);
	struct trail_error *err =
		sum_note_source(sum, job, is_sampled ? SUM_OF_SAMPLES : SUM_OF_FLOW);
	if (err || !stack_tree_open(&sum->stacks))
		return err;
	struct stack_counter counter = {
		.watch.job = job, .things = &sum->things, .tree = sum->stacks};
	struct pass_client client = {
		.observer.change = change,
		.prepare = prune_if_due,
		.take_turns = take_turns,
		.take_fold = take_fold,
		.folding.unit = FOLD_STACKS,
	};
	err = is_sampled ? export_visit_samples(job, add_sample, &counter)
			 : stack_watch_run(&counter.watch, job->threads, client);
	if (counter.tree.was_pruned && !sum->stacks.was_pruned)
		job->warn("there are over %u distinct stacks, so the cheapest are summed as "
			  "'" RARE_FRAME "'; a shorter range keeps them all",
			  STACK_TREE_NODES_MAX);
	if (counter.tree.was_too_deep && !sum->stacks.was_too_deep)
		job->warn("frames deeper than %u count towards the one at that depth",
			  STACK_TREE_DEPTH_MAX);
	sum->stacks = counter.tree;
	stack_watch_release(&counter.watch);
	free(counter.names);
	return err;
}

struct family {
	uint32_t child; /* the first */
	uint32_t sibling;
	uint64_t self;
};

struct stack_printer {
	struct sum *sum;
	FILE *out; /* NULL to measure */
	uint64_t bytes;
	struct family *families;
	char *line;
	size_t capacity;
};

static void print_line(struct stack_printer *printer, size_t length, const char *last_frame,
		       uint64_t count)
{
	if (!count)
		return;
	char ending[sizeof(RARE_FRAME) + 24];
	char *first = ending + sizeof(ending);
	for (*--first = '\n'; count; count /= 10)
		*--first = (char)('0' + count % 10);
	*--first = ' ';
	for (size_t i = strlen(last_frame); i > 0; i--)
		*--first = last_frame[i - 1];
	size_t size = (size_t)(ending + sizeof(ending) - first);
	printer->bytes += length + size;
	if (!printer->out)
		return;
	if (length)
		fwrite(printer->line, 1, length, printer->out);
	fwrite(first, 1, size, printer->out);
}

/* The line starts with the node's frames, each followed by a semicolon. */
static bool print_children(struct stack_printer *printer, uint32_t parent, size_t length)
{
	const struct stack_tree *tree = &printer->sum->stacks;
	print_line(printer, length, RARE_FRAME, tree->notes[parent].pruned);
	for (uint32_t node = printer->families[parent].child; node;
	     node = printer->families[node].sibling) {
		const struct ledger_row *name =
			ledger_at(&printer->sum->things, tree->nodes[node].name);
		size_t end = length + name->count;
		if (!ARRAY_RESERVE(printer->line, printer->capacity, end + 1) || !printer->line)
			return false;
		*(char *)mempcpy(printer->line + length, name->key.part[0].text, name->count) = ';';
		print_line(printer, end, "", printer->families[node].self);
		if (!print_children(printer, node, end + 1))
			return false;
	}
	return true;
}

static bool print_tree(struct stack_printer *printer)
{
	const struct stack_tree *tree = &printer->sum->stacks;
	AUTO_FREE struct family *families = calloc(tree->count, sizeof(*families));
	if (!families)
		return false;
	for (uint32_t i = (uint32_t)tree->count - 1; i >= STACK_TREE_FIRST; i--) {
		struct family *parent = &families[tree->nodes[i].parent];
		families[i].self += tree->nodes[i].total - tree->notes[i].pruned;
		families[i].sibling = parent->child;
		parent->self -= tree->nodes[i].total;
		parent->child = i;
	}
	printer->families = families;
	bool is_whole = print_children(printer, STACK_TREE_ROOT, 0);
	free(printer->line);
	return is_whole;
}

static struct trail_error *write_stacks(struct sum *sum, FILE *out)
{
	return print_tree(&(struct stack_printer){sum, .out = out}) ? NULL : error_no_memory();
}

static uint64_t measure_stacks(struct sum *sum)
{
	struct stack_printer printer = {.sum = sum};
	print_tree(&printer);
	return printer.bytes;
}

const struct sum_format sum_folded = {add_trail, write_stacks, .size = measure_stacks};
