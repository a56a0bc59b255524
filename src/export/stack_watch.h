/* One pass over the call stacks of an export's threads. */
#ifndef EXPORT_STACK_WATCH_H
#define EXPORT_STACK_WATCH_H

#include "analysis/profile_tally.h"
#include "analysis/stack_turns.h"
#include "export/export.h"

/* The first member of a client's context. */
struct stack_watch {
	const struct export_job *job;
	struct stacks *stacks;
	uint32_t *tickets; /* by the number of a fold's path */
	size_t ticket_capacity;
};

/* Makes room in `tickets` for the fold's paths. If memory runs out, it gives false, and clears the
 * tickets of the fold's frames. */
bool stack_watch_expect_fold(struct stack_watch *watch, const struct fold *fold,
			     struct frame *below);

/* Makes `stacks` on first use. Fills in the client's context and its handling of damage. */
struct trail_error *stack_watch_run(struct stack_watch *watch, const struct selection *threads,
				    struct pass_client client);

void stack_watch_release(struct stack_watch *watch);

#endif
