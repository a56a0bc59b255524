#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "cli/gdb_session.h"
#include "cli/options.h"
#include "cli/reader.h"
#include "cli/terminal.h"
#include "gdb/launch.h"

extern const struct command command_gdb;

static bool introduces_program(const char *word)
{
	return strcmp(word, "--") == 0 || strcmp(word, "--args") == 0 || strcmp(word, "-args") == 0;
}

static bool is_own_option(const char *word)
{
	size_t length = strcspn(word, "=");
	const struct command_option *option;
	for (size_t i = 0; (option = option_at(&command_gdb, i)); i++)
		if (word[1] == '-' ? length == strlen(option->name) + 2 &&
					     strncmp(word + 2, option->name, length - 2) == 0
				   : option->letter && word[1] == option->letter && !word[2])
			return true;
	return false;
}

/* GDB's options take one dash or two. */
static size_t count_gdb_words(const char *word)
{
	static const char *const with_values[] = {"annotate",
						  "b",
						  "baud",
						  "c",
						  "cd",
						  "command",
						  "core",
						  "D",
						  "d",
						  "data-directory",
						  "directory",
						  "e",
						  "early-init-command",
						  "early-init-eval-command",
						  "eiex",
						  "eix",
						  "eval-command",
						  "ex",
						  "exec",
						  "i",
						  "iex",
						  "init-command",
						  "init-eval-command",
						  "interpreter",
						  "ix",
						  "l",
						  "p",
						  "s",
						  "se",
						  "symbols",
						  "t",
						  "tty",
						  "ui",
						  "x"};
	if (introduces_program(word))
		return SIZE_MAX;
	if (word[0] != '-' || !word[1] || is_own_option(word))
		return 0;
	for (size_t i = 0; i < ARRAY_LENGTH(with_values); i++)
		if (strcmp(word + 1 + (word[1] == '-'), with_values[i]) == 0)
			return 2;
	return 1;
}

struct request {
	const char *trail;
	char **program;
};

/* Leaves only GDB's options among the operands. */
static struct trail_error *split(char **words, struct request *out)
{
	char **kept = words;
	while (*words && !introduces_program(*words)) {
		size_t count = count_gdb_words(*words);
		if (!count && out->trail)
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "unexpected argument '%s'; put -- before a program",
					 *words);
		if (!count)
			out->trail = *words++;
		for (; count && *words; count--)
			*kept++ = *words++;
	}
	out->program = *words ? words + 1 : NULL;
	*kept = NULL;
	if (out->program && (out->trail || !out->program[0]))
		return error_new(TRAIL_ERROR_ARGUMENT, "give either a trail, or -- and a program");
	return NULL;
}

static int run_gdb(const struct arguments *arguments)
{
	struct request request = {0};
	struct trail_error *error = split(arguments->operands, &request);
	if (error) {
		int status = usage_error(arguments->command, "%s", trail_error_message(error));
		trail_error_destroy(error);
		return status;
	}
	AUTO_FREE char *newest = NULL;
	struct gdb_session session = {0};
	bool attaches = argument_flag(arguments, "attach");
	char *process[] = {(char *)request.trail, NULL};
	if (request.program || attaches)
		error = gdb_session_open_program(arguments,
						 request.program ? request.program : process,
						 attaches, GDB_ON_THIS_TERMINAL, &session);
	else if (request.trail || !(error = reader_find_newest(&newest)))
		error = gdb_session_open_trail(arguments, newest ? newest : request.trail,
					       &session);

	struct gdb_launch launch = {argument_text(arguments, "gdb"), arguments->operands,
				    !argument_flag(arguments, "no-extension"), gdb_session_notice};
	int status = EXIT_FAILURE;
	error = error ? error : gdb_launch(session.target, &launch, &status);
	return gdb_session_close(&session, error, status);
}

const struct command command_gdb = {
	.name = "gdb",
	.summary = "Debug a trail, or a program while it is recorded, in GDB",
	.description =
		"Starts GDB at the end of the trail: on the thread that crashed, or else in the "
		"first process, just before it exits. GDB can then run backwards as well as "
		"forwards. Variables and watchpoints need a trail from `record --state`.\n"
		"With a program, starts it under GDB and records it, so that you can go back from "
		"any stop. With neither, takes the newest *.trail in the current folder.\n"
		"Options that are not listed here are passed on to GDB. Exits as GDB did.",
	.operands = OPERANDS_PROGRAM,
	.synopsis = "[OPTION]... [GDB-OPTION]... [TRAIL | -- PROGRAM [ARG]... | --attach PID]",
	.foreign_words = count_gdb_words,
	.options =
		(const struct command_option[]){
			GDB_SESSION_OPTIONS,
			{"gdb", .kind = OPTION_PATH, .value = "PROGRAM",
			 .help = "Run this in place of gdb, or of gdb-multiarch for another ISA."},
			{"no-extension", .help = "Don't load Backtrail's Python extension."},
			{0},
		},
	.examples =
		(const struct command_example[]){
			{"backtrail gdb crashy.trail", "Start at the crash."},
			{"backtrail gdb -batch -ex 'watch -l balance' -ex reverse-continue -ex bt",
			 "Show the last change to a variable, in the newest trail."},
			{"backtrail gdb -- ./program input", "Debug a program while recording it."},
			{0},
		},
	.run = run_gdb,
};
