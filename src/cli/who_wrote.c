#include "analysis/expression.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/crash_view.h"
#include "cli/terminal.h"
#include "cli/write_view.h"

enum {
	FRAMES_OF_WRITE = 48,
	FRAMES_OF_LINK = 6,
	LISTED_STACKS_MAX = 1000,
};

struct question {
	struct reader *reader;
	struct trail_replay *replay;
	struct write_printer printer;
	struct json_writer json;
	struct trail_position position;
	struct moment before;
	struct location location;
	uint64_t listed;
};

static bool note_progress(void *context, uint64_t instructions)
{
	(void)context;
	progress_add(instructions);
	return true;
}

/* `*is_end` tells that the user named no position, and nothing crashed. */
static struct trail_error *choose_position(const struct reader *reader, struct trail_position *out,
					   bool *is_end)
{
	const char *before = argument_text(reader->arguments, "before");
	const struct selection *selection = &reader->selection;
	if (argument_text(reader->arguments, "from"))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "who-wrote looks back to the beginning; leave out --from");
	if (!selection->count)
		return error_new(TRAIL_ERROR_RANGE, "%s holds no instructions", reader->path);
	const struct selection_range *crashed =
		before ? NULL : crash_find(reader->trail, selection);
	const struct selection_range *range = crashed ? crashed : selection->ranges;
	*out = (struct trail_position){range->stream, range->to};
	*is_end = !before && !crashed && !argument_text(reader->arguments, "to") &&
		  !argument_text(reader->arguments, "stream");
	if (!before || (selection->count == 1 && text_to_number(before, &out->index)))
		return NULL;
	struct trail_error *error = trail_position_parse(before, out);
	return error ? error_wrap(error, "--before") : NULL;
}

static void print_write(struct question *question, const struct write_view *view, size_t frames)
{
	write_print_location(&question->printer, view->location, view->site.position);
	print_spaces(stdout, 1);
	write_print_writer(&question->printer, view);
	write_print_details(&question->printer, view);
	if (view->stack.depth && frames)
		crash_print_stack(stdout, question->reader->symbols, &view->stack, frames);
}

static struct trail_error *show_last(struct question *question)
{
	struct write write;
	struct write_view view = {0};
	struct trail_error *error =
		write_find_last(question->replay, question->location, question->before, &write);
	if (!error)
		error = write_view_make(&question->printer, write.location, &write.hit, true,
					&view);
	progress_stop();
	if (!error && question->reader->json) {
		json_open_object(&question->json, NULL);
		json_put_position(&question->json, "before", question->position);
		write_put(&question->json, &question->printer, &view);
		json_close_object(&question->json);
	} else if (!error) {
		if (write.location.address != question->location.address)
			print_line(stdout, STYLE_PLAIN,
				   "The memory was moved there by mremap. Before:");
		print_write(question, &view, FRAMES_OF_WRITE);
	}
	write_view_release(&view);
	return error;
}

static struct trail_error *list_write(void *context, const struct watch_hit *hit)
{
	struct question *question = context;
	struct write_view view;
	bool with_stack = question->reader->json && question->listed < LISTED_STACKS_MAX;
	struct trail_error *error =
		write_view_make(&question->printer, question->location, hit, with_stack, &view);
	question->listed++;
	progress_erase();
	if (!error && question->reader->json) {
		json_open_object(&question->json, NULL);
		write_put(&question->json, &question->printer, &view);
		json_close_object(&question->json);
	} else if (!error) {
		write_print_row(&question->printer, &view);
	}
	write_view_release(&view);
	return error;
}

static struct trail_error *show_all(struct question *question)
{
	struct watched watched = {question->location.address, question->location.size, false};
	struct trail_error *error =
		watch_find_all(question->replay, watched, question->before, list_write, question);
	progress_stop();
	if (!error && !question->listed && !question->reader->json)
		print_line(stdout, STYLE_PLAIN, "That memory was never mapped.");
	return error;
}

static void put_link(struct question *question, const struct link *link,
		     const struct write_view *view)
{
	static const char *const kinds[] = {"origin", "copy", "adjustment"};
	struct json_writer *json = &question->json;
	json_open_object(json, NULL);
	write_put(json, &question->printer, view);
	json_put_string(json, "kind", kinds[link->kind]);
	if (link->kind != LINK_ORIGIN) {
		json_open_object(json, "source");
		write_put_location(json, link->source);
		json_close_object(json);
	}
	json_close_object(json);
}

