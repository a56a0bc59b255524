/* One post-dominator, in time linear in the function: take any path to the exit, and find its first
 * node that no detour passes by. */
#include "analysis/shared_code.h"
#include "base/array.h"
#include "base/cleanup.h"

/* Node 0 is the exit, and node 1 leads to both starting points. */
enum {
	EXIT,
	SOURCE
};

struct node {
	uint32_t instruction;
	uint32_t parent; /* on a shortest path from the source */
	uint32_t rank;	 /* on the chosen path, from 1; 0 if it is off it */
	bool is_visited;
	size_t first_target;
	size_t target_count;
};

struct region {
	const struct shared_code *code;
	struct pair_map numbers;
	struct node *nodes;
	size_t count;
	size_t capacity;
	uint32_t *targets;
	size_t target_count;
	size_t target_capacity;
	uint32_t last; /* a node that leads to the exit */
};

static bool link_to(struct region *region, uint32_t from, uint32_t instruction)
{
	struct pair key = {instruction, 0};
	uint32_t to = instruction ? pair_map_get(&region->numbers, key) : EXIT;
	if (instruction && !to) {
		to = (uint32_t)region->count;
		if (!ARRAY_RESERVE(region->nodes, region->capacity, region->count + 1) ||
		    !pair_map_add(&region->numbers, key, to))
			return false;
		region->nodes[region->count++] = (struct node){instruction, .parent = from};
	}
	if (to == EXIT && !region->last)
		region->last = from;
	if (!ARRAY_RESERVE(region->targets, region->target_capacity, region->target_count + 1))
		return false;
	region->targets[region->target_count++] = to;
	region->nodes[from].target_count++;
	return true;
}

static bool in_one_function(const struct shared_code *code, uint32_t a, uint32_t b)
{
	return a && b && code->instructions[a].key.first == code->instructions[b].key.first &&
	       code->instructions[a].function == code->instructions[b].function;
}

/* A crash, and a call that never came back, lead nowhere, so they don't count as ways out. */
static bool expand(struct region *region, uint32_t node)
{
	const struct shared_code *code = region->code;
	uint32_t from = region->nodes[node].instruction;
	uint8_t ending = code->instructions[from].ending;
	region->nodes[node].first_target = region->target_count;
	if (ending == TRAIL_ENDING_CALL || ending == TRAIL_ENDING_INDIRECT_CALL ||
	    ending == TRAIL_ENDING_SYSCALL) {
		uint32_t next = shared_code_after(code, from);
		return !in_one_function(code, from, next) || link_to(region, node, next);
	}
	if (ending == TRAIL_ENDING_RETURN)
		return link_to(region, node, 0);
	for (uint32_t edge = code->instructions[from].first_edge; edge;
	     edge = code->edges[edge].next) {
		uint32_t to = code->edges[edge].to;
		if (!link_to(region, node, in_one_function(code, from, to) ? to : 0))
			return false;
	}
	return true;
}

static bool explore(struct region *region, uint32_t a, uint32_t b)
{
	if (!ARRAY_RESERVE(region->nodes, region->capacity, 2))
		return false;
	region->nodes[EXIT] = region->nodes[SOURCE] = (struct node){0};
	region->count = 2;
	if (!link_to(region, SOURCE, a) || !link_to(region, SOURCE, b))
		return false;
	for (uint32_t node = SOURCE + 1; node < region->count; node++)
		if (!expand(region, node))
			return false;
	/* A function that never returned is taken to end at its furthest instruction. */
	if (!region->last)
		region->last = (uint32_t)region->count - 1;
	return true;
}

/* The furthest rank that can be reached from the node without passing along the path. */
static uint32_t reach_from(struct region *region, uint32_t start, uint32_t *pending)
{
	uint32_t furthest = 0;
	size_t count = 0;
	for (pending[count++] = start; count;) {
		const struct node *node = &region->nodes[pending[--count]];
		for (size_t i = 0; i < node->target_count; i++) {
			uint32_t number = region->targets[node->first_target + i];
			struct node *target = &region->nodes[number];
			furthest = target->rank > furthest ? target->rank : furthest;
			if (!target->rank && !target->is_visited)
				pending[count++] = number;
			target->is_visited = true;
		}
	}
	return furthest;
}

static bool find_join(struct region *region, uint32_t *out)
{
	AUTO_FREE uint32_t *path = calloc(2 * region->count + 1, sizeof(*path));
	if (!path)
		return false;
	uint32_t length = 0;
	for (uint32_t node = region->last; node; node = region->nodes[node].parent)
		length++;
	region->nodes[EXIT].rank = length + 1;
	for (uint32_t node = region->last, rank = length; node; node = region->nodes[node].parent) {
		path[rank] = node;
		region->nodes[node].rank = rank--;
	}
	*out = 0;
	for (uint32_t rank = 1, reach = 0; rank <= length && !*out; rank++) {
		if (rank > 1 && reach <= rank)
			*out = region->nodes[path[rank]].instruction;
		uint32_t further = reach_from(region, path[rank], path + length + 1);
		reach = further > reach ? further : reach;
	}
	return true;
}

struct trail_error *shared_code_join(struct shared_code *code, uint32_t a, uint32_t b,
				     uint32_t *out)
{
	uint32_t join = 0;
	uint32_t known = pair_map_get(&code->joins, (struct pair){a, b});
	if (known || !in_one_function(code, a, b)) {
		*out = known ? known - 1 : 0;
		return NULL;
	}
	struct region region = {.code = code};
	bool done = explore(&region, a, b) && find_join(&region, &join) &&
		    pair_map_add(&code->joins, (struct pair){a, b}, join + 1);
	pair_map_release(&region.numbers);
	free(region.nodes);
	free(region.targets);
	if (!done)
		return error_no_memory();
	*out = join;
	return NULL;
}
