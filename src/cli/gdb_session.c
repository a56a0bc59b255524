#include "cli/gdb_session.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/record_summary.h"
#include "cli/terminal.h"
#include "gdb/live_target.h"

void gdb_session_notice(const char *message)
{
	print_notice("%s", message);
}

static struct trail_error *parse_start(const struct arguments *arguments, struct target_start *out)
{
	const char *at = argument_text(arguments, "at");
	uint64_t pid = argument_number(arguments, "pid", 0);
	*out = (struct target_start){pid < UINT32_MAX ? (uint32_t)pid : UINT32_MAX,
				     .at_beginning = at && strcmp(at, "begin") == 0};
	if (!at || out->at_beginning || strcmp(at, "end") == 0)
		return NULL;
	if (pid)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--at %s already says which process; leave out --pid", at);
	struct trail_error *error = trail_position_parse(at, &out->position);
	return error ? error_wrap(error, "--at takes begin, end or a position") : NULL;
}

struct trail_error *gdb_session_open_trail(const struct arguments *arguments, const char *path,
					   struct gdb_session *out)
{
	struct target_start start;
	struct trail_error *error = parse_start(arguments, &start);
	error = error ? error
		      : trail_target_open(path, start, argument_flag(arguments, "no-state"),
					  gdb_session_notice, &out->opened);
	out->target = out->opened.target;
	return error;
}

static struct trail_error *parse_process(char **words, int *out)
{
	char *end = NULL;
	long pid = words[0] ? strtol(words[0], &end, 10) : 0;
	if (pid <= 0 || pid > INT_MAX || *end || words[1])
		return error_new(TRAIL_ERROR_ARGUMENT, "--attach needs one process id, at the end");
	*out = (int)pid;
	return NULL;
}

struct trail_error *gdb_session_open_program(const struct arguments *arguments, char **words,
					     bool attaches, enum gdb_place place,
					     struct gdb_session *out)
{
	struct debuggee_options options = {
		.record = {.command = attaches ? NULL : words,
			   .output = argument_text(arguments, "output"),
			   .logs_state = !argument_flag(arguments, "no-state"),
			   .notify = gdb_session_notice},
		.shares_terminal = place == GDB_ON_THIS_TERMINAL,
		.takes_stdio = place == GDB_ON_STDIO,
	};
	if (argument_flag(arguments, "at") || argument_flag(arguments, "pid"))
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"--at and --pid are for a trail; a program starts at its beginning");
	if (options.record.output && strcmp(options.record.output, "-") == 0)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "the history is read back from the trail, so -o needs a file");
	if (attaches) {
		struct trail_error *error = parse_process(words, &options.record.pid);
		if (error)
			return error;
	}
	struct trail_error *error =
		live_target_create(&options, &out->target, &out->failure_status);
	if (!error && argument_flag(arguments, "stop-at-exit"))
		out->target->abilities |= TARGET_STOPS_AT_EXIT;
	return error;
}

static struct trail_error *finish_recording(struct target *target)
{
	struct record_outcome outcome;
	struct trail_error *error = live_target_finish(target, &outcome);
	if (!error)
		record_print_summary(&(struct record_options){0}, &outcome);
	free(outcome.path);
	return error;
}

int gdb_session_close(struct gdb_session *session, struct trail_error *error, int status)
{
	if (error)
		status = print_error(error);
	if (!session->target && session->failure_status)
		status = session->failure_status;
	if (session->target)
		free(session->target->traced);
	if (session->target && !session->opened.target &&
	    (error = finish_recording(session->target))) {
		print_error(error);
		status = RECORD_STATUS_FAILED;
	}
	trail_target_close(&session->opened);
	session->target = NULL;
	return status;
}