static struct trail_error *show_chain(struct question *question)
{
	struct chain chain = {question->location, question->before, .length = 0};
	struct trail_error *error = NULL;
	struct link link = {0};
	while (!error && !chain.has_ended &&
	       !(error = chain_next(question->replay, &chain, &link))) {
		struct write_view view;
		bool is_origin = link.kind == LINK_ORIGIN;
		error = write_view_make(&question->printer, link.write.location, &link.write.hit,
					true, &view);
		progress_erase();
		if (!error && question->reader->json) {
			put_link(question, &link, &view);
		} else if (!error) {
			print_write(question, &view,
				    link.write.location.is_register && !is_origin ? 0
										  : FRAMES_OF_LINK);
			print_newline(stdout);
		}
		write_view_release(&view);
	}
	progress_stop();
	if (!error && !question->reader->json)
		print_line(
			stdout, STYLE_PLAIN, "%s",
			link.kind == LINK_ORIGIN
				? "The value began there."
				: "The chain goes on; to follow it, ask --before that position.");
	return error;
}

/* The list is closed even after a failure, so that what was found stays readable. */
static struct trail_error *show_list(struct question *question, const char *key,
				     struct trail_error *(*show)(struct question *))
{
	struct json_writer *json = &question->json;
	if (!question->reader->json)
		return show(question);
	json_open_object(json, NULL);
	json_put_position(json, "before", question->position);
	write_put_location(json, question->location);
	json_open_array(json, key);
	struct trail_error *error = show(question);
	json_close_array(json);
	json_close_object(json);
	return error;
}

static struct trail_error *answer(struct question *question)
{
	struct reader *reader = question->reader;
	struct expression expression;
	bool is_end = false;
	struct trail_error *error = expression_parse(reader->arguments->operands[0], &expression);
	error = error ? error : choose_position(reader, &question->position, &is_end);
	error = error ? error
		      : moment_at(question->replay, question->position, false, &question->before);
	if (error)
		return error;
	progress_start("Replaying", 2 * trail_info(reader->trail)->instructions);
	error = expression_locate(&expression, question->replay, reader->symbols,
				  question->position, &question->location);
	if (error)
		return error;

	/* Other threads may outlive the first. */
	if (is_end && !question->location.is_register)
		question->before.goal = GOAL_NONE;
	if (argument_flag(reader->arguments, "chain"))
		return show_list(question, "chain", show_chain);
	if (!argument_flag(reader->arguments, "all"))
		return show_last(question);
	return question->location.is_register
		       ? error_new(
				 TRAIL_ERROR_ARGUMENT,
				 "--all is for memory; follow a register with --chain or --before")
		       : show_list(question, "writes", show_all);
}

static struct trail_error *read_who_wrote(struct reader *reader)
{
	struct question question = {reader, .json.out = stdout};
	struct stacks *stacks = NULL;
	struct trail_replay_options options = {sizeof(options), .progress = note_progress};
	struct trail_error *error = trail_replay_create(reader->trail, &options, &question.replay);
	error = error ? error : stacks_create(reader->trail, reader->symbols, NULL, &stacks);
	if (!error && trail_stream_count(reader->trail))
		error = write_printer_start(reader, stacks, stdout, &question.printer);
	error = error ? error : answer(&question);
	write_printer_release(&question.printer);
	stacks_destroy(stacks);
	trail_replay_destroy(question.replay);
	return error;
}

static int run_who_wrote(const struct arguments *arguments)
{
	struct expression expression;
	struct trail_error *error = expression_parse(arguments->operands[0], &expression);
	if (!error)
		return reader_run(arguments, read_who_wrote);
	int status = usage_error(arguments->command, "%s", trail_error_message(error));
	trail_error_destroy(error);
	return status;
}

static const struct command_option options[] = {
	{"before", 0, OPTION_TEXT, "POSITION",
	 .help = "Look back from STREAM:N. The default is the crash, or else the end."},
	{"all", 'a', .group = 1, .help = "List every write to the memory, oldest first."},
	{"chain", 'c', .group = 1,
	 .help = "Follow the value back through loads, stores and copies, to where it was made."},
	{0},
};

const struct command command_who_wrote = {
	.name = "who-wrote",
	.summary = "Find the last write to some memory or a register",
	.description =
		"Replays a trail from `record --state`, and prints the last write before a "
		"position: "
		"its thread, call stack and source line, and the old and new value. It sees "
		"string, "
		"vector and masked stores, and the kernel's writes.\n"
		"EXPRESSION is an address (0x4040a0), a global variable or a member (table, "
		"head->next, grid[2].x), a register (rax), or "
		"what one of the last two points to (*rdi). +OFFSET may follow, and then :SIZE, in "
		"bytes. The size is otherwise the variable's, or 8.\n"
		"Replaying runs the trail's code, though none of its system calls.",
	.operands = OPERANDS_TRAIL,
	.subject = "EXPRESSION",
	.options = options,
	.examples =
		(const struct command_example[]){
			{"backtrail who-wrote counter", "The last write to a global variable."},
			{"backtrail who-wrote 0x55555555a2b0:4 --before 2:81000",
			 "To four bytes, before a position."},
			{"backtrail who-wrote --all table+16:8", "Every write to one element."},
			{"backtrail who-wrote --chain rdi",
			 "Where a register's value at the crash came from."},
			{0},
		},
	.run = run_who_wrote,
};
