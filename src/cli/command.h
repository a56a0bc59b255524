/* A command is a table. Parsing, BACKTRAIL_<OPTION> variables, --help, the man page and shell
 * completion all come from it.
 *
 * To add one, write src/cli/NAME.c with a line that starts `const struct command command_NAME`.
 * The build finds it there. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
	EXIT_USAGE = 2
};

enum option_kind {
	OPTION_FLAG,
	OPTION_TEXT,
	OPTION_PATH,   /* text that completes as a file name */
	OPTION_NUMBER, /* decimal, at least `minimum` */
	OPTION_CHOICE, /* one of `choices` */
	OPTION_LIST,   /* items between commas; repeating the option adds more */
};

struct command_option {
	const char *name; /* without the dashes */
	char letter;	  /* or 0 */
	enum option_kind kind;
	const char *value;	    /* its placeholder in help, such as "N" */
	const char *const *choices; /* ends with NULL */
	uint64_t minimum;
	bool is_optional; /* the value is, so it can only be given with = */
	unsigned group;	  /* options that share a group other than 0 exclude each other */
	const char *help; /* whole sentences */
};

struct command_example {
	const char *line; /* starts with "backtrail" */
	const char *help;
};

enum command_operands {
	OPERANDS_NONE,
	OPERANDS_TRAIL,	   /* [TRAIL], with the readers' shared options: see reader.h */
	OPERANDS_PROGRAM,  /* [--] PROGRAM [ARG]...; options stop at the first operand */
	OPERANDS_CAPTURES, /* CAPTURE... */
};

/* A parsed command line. */
struct arguments {
	const struct command *command;
	char **operands; /* ends with NULL */
	size_t operand_count;
	const char **values; /* private, as is the next */
	char ***lists;
};

struct command {
	const char *name;
	const char *summary;	 /* one short line, with no full stop */
	const char *description; /* paragraphs, set apart by "\n"; they are wrapped for display */
	enum command_operands operands;
	const char *subject;  /* the name of an operand that must come before [TRAIL]; or NULL */
	const char *synopsis; /* NULL for the usual one of such operands */
	bool counts_operands; /* any number of them get as far as `run` */
	/* For a command that passes options on: how many words that one takes up, which become
	 * operands; or 0 if the word is not such an option. May be NULL. */
	size_t (*foreign_words)(const char *word);
	const struct command_option *options;	/* ends with {0}; may be NULL */
	const struct command_example *examples; /* ends with {0} */
	int usage_status;			/* exit status for bad usage; 0 means EXIT_USAGE */
	int (*run)(const struct arguments *arguments); /* returns the exit status */
};

/* Every command, ending with NULL. */
extern const struct command *const commands[];

/* Values were checked against the table. `name` must be one of the command's options. An
 * optional value that was left out is empty. */
bool argument_flag(const struct arguments *arguments, const char *name);
const char *argument_text(const struct arguments *arguments, const char *name);	 /* or NULL */
char *const *argument_list(const struct arguments *arguments, const char *name); /* NULL-ended */
uint64_t argument_number(const struct arguments *arguments, const char *name, uint64_t otherwise);
size_t argument_choice(const struct arguments *arguments, const char *name, size_t otherwise);

/* Prints the complaint and points to --help. Returns the command's status for bad usage. */
PRINTF_LIKE(2, 3) int usage_error(const struct command *command, const char *format, ...);

#endif
