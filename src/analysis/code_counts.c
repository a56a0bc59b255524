#include "analysis/code_counts.h"

#include <string.h>

#include "analysis/pair_map.h"
#include "analysis/run_counts.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "trail/search.h"

struct expansion {
	const struct run_counts *runs;
	struct code_counts counts;
	struct pair_map places; /* from 1, until they are sorted */
	size_t capacity;
};

static struct counted_instruction *find_or_add(struct expansion *expansion,
					       const struct counted_instruction *fresh)
{
	struct code_counts *counts = &expansion->counts;
	struct pair key = {fresh->offset, fresh->module};
	uint32_t place = pair_map_get(&expansion->places, key);
	if (place)
		return &counts->instructions[place - 1];
	if (!ARRAY_RESERVE(counts->instructions, expansion->capacity,
			   counts->instruction_count + 1) ||
	    !pair_map_add(&expansion->places, key, (uint32_t)counts->instruction_count + 1))
		return NULL;
	counts->instructions[counts->instruction_count] = *fresh;
	return &counts->instructions[counts->instruction_count++];
}

/* Gives the offset of its last instruction. */
static bool expand(struct expansion *expansion, const struct distinct_run *run, uint64_t executions,
		   uint64_t *last)
{
	const uint8_t *lengths = expansion->runs->code + run->code_at;
	size_t inside = 0;
	for (size_t i = 0; i < run->count; inside += lengths[i++]) {
		struct counted_instruction fresh = {run->offset + inside, run->module, run->isa,
						    lengths[i], .address = run->address + inside};
		memcpy(fresh.bytes, lengths + run->count + inside,
		       fresh.size < sizeof(fresh.bytes) ? fresh.size : sizeof(fresh.bytes));
		struct counted_instruction *instruction = find_or_add(expansion, &fresh);
		if (!instruction)
			return false;
		instruction->count += executions;
		instruction->falls += i + 1 < run->count ? executions : 0;
		/* A conditional call or return that falls through ends a twin block, as a branch.
		 */
		if (i + 1 == run->count && run->ending > instruction->ending)
			instruction->ending = run->ending;
		*last = fresh.offset;
	}
	expansion->counts.total += executions * run->count;
	return true;
}

static int compare_instructions(const void *left, const void *right)
{
	const struct counted_instruction *a = left, *b = right;
	return a->module != b->module ? COMPARE(a->module, b->module)
				      : COMPARE(a->offset, b->offset);
}

static int compare_edges(const void *left, const void *right)
{
	const struct counted_edge *a = left, *b = right;
	return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

static void add_edges(const struct run_counts *runs, const uint64_t *lasts,
		      struct code_counts *counts)
{
	size_t count = 0;
	for (const struct run_link *link = runs->links; link < runs->links + runs->link_count;
	     link++) {
		const struct distinct_run *next = &runs->runs[link->to];
		if (!link->from)
			continue;
		size_t from =
			code_counts_from(counts, runs->runs[link->from].module, lasts[link->from]);
		struct counted_instruction *source = &counts->instructions[from];
		if (source->module == next->module && source->offset + source->size == next->offset)
			source->falls += link->count;
		else
			counts->edges[count++] = (struct counted_edge){
				(uint32_t)from,
				(uint32_t)code_counts_from(counts, next->module, next->offset),
				link->count};
	}
	qsort(counts->edges, count, sizeof(*counts->edges), compare_edges);
	for (size_t i = 0; i < count; i++) {
		if (i &&
		    compare_edges(&counts->edges[i], &counts->edges[counts->edge_count - 1]) == 0)
			counts->edges[counts->edge_count - 1].count += counts->edges[i].count;
		else
			counts->edges[counts->edge_count++] = counts->edges[i];
	}
}

static bool expand_all(struct expansion *expansion)
{
	const struct run_counts *runs = expansion->runs;
	struct code_counts *counts = &expansion->counts;
	AUTO_FREE uint64_t *executions = calloc(runs->run_count, sizeof(*executions));
	AUTO_FREE uint64_t *lasts = calloc(runs->run_count, sizeof(*lasts));
	counts->edges = calloc(runs->link_count + 1, sizeof(*counts->edges));
	if (!executions || !lasts || !counts->edges)
		return false;
	for (size_t i = 0; i < runs->link_count; i++)
		executions[runs->links[i].to] += runs->links[i].count;
	for (size_t i = 1; i < runs->run_count; i++) {
		if (!expand(expansion, &runs->runs[i], executions[i], &lasts[i]))
			return false;
	}
	if (!counts->instructions)
		return true;
	qsort(counts->instructions, counts->instruction_count, sizeof(*counts->instructions),
	      compare_instructions);
	add_edges(runs, lasts, counts);
	return true;
}

struct trail_error *code_counts_make(const struct code_counts_request *request,
				     struct code_counts *out)
{
	struct run_counts runs = {0};
	struct expansion expansion = {.runs = &runs};
	struct trail_error *err = run_counts_make(request, &runs);
	if (!err && !expand_all(&expansion))
		err = error_no_memory();
	run_counts_release(&runs);
	pair_map_release(&expansion.places);
	if (err)
		code_counts_release(&expansion.counts);
	else
		*out = expansion.counts;
	return err;
}

struct trail_error *code_counts_sort(struct code_counts *counts)
{
	size_t size = counts->instruction_count * sizeof(*counts->instructions);
	if (!size)
		return NULL;
	AUTO_FREE struct counted_instruction *old = malloc(size);
	if (!old)
		return error_no_memory();
	memcpy(old, counts->instructions, size);
	qsort(counts->instructions, counts->instruction_count, sizeof(*old), compare_instructions);
	for (struct counted_edge *edge = counts->edges; edge < counts->edges + counts->edge_count;
	     edge++) {
		edge->from = (uint32_t)code_counts_from(counts, old[edge->from].module,
							old[edge->from].offset);
		edge->to = (uint32_t)code_counts_from(counts, old[edge->to].module,
						      old[edge->to].offset);
	}
	if (counts->edge_count)
		qsort(counts->edges, counts->edge_count, sizeof(*counts->edges), compare_edges);
	return NULL;
}

size_t code_counts_from(const struct code_counts *counts, uint32_t module, uint64_t offset)
{
	const struct counted_instruction wanted = {.offset = offset, .module = module};
	return COUNT_LEADING(counts->instruction_count,
			     compare_instructions(&counts->instructions[i], &wanted) < 0);
}

size_t code_counts_edges_from(const struct code_counts *counts, size_t instruction)
{
	return COUNT_LEADING(counts->edge_count, counts->edges[i].from < instruction);
}

void code_counts_release(struct code_counts *counts)
{
	free(counts->instructions);
	free(counts->edges);
}
