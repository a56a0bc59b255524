#include "cli/help.h"

#include <string.h>

#include "cli/options.h"
#include "cli/terminal.h"

enum {
	HELP_WIDTH = 80,
	OPTION_COLUMN = 24,
	COMMAND_COLUMN = 12
};

/* Fills lines from `margin` to the help's width. The current line already has `column` used. */
static void print_wrapped(const char *text, int margin, int column)
{
	bool line_is_empty = true;
	while (*text) {
		int length = (int)strcspn(text, " \n");
		if (!line_is_empty && column + 1 + length > HELP_WIDTH) {
			print_newline(stdout);
			column = 0;
		}
		int gap = column < margin || column == 0 ? margin - column : 1;
		print_spaces(stdout, gap);
		column += gap + print_styled(stdout, STYLE_PLAIN, "%.*s", length, text);
		line_is_empty = false;
		text += length;
		if (*text == '\n' && text[strspn(text, "\n")]) {
			print_newline(stdout);
			print_newline(stdout);
			column = 0;
			line_is_empty = true;
		}
		text += strspn(text, " \n");
	}
	print_newline(stdout);
}

static void print_heading(FILE *out, const char *heading)
{
	print_newline(out);
	print_line(out, STYLE_HEADING, "%s", heading);
}

static void print_option(const struct command_option *option)
{
	int column = option->letter
			     ? print_styled(stdout, STYLE_FUNCTION, "  -%c, ", option->letter)
			     : print_styled(stdout, STYLE_PLAIN, "      ");
	column += print_styled(stdout, STYLE_FUNCTION, "--%s", option->name);
	if (option->kind != OPTION_FLAG)
		column += print_styled(stdout, STYLE_PLAIN, option->is_optional ? "[=%s]" : " %s",
				       option->value);
	if (column + 2 > OPTION_COLUMN) {
		print_newline(stdout);
		column = 0;
	}
	print_wrapped(option->help, OPTION_COLUMN, column);
	if (option->kind == OPTION_CHOICE) {
		struct option_text choices = option_choices(option, ", ");
		char sentence[sizeof(choices.text) + sizeof("One of: .")];
		snprintf(sentence, sizeof(sentence), "One of: %s.", choices.text);
		print_wrapped(sentence, OPTION_COLUMN, 0);
	}
}

void help_print_command(const struct command *command)
{
	print_styled(stdout, STYLE_HEADING, "Usage:");
	print_line(stdout, STYLE_PLAIN, " backtrail %s %s", command->name,
		   command_synopsis(command));
	print_newline(stdout);
	print_wrapped(command->description, 0, 0);
	if (command->operands == OPERANDS_TRAIL) {
		print_newline(stdout);
		print_wrapped("Without TRAIL, reads the newest *.trail in the current folder.", 0,
			      0);
	}

	print_heading(stdout, "Options:");
	const struct command_option *option;
	for (size_t i = 0; (option = option_at(command, i)); i++)
		print_option(option);

	print_heading(stdout, "Examples:");
	for (const struct command_example *example = command->examples; example->line; example++) {
		print_line(stdout, STYLE_FUNCTION, "  %s", example->line);
		print_wrapped(example->help, 6, 0);
	}
	print_newline(stdout);
	print_wrapped("The variable BACKTRAIL_<OPTION> sets an option too; the flag wins.", 0, 0);
}

void help_print_overview(FILE *out)
{
	print_line(out, STYLE_PLAIN, "backtrail: " BACKTRAIL_SUMMARY);
	print_newline(out);
	print_styled(out, STYLE_HEADING, "Usage:");
	print_line(out, STYLE_PLAIN, " backtrail COMMAND [OPTION]... [ARG]...");

	print_heading(out, "Commands:");
	for (const struct command *const *command = commands; *command; command++) {
		int column = print_styled(out, STYLE_FUNCTION, "  %s", (*command)->name);
		print_spaces(out, COMMAND_COLUMN - column);
		print_line(out, STYLE_PLAIN, " %s", (*command)->summary);
	}

	print_heading(out, "Examples:");
	for (const struct command *const *command = commands; *command; command++)
		print_line(out, STYLE_PLAIN, "  %s", (*command)->examples[0].line);
	print_newline(out);
	print_line(
		out, STYLE_PLAIN,
		"'backtrail COMMAND --help' says more. 'backtrail --version' prints the version.");
}
