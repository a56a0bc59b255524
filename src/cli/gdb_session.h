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
		{"no-state", .help = "Use the flow alone: record no state, or ignore a trail's."}, \
	{ \
		"output", 'o', OPTION_PATH, "TRAIL", \
			.help = "With a program: keep its recording here." \
	}

struct gdb_session {
	struct target *target;
	struct trail_target opened; /* unless it is live */
};

struct trail_error *gdb_session_open_trail(const struct arguments *arguments, const char *path,
					   struct gdb_session *out);

/* Starts the program, stopped at its first instruction. `words` end with NULL. With `is_on_stdio`,
 * standard input and output are GDB's connection, and the program must have neither. */
struct trail_error *gdb_session_open_program(const struct arguments *arguments, char **words,
					     bool is_on_stdio, struct gdb_session *out);

/* Accepts a zeroed one. */
void gdb_session_close(struct gdb_session *session);

/* A gdb_notice_fn. */
void gdb_session_notice(const char *message);

#endif
