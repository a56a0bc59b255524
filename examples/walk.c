/* For each stream of a trail, counts the calls, then prints the last instructions, newest first.
 *
 *	cc walk.c $(pkg-config --cflags --libs backtrail) -o walk
 *	./walk TRAIL [HOW-MANY]
 */
#include <backtrail/cursor.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Names come from the recorded program, so keep control characters off the terminal. */
static void print_name(const char *name)
{
	for (; *name; name++)
		putchar(*name >= ' ' && *name <= '~' ? *name : '?');
}

static bool ends_in_call(const struct trail_step *step)
{
	/* A run may stop short of its block's last instruction. */
	return step->kind == TRAIL_STEP_RUN && step->first + step->count == step->block->count &&
	       (step->block->ending == TRAIL_ENDING_CALL ||
		step->block->ending == TRAIL_ENDING_INDIRECT_CALL);
}

/* Leaves the cursor at the end of its stream. */
static struct trail_error *count_calls(struct trail_cursor *cursor, uint64_t *calls)
{
	for (;;) {
		const struct trail_step *step;
		struct trail_error *error = trail_cursor_next(cursor, &step);
		if (error || step->kind == TRAIL_STEP_END)
			return error;
		*calls += ends_in_call(step);
	}
}

static void print_instruction(const struct trail *trail, const struct trail_step *run, uint32_t nth)
{
	uint64_t address = run->address;
	for (uint32_t i = 0; i < nth; i++)
		address += run->block->lengths[run->first + i];

	char text[TRAIL_POSITION_TEXT_SIZE];
	struct trail_position position = {run->position.stream, run->position.index + nth};
	const struct trail_module *module = trail_module_find(trail, run->block->module);
	printf("  %s 0x%" PRIx64 " ", trail_position_format(position, text), address);
	print_name(module ? module->path : "(no file)");
	putchar('\n');
}

static struct trail_error *print_last(const struct trail *trail, struct trail_cursor *cursor,
				      unsigned long wanted)
{
	while (wanted > 0) {
		const struct trail_step *step;
		struct trail_error *error = trail_cursor_prev(cursor, &step);
		if (error || step->kind == TRAIL_STEP_END)
			return error;
		if (step->kind == TRAIL_STEP_GAP)
			puts("  (instructions are missing here)");
		if (step->kind == TRAIL_STEP_RUN)
			for (uint32_t left = step->count; left > 0 && wanted > 0; wanted--)
				print_instruction(trail, step, --left);
	}
	return NULL;
}

static struct trail_error *show_stream(const struct trail *trail, const struct trail_stream *stream,
				       unsigned long wanted)
{
	struct trail_cursor *cursor;
	struct trail_position start = {stream->id, stream->first};
	struct trail_error *error = trail_cursor_create(trail, start, &cursor);
	if (error)
		return error;

	uint64_t calls = 0;
	error = count_calls(cursor, &calls);
	if (!error) {
		printf("stream %" PRIu32 " (", stream->id);
		print_name(stream->name);
		printf("): %" PRIu64 " instructions, %" PRIu64 " calls\n", stream->instructions,
		       calls);
		error = print_last(trail, cursor, wanted);
	}
	trail_cursor_destroy(cursor);
	return error;
}

int main(int argc, char **argv)
{
	char *rest = "";
	unsigned long wanted = argc == 3 ? strtoul(argv[2], &rest, 10) : 5;
	if (argc < 2 || argc > 3 || *rest) {
		fputs("usage: walk TRAIL [HOW-MANY]\n", stderr);
		return 2;
	}

	struct trail *trail = NULL;
	struct trail_error *error = trail_open(argv[1], &trail);
	for (size_t i = 0; !error && i < trail_problem_count(trail); i++)
		fprintf(stderr, "walk: warning: %s\n", trail_problem_at(trail, i)->message);
	for (size_t i = 0; !error && i < trail_stream_count(trail); i++)
		error = show_stream(trail, trail_stream_at(trail, i), wanted);
	trail_close(trail);
	if (!error)
		return 0;

	fprintf(stderr, "walk: %s\n", trail_error_message(error));
	trail_error_destroy(error);
	return 1;
}
