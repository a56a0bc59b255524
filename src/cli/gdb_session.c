#include "cli/gdb_session.h"

#include <string.h>

#include "cli/terminal.h"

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

struct trail_error *gdb_session_open_program(const struct arguments *arguments, char **words,
					     bool is_on_stdio, struct gdb_session *out)
{
	(void)arguments;
	(void)is_on_stdio;
	(void)out;
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "%s is not a trail; record it with `backtrail record --state`", words[0]);
}

void gdb_session_close(struct gdb_session *session)
{
	if (session->target && !session->opened.target)
		session->target->ops->destroy(session->target);
	trail_target_close(&session->opened);
	session->target = NULL;
}
