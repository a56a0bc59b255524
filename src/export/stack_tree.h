/* What was spent under each distinct call stack, in bounded memory. */
#ifndef EXPORT_STACK_TREE_H
#define EXPORT_STACK_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Past this many, pruning is due. */
#define STACK_TREE_NODES_MAX (1u << 18)
#define STACK_TREE_DEPTH_MAX 1024u

enum {
	STACK_TREE_ROOT,
	STACK_TREE_SINK, /* stands for every frame past the greatest depth; its total means nothing
			  */
	STACK_TREE_FIRST,
};

struct stack_node {
	uint32_t parent; /* comes before it */
	uint32_t name;	 /* the caller's own number */
	uint64_t total;
};

struct stack_node_notes {
	uint64_t pruned; /* the part of its total that was in children that are gone */
	uint32_t depth;
	bool is_pinned; /* the next pruning keeps it */
};

struct stack_tree {
	struct stack_node *nodes;
	struct stack_node_notes *notes;
	size_t count;
	uint32_t *slots; /* a hash table of nodes, with 0 for none */
	uint32_t mask;
	bool was_pruned;
	bool was_too_deep;
	bool out_of_memory;
};

/* For a zeroed tree, or one in use. False if memory runs out. */
bool stack_tree_open(struct stack_tree *tree);
void stack_tree_release(struct stack_tree *tree);

static inline uint32_t *stack_tree_slot(const struct stack_tree *tree, uint32_t parent,
					uint32_t name)
{
	uint64_t hash = ((uint64_t)name << 24 ^ parent) * 0x9e3779b97f4a7c15 >> 36;
	for (;; hash++) {
		uint32_t *slot = &tree->slots[hash & tree->mask];
		const struct stack_node *node = &tree->nodes[*slot];
		if (__builtin_expect(node->parent == parent && node->name == name, 1) || !*slot)
			return slot;
	}
}

uint32_t stack_tree_add(struct stack_tree *tree, uint32_t parent, uint32_t name);

/* It may move the nodes. */
static inline uint32_t stack_tree_child(struct stack_tree *tree, uint32_t parent, uint32_t name)
{
	uint32_t node = *stack_tree_slot(tree, parent, name);
	return __builtin_expect(node != 0, 1) ? node : stack_tree_add(tree, parent, name);
}

/* Drops the cheapest nodes, so that at most half of the most remain, and numbers the rest anew. */
void stack_tree_prune(struct stack_tree *tree);

#endif
