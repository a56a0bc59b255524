#include <stdlib.h>
#include <string.h>

#include "base/suggest.h"
#include "cli/help.h"
#include "cli/options.h"
#include "cli/terminal.h"

/* Complains if there is none. */
static const struct command *find_command(const char *name)
{
	struct suggestion suggestion = {.typed = name};
	for (const struct command *const *command = commands; *command; command++) {
		if (strcmp((*command)->name, name) == 0)
			return *command;
		suggestion_consider(&suggestion, (*command)->name);
	}
	if (suggestion.best)
		print_notice("unknown command '%s'; did you mean '%s'?", name, suggestion.best);
	else if (name[0] == '-')
		print_notice("a command must come before the option %s", name);
	else
		print_notice("unknown command '%s'", name);
	print_line(stderr, STYLE_PLAIN, "Try 'backtrail --help'.");
	return NULL;
}

static int run_command(const struct command *command, char **words)
{
	struct arguments arguments;
	struct trail_error *error = arguments_parse(command, words, &arguments);
	int status = EXIT_SUCCESS;
	if (error)
		status = usage_error(command, "%s", trail_error_message(error));
	else if (argument_flag(&arguments, "help"))
		help_print_command(command);
	else
		status = command->run(&arguments);
	trail_error_destroy(error);
	arguments_release(&arguments);
	return status;
}

static int run_help(const char *topic)
{
	if (!topic) {
		help_print_overview(stdout);
		return EXIT_SUCCESS;
	}
	const struct command *command = find_command(topic);
	if (!command)
		return EXIT_USAGE;
	help_print_command(command);
	return EXIT_SUCCESS;
}

static int run(char **words)
{
	const char *first = words[0];
	if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
		print_line(stdout, STYLE_PLAIN, "backtrail " BACKTRAIL_VERSION);
		return EXIT_SUCCESS;
	}
	if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0)
		return run_help(words[1]);

	const struct command *command = find_command(first);
	return command ? run_command(command, words + 1) : EXIT_USAGE;
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		help_print_overview(stderr);
		return EXIT_USAGE;
	}
	return terminal_finish(run(argv + 1));
}
