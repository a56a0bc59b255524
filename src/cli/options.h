/* Walking a command's table, and parsing a command line against it. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "cli/command.h"

/* The command's own options, then those that it shares with others. NULL after the last. */
const struct command_option *option_at(const struct command *command, size_t index);

struct option_text {
	char text[160];
};

/* "BACKTRAIL_NAME" */
struct option_text option_variable(const struct command_option *option);

/* The option's choices, set apart by `separator`. */
struct option_text option_choices(const struct command_option *option, const char *separator);

/* "[OPTION]... [TRAIL]" */
const char *command_synopsis(const struct command *command);

/* `words` follow the command's name and end with NULL; `*out` borrows and reorders them. Release
 * it even after a failure. */
struct trail_error *arguments_parse(const struct command *command, char **words,
				    struct arguments *out);
void arguments_release(struct arguments *arguments);

#endif
