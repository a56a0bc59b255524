#include "export/stack_watch.h"

#include "base/array.h"

static void pass_damage(void *context, struct trail_error *error)
{
	const struct stack_watch *watch = context;
	watch->job->damage(watch->job->context, error);
}

struct trail_error *stack_watch_run(struct stack_watch *watch, const struct selection *threads,
				    struct pass_client client)
{
	const struct export_job *job = watch->job;
	struct trail_error *err = NULL;
	if (!watch->stacks)
		err = stacks_create(job->trail, job->symbols, job->progress, &watch->stacks);
	client.observer.context = watch;
	client.damage = pass_damage;
	return err ? err : stacks_pass(watch->stacks, threads, &client);
}

bool stack_watch_expect_fold(struct stack_watch *watch, const struct fold *fold,
			     struct frame *below)
{
	if (ARRAY_RESERVE(watch->tickets, watch->ticket_capacity,
			  (size_t)(fold->paths.end - fold->paths.first) + 1))
		return true;
	for (uint32_t i = fold->frames.first; i < fold->frames.end; i++)
		(++below)->ticket = 0;
	watch->stacks->tracker.out_of_memory = true;
	return false;
}

void stack_watch_release(struct stack_watch *watch)
{
	free(watch->tickets);
	stacks_destroy(watch->stacks);
}
