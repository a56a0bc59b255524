/* Call stacks for a debugger, which asks about many neighbouring positions. One walk notes every
 * change in a window around a position, and then answers at no cost. */
#ifndef GDB_STACK_WINDOW_H
#define GDB_STACK_WINDOW_H

#include "analysis/stack.h"

struct stack_node {
	struct stack_frame frame;
	uint32_t depth;	 /* from 1 */
	uint32_t behind; /* how many nodes before this one its caller lies */
};

/* NULL for the outermost. */
static inline const struct stack_node *stack_node_caller(const struct stack_node *node)
{
	return node->behind ? node - node->behind : NULL;
}

struct stack_windows;

/* Borrows the trail and the symbols. */
struct trail_error *stack_windows_create(const struct trail *trail, struct symbols *symbols,
					 struct stack_windows **out);

/* Accepts NULL. */
void stack_windows_destroy(struct stack_windows *windows);

/* The innermost frame that the instruction runs in, or NULL; at the stream's end, the last one. It
 * lasts until the next call. */
struct trail_error *stack_windows_at(struct stack_windows *windows, struct trail_position at,
				     const struct stack_node **out);

#endif
