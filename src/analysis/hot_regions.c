#include "analysis/hot_regions.h"

#include "base/array.h"
#include "base/cleanup.h"

struct candidate {
	struct hot_region region;
	bool is_inside; /* another that fits, and so adds nothing to the coverage */
};

struct finder {
	const struct hot_request *request;
	struct candidate *candidates;
	size_t count, capacity;
};

struct weighed {
	const struct symbol_function *function;
	uint64_t weight;
};

static int compare_weighed(const void *left, const void *right)
{
	return COMPARE(((const struct weighed *)right)->weight,
		       ((const struct weighed *)left)->weight);
}

static int compare_candidates(const void *left, const void *right)
{
	const struct hot_region *a = left, *b = right;
	return a->weight != b->weight ? COMPARE(b->weight, a->weight)
	       : a->depth != b->depth ? COMPARE(a->depth, b->depth)
				      : COMPARE(a->address, b->address);
}

static bool fits(const struct hot_request *request, uint64_t size)
{
	return size >= request->size_min && size <= request->size_max;
}

static bool add(struct finder *finder, struct hot_region region, bool is_inside)
{
	if (!ARRAY_RESERVE(finder->candidates, finder->capacity, finder->count + 1))
		return false;
	finder->candidates[finder->count++] = (struct candidate){region, is_inside};
	return true;
}

static struct hot_region describe(const struct graph *graph, uint32_t head, uint32_t size,
				  uint64_t weight)
{
	const struct graph_block *block = &graph->blocks[head];
	const struct counted_instruction *first = &graph->instructions[block->first];
	uint64_t count = graph->is_estimate ? 0 : block->count;
	return (struct hot_region){graph->function, 0,	    size,  first->offset,
				   first->address,  weight, count, count};
}

static bool add_graph(struct finder *finder, const struct graph *graph)
{
	const struct hot_request *request = finder->request;
	uint32_t entry = graph->entry == GRAPH_NONE ? 0 : graph->entry;
	struct hot_region whole =
		describe(graph, entry, (uint32_t)graph->instruction_count, graph->weight);
	bool lists_whole = request->lists_functions && fits(request, whole.size);
	bool is_whole = true;
	for (const struct graph_loop *loop = graph->loops; loop < graph->loops + graph->loop_count;
	     loop++) {
		struct hot_region region = describe(graph, loop->head, loop->size, loop->weight);
		bool is_inside = lists_whole;
		for (uint32_t at = loop->parent; at != GRAPH_NONE; at = graph->loops[at].parent)
			is_inside |= fits(request, graph->loops[at].size);
		region.depth = loop->depth;
		region.entries = loop->entries;
		whole.entries = loop->head == entry ? loop->entries : whole.entries;
		if (request->lists_loops && loop->weight && fits(request, loop->size))
			is_whole &= add(finder, region, is_inside);
	}
	whole.iterations = 0;
	return is_whole && (!lists_whole || add(finder, whole, false));
}

/* Returns how many of the candidates the list takes, and whether they are enough. */
static size_t take(const struct finder *finder, uint64_t total, uint64_t *covered, bool *is_enough)
{
	size_t count = 0;
	*covered = 0;
	*is_enough = false;
	for (; count < finder->count; count++) {
		const struct candidate *next = &finder->candidates[count];
		*is_enough = count == finder->request->most ||
			     (!next->is_inside &&
			      (double)*covered >= finder->request->coverage * (double)total);
		if (*is_enough)
			break;
		*covered += next->is_inside ? 0 : next->region.weight;
	}
	return count;
}

static struct weighed *weigh_functions(const struct graph_source *source, size_t *count)
{
	const struct code_counts *counts = source->counts;
	struct weighed *items = NULL;
	size_t capacity = 0;
	*count = 0;
	for (size_t i = 0; i < counts->instruction_count; i++) {
		const struct counted_instruction *at = &counts->instructions[i];
		const struct symbol_function *function =
			symbols_function(source->symbols, at->module, at->offset, NULL);
		if (!ARRAY_RESERVE(items, capacity, (size_t)function->id + 1)) {
			free(items);
			return NULL;
		}
		while (*count <= function->id)
			items[(*count)++] = (struct weighed){0};
		items[function->id].function = function;
		items[function->id].weight += at->count;
	}
	if (items)
		qsort(items, *count, sizeof(*items), compare_weighed);
	return items;
}

/* No region outweighs its function, so the lighter functions need no graph. */
struct trail_error *hot_regions_find(const struct graph_source *source,
				     const struct hot_request *request, struct hot_regions *out)
{
	struct finder finder = {.request = request};
	size_t count;
	AUTO_FREE struct weighed *functions = weigh_functions(source, &count);
	struct trail_error *err =
		functions || !source->counts->instruction_count ? NULL : error_no_memory();
	bool is_enough = false;
	for (size_t i = 0; !err && functions && i < count && functions[i].weight; i++) {
		if (is_enough && finder.candidates[out->count].region.weight >= functions[i].weight)
			break;
		AUTO_GRAPH struct graph graph = {0};
		err = graph_make(source, functions[i].function, &graph);
		if (!err && !add_graph(&finder, &graph))
			err = error_no_memory();
		if (finder.candidates && ((i & (i + 1)) == 0 || i % 64 == 0)) {
			qsort(finder.candidates, finder.count, sizeof(*finder.candidates),
			      compare_candidates);
			out->count =
				take(&finder, source->counts->total, &out->covered, &is_enough);
		}
	}
	if (finder.candidates)
		qsort(finder.candidates, finder.count, sizeof(*finder.candidates),
		      compare_candidates);
	out->count = take(&finder, source->counts->total, &out->covered, &is_enough);
	out->items = calloc(out->count + 1, sizeof(*out->items));
	for (size_t i = 0; out->items && finder.candidates && i < out->count; i++)
		out->items[i] = finder.candidates[i].region;
	free(finder.candidates);
	return err || out->items ? err : error_no_memory();
}
