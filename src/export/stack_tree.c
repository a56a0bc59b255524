#include "export/stack_tree.h"

#include <stdlib.h>
#include <string.h>

#define SLOTS_AT_FIRST 4096u
#define SLOTS_PER_NODE 4u

static void index_nodes(struct stack_tree *tree)
{
	memset(tree->slots, 0, ((size_t)tree->mask + 1) * sizeof(*tree->slots));
	for (uint32_t i = STACK_TREE_FIRST; i < tree->count; i++)
		*stack_tree_slot(tree, tree->nodes[i].parent, tree->nodes[i].name) = i;
}

static bool resize(struct stack_tree *tree, size_t slot_count)
{
	size_t capacity = slot_count / SLOTS_PER_NODE;
	struct stack_node *nodes = reallocarray(tree->nodes, capacity, sizeof(*nodes));
	tree->nodes = nodes ? nodes : tree->nodes;
	struct stack_node_notes *notes = reallocarray(tree->notes, capacity, sizeof(*notes));
	tree->notes = notes ? notes : tree->notes;
	uint32_t *slots = reallocarray(tree->slots, slot_count, sizeof(*slots));
	tree->slots = slots ? slots : tree->slots;
	if (!nodes || !notes || !slots) {
		tree->out_of_memory = true;
		return false;
	}
	tree->mask = (uint32_t)slot_count - 1;
	index_nodes(tree);
	return true;
}

bool stack_tree_open(struct stack_tree *tree)
{
	if (tree->count)
		return true;
	if (!resize(tree, SLOTS_AT_FIRST))
		return false;
	tree->nodes[STACK_TREE_ROOT] = tree->nodes[STACK_TREE_SINK] = (struct stack_node){0};
	tree->notes[STACK_TREE_ROOT] = (struct stack_node_notes){0};
	tree->notes[STACK_TREE_SINK] = (struct stack_node_notes){.depth = STACK_TREE_DEPTH_MAX};
	tree->count = STACK_TREE_FIRST;
	return true;
}

void stack_tree_release(struct stack_tree *tree)
{
	free(tree->nodes);
	free(tree->notes);
	free(tree->slots);
}

uint32_t stack_tree_add(struct stack_tree *tree, uint32_t parent, uint32_t name)
{
	uint32_t depth = tree->notes[parent].depth;
	size_t slot_count = (size_t)tree->mask + 1;
	tree->was_too_deep |= depth == STACK_TREE_DEPTH_MAX;
	if (depth == STACK_TREE_DEPTH_MAX ||
	    (tree->count == slot_count / SLOTS_PER_NODE && !resize(tree, 2 * slot_count)))
		return STACK_TREE_SINK;
	uint32_t node = (uint32_t)tree->count++;
	tree->nodes[node] = (struct stack_node){parent, name, 0};
	tree->notes[node] = (struct stack_node_notes){.depth = depth + 1};
	return *stack_tree_slot(tree, parent, name) = node;
}

static unsigned magnitude(uint64_t total)
{
	return total ? 64 - (unsigned)__builtin_clzll(total) : 0;
}

/* The least magnitude that is kept. No child's is above its parent's. */
static unsigned find_cutoff(const struct stack_tree *tree)
{
	size_t counts[65] = {0};
	for (size_t i = STACK_TREE_FIRST; i < tree->count; i++)
		counts[magnitude(tree->nodes[i].total)]++;
	unsigned cutoff = 65;
	for (size_t kept = 0; cutoff && (kept += counts[cutoff - 1]) <= STACK_TREE_NODES_MAX / 2;)
		cutoff--;
	return cutoff;
}

void stack_tree_prune(struct stack_tree *tree)
{
	const uint32_t gone = UINT32_MAX;
	uint32_t *renumbered = tree->slots; /* they are about to be filled anew */
	unsigned cutoff = find_cutoff(tree);
	uint32_t kept = STACK_TREE_FIRST;
	renumbered[STACK_TREE_ROOT] = STACK_TREE_ROOT;
	for (size_t i = STACK_TREE_FIRST; i < tree->count; i++) {
		struct stack_node node = tree->nodes[i];
		node.parent = renumbered[node.parent];
		renumbered[i] = gone;
		if (node.parent == gone)
			continue;
		if (magnitude(node.total) < cutoff && !tree->notes[i].is_pinned) {
			tree->notes[node.parent].pruned += node.total;
			continue;
		}
		tree->nodes[kept] = node;
		tree->notes[kept] = tree->notes[i];
		tree->notes[kept].is_pinned = false;
		renumbered[i] = kept++;
	}
	tree->count = kept;
	tree->was_pruned = true;
	index_nodes(tree);
}
