#include "export/stack_watch.h"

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

void stack_watch_release(struct stack_watch *watch)
{
	stacks_destroy(watch->stacks);
}
