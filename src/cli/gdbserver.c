#include <fnmatch.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/gdb_session.h"
#include "cli/terminal.h"
#include "gdb/server.h"
#include "rsp/socket.h"

/* A damaged trail must not be taken for a program. */
static bool is_trail(const char *path)
{
	struct trail *trail = NULL;
	struct trail_error *error = trail_open(path, &trail);
	bool is_other = error && (trail_error_code(error) == TRAIL_ERROR_FOREIGN ||
				  trail_error_code(error) == TRAIL_ERROR_SYSTEM);
	trail_error_destroy(error);
	trail_close(trail);
	return !is_other || fnmatch("*.trail", path, 0) == 0;
}

/* IDEs and GDB's test suite wait for these words. */
static void announce(const struct rsp_listener *listener)
{
	if (listener->path[0])
		print_line(stderr, STYLE_PLAIN, "Listening on %s", listener->path);
	else
		print_line(stderr, STYLE_PLAIN, "Listening on port %u", listener->port);
}

/* Each GDB gets a trail afresh, and a program as the last one left it. */
static struct trail_error *serve(const struct arguments *arguments, struct rsp_listener *listener,
				 struct gdb_session *session)
{
	for (bool is_over = false;;) {
		announce(listener);
		int connection;
		struct trail_error *error = gdb_run_unattended(
			session->target, listener->descriptor, gdb_session_notice, &is_over);
		if (error || is_over || (error = rsp_listener_accept(listener, &connection)))
			return error;
		bool is_last = argument_flag(arguments, "once");
		if (is_last)
			rsp_listener_close(listener);
		else
			session->target->abilities |= TARGET_AWAITS_NEXT_GDB;
		error = gdb_serve(session->target, connection, connection, gdb_session_notice,
				  &is_over);
		close(connection);
		if (error || is_over || is_last)
			return error;
		if (!session->opened.target)
			continue;
		gdb_session_close(session, NULL, EXIT_SUCCESS);
		error = gdb_session_open_trail(arguments, arguments->operands[1], session);
		if (error)
			return error;
	}
}

static int run_gdbserver(const struct arguments *arguments)
{
	if (arguments->operand_count < 2)
		return usage_error(arguments->command, "%s is missing",
				   arguments->operand_count ? "TRAIL or PROGRAM" : "ADDRESS");
	const char *address = arguments->operands[0];
	char **words = arguments->operands + 1;
	bool attaches = strcmp(words[0], "--attach") == 0 && words[1];
	words += attaches || (strcmp(words[0], "--") == 0 && words[1]);
	attaches |= argument_flag(arguments, "attach");
	bool has_trail = !attaches && words == arguments->operands + 1 && is_trail(words[0]);
	if (has_trail && words[1])
		return usage_error(arguments->command,
				   "unexpected argument '%s'; options come before the address",
				   words[1]);

	bool is_on_stdio = strcmp(address, "-") == 0 || strcmp(address, "stdio") == 0;
	struct rsp_listener listener = {.descriptor = -1, .is_local = true};
	struct gdb_session session = {0};
	struct trail_error *error = is_on_stdio ? NULL : rsp_listen(address, &listener);
	if (!listener.is_local)
		print_warning("anyone who can reach %s can debug this, with no password", address);
	if (!error)
		error = has_trail ? gdb_session_open_trail(arguments, words[0], &session)
				  : gdb_session_open_program(
					    arguments, words, attaches,
					    is_on_stdio ? GDB_ON_STDIO : GDB_ELSEWHERE, &session);
	if (!error && attaches)
		print_line(stderr, STYLE_PLAIN, "Attached; pid = %s", words[0]);
	else if (!error && !has_trail)
		print_line(stderr, STYLE_PLAIN, "Process %s created; pid = %u", words[0],
			   session.target->stop.thread.pid);
	signal(SIGPIPE, SIG_IGN);
	if (!error)
		error = is_on_stdio ? gdb_serve_beside(session.target, STDIN_FILENO, STDOUT_FILENO,
						       gdb_session_notice, &(bool){false})
				    : serve(arguments, &listener, &session);
	rsp_listener_close(&listener);
	return gdb_session_close(&session, error, EXIT_SUCCESS);
}

const struct command command_gdbserver = {
	.name = "gdbserver",
	.summary = "Serve a trail, or a program while it is recorded, to a GDB or an IDE",
	.description =
		"Speaks GDB's remote protocol, as gdbserver does, with reverse execution. A trail "
		"starts at its end, and a program at its first instruction.\n"
		"ADDRESS is [HOST]:PORT, the path of a Unix socket, or - for standard input and "
		"output. With no host, only this machine can connect. Port 0 picks a free one.",
	.operands = OPERANDS_PROGRAM,
	.synopsis = "[OPTION]... ADDRESS (TRAIL | PROGRAM [ARG]... | --attach PID)",
	.options =
		(const struct command_option[]){
			{"once", .help = "Exit when the first GDB disconnects."},
			GDB_SESSION_OPTIONS,
			{"no-startup-with-shell",
			 .help = "Accepted as by gdbserver. No shell is ever used."},
			{0},
		},
	.examples =
		(const struct command_example[]){
			{"backtrail gdbserver :1234 crashy.trail",
			 "Wait for `target remote :1234`."},
			{"backtrail gdbserver --once :1234 ./program input",
			 "Debug a program while recording it."},
			{0},
		},
	.run = run_gdbserver,
};
