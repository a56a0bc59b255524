/* Finding the program as a shell would, and starting the runtime on it. */
#ifndef RECORD_LAUNCH_H
#define RECORD_LAUNCH_H

#include <signal.h>

#include "engine/exec_plan.h"
#include "record/segment.h"

struct program {
	struct exec_plan plan;
	char path[PATH_BYTES];
	char *const *command;
	bool needs_shell; /* it is text with no #! line */
};

/* What the recorder was given and has changed, for the program to get as it was. */
struct inheritance {
	sigset_t mask;
	struct sigaction child_action;
	bool output_to_stderr;
	bool has_no_input;
	bool is_debugged; /* so its addresses repeat, and it dies with the launching thread */
};

/* On failure, `*status` is the one to exit with. */
struct trail_error *program_find(char *const *command, struct program *program, int *status);
void program_release(struct program *program);

struct trail_error *program_launch(const struct program *program, const struct segment *segment,
				   const struct inheritance *inheritance, pid_t *out);

/* Turns this process into the program, with no recorder. Returns only on failure. */
NEVER_NULL struct trail_error *program_become(const struct program *program,
					      struct channel *header);

/* Starts any file, with these signals blocked. `name` is for messages. */
struct trail_error *launch_file(const char *name, const char *path, const char **arguments,
				uint64_t mask, const struct inheritance *inheritance, pid_t *out);

#endif
