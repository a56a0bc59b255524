/* What `gdb` and `gdbserver` share: their options, and making the target. */
#ifndef CLI_GDB_SESSION_H
#define CLI_GDB_SESSION_H

#include "cli/command.h"
#include "gdb/trail_target.h"

#define GDB_SESSION_OPTIONS \
	{"at", .kind = OPTION_TEXT, .value = "POSITION", \
	 .help = "Start at STREAM:N, or at the process's `begin` or `end` (the default)."}, \
		{"pid", .kind = OPTION_NUMBER, .value = "PID", .minimum = 1, \
		 .help = "Debug this process of the trail. `backtrail info` lists them."}, \
		{"attach", .help = "Debug and record the running process whose id comes last."}, \
		{"stop-at-exit", .help = "With a program: stop just before it exits, so that you " \
					 "can still go back."}, \
		{"no-state", .help = "Use the flow alone: record no state, or ignore a trail's."}, \
	{ \
		"output", 'o', OPTION_PATH, "TRAIL", \
			.help = "With a program: record it here, not in a new file named after " \
				"it." \
	}

struct gdb_session {
	struct target *target;
	struct trail_target opened; /* unless it is live */
	int failure_status;	    /* to exit with, if a program could not be started */
};

enum gdb_place {
	GDB_ELSEWHERE,
	GDB_ON_THIS_TERMINAL,
	GDB_ON_STDIO, /* so the program must have neither standard input nor output */
};

struct trail_error *gdb_session_open_trail(const struct arguments *arguments, const char *path,
					   struct gdb_session *out);

/* Starts the program, stopped at its first instruction. `words` end with NULL. With `attaches`,
 * they are the id of a running process instead. */
struct trail_error *gdb_session_open_program(const struct arguments *arguments, char **words,
					     bool attaches, enum gdb_place place,
					     struct gdb_session *out);

/* Prints and consumes `error`, if any, and completes a program's trail. Returns what to exit with,
 * which is `status` if all went well. Accepts a zeroed session. */
int gdb_session_close(struct gdb_session *session, struct trail_error *error, int status);

/* A gdb_notice_fn. */
void gdb_session_notice(const char *message);

#endif
