/* For the system tests. Prints as JSON, for each thread of a trail, its stack in each probe(). */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <backtrail/trail.h>

#include "analysis/stack.h"
#include "base/json.h"
#include "isa/linux.h"

static void check(struct trail_error *error)
{
	if (error)
		errx(1, "%s", trail_error_message(error));
}

static bool is_probe(const struct trail_event *event)
{
	const struct syscall_info *call =
		event->kind == TRAIL_EVENT_SYSCALL
			? linux_syscall_to_print(event->syscall.isa, event->syscall.number)
			: NULL;
	return call && strcmp(call->name, "getpriority") == 0 &&
	       (uint32_t)event->syscall.arguments[0] == UINT32_MAX;
}

static void print_stack(struct json_writer *json, const struct call_stack *stack)
{
	json_open_array(json, NULL);
	for (const struct stack_frame *frame = stack->frames; frame < stack->frames + stack->depth;
	     frame++) {
		json_open_object(json, NULL);
		json_put_string(json, "name", frame->function->name);
		json_put_unsigned(json, "return_address", frame->return_address);
		json_put_bool(json, "inferred", frame->flags & STACK_INFERRED);
		json_put_bool(json, "tail_called", frame->flags & STACK_TAIL_CALLED);
		json_put_bool(json, "signal", frame->flags & STACK_SIGNAL);
		json_put_bool(json, "inherited", frame->flags & STACK_INHERITED);
		json_close_object(json);
	}
	json_close_array(json);
}

static void print_stream(struct json_writer *json, const struct trail *trail, struct stacks *stacks,
			 const struct trail_stream *stream)
{
	char tid[16];
	(void)snprintf(tid, sizeof(tid), "%u", stream->tid);
	json_open_array(json, tid);

	struct trail_events *events = NULL;
	check(trail_events_create(trail, (struct trail_position){stream->id, stream->first},
				  TRAIL_BEFORE_EVENTS, &events));
	for (const struct trail_event *event; check(trail_events_next(events, &event)), event;) {
		if (!is_probe(event))
			continue;
		struct call_stack stack = {0};
		check(stacks_at(stacks, event->position, &stack));
		print_stack(json, &stack);
		call_stack_release(&stack);
	}
	trail_events_destroy(events);
	json_close_array(json);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: print_stacks TRAIL");
	struct trail *trail = NULL;
	struct symbols *symbols = NULL;
	struct stacks *stacks = NULL;
	check(trail_open(argv[1], &trail));
	check(symbols_create(trail, NULL, &symbols));
	check(stacks_create(trail, symbols, NULL, &stacks));

	struct json_writer json = {.out = stdout};
	json_open_object(&json, NULL);
	for (size_t i = 0; i < trail_stream_count(trail); i++)
		print_stream(&json, trail, stacks, trail_stream_at(trail, i));
	json_close_object(&json);

	stacks_destroy(stacks);
	symbols_destroy(symbols);
	trail_close(trail);
	return 0;
}
