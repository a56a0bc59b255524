/* backtrail(1), in roff. */
#include "cli/generate/generate.h"
#include "cli/help.h"
#include "cli/options.h"

static void put_text(const char *text)
{
	printf("\\&");
	for (; *text; text++) {
		if (*text == '\n')
			printf("%s", text[1] && text[1] != '\n' ? "\n.PP\n\\&" : "");
		else if (*text == '-')
			printf("\\-");
		else if (*text == '\\')
			printf("\\e");
		else if (*text == '\'')
			printf("\\(aq");
		else if (*text == '`')
			printf("\\(ga");
		else
			putchar(*text);
	}
}

static void put_option(const struct command_option *option)
{
	printf(".TP\n");
	if (option->letter)
		printf("\\fB\\-%c\\fR, ", option->letter);
	printf("\\fB\\-\\-");
	put_text(option->name);
	printf("\\fR");
	if (option->kind != OPTION_FLAG)
		printf(option->is_optional ? "[=\\fI%s\\fR]" : " \\fI%s\\fR", option->value);
	putchar('\n');
	put_text(option->help);
	if (option->kind == OPTION_CHOICE)
		printf(" One of: %s.", option_choices(option, ", ").text);
	putchar('\n');
}

static void put_command(const struct command *command)
{
	printf(".SH \"backtrail %s\"\n", command->name);
	put_text(command->description);
	printf("\n.SS Options\n");
	const struct command_option *option;
	for (size_t i = 0; (option = option_at(command, i)); i++)
		put_option(option);
	printf(".SS Examples\n");
	for (const struct command_example *example = command->examples; example->line; example++) {
		printf(".TP\n\\fB");
		put_text(example->line);
		printf("\\fR\n");
		put_text(example->help);
		putchar('\n');
	}
}

static const char description[] =
	".SH DESCRIPTION\n"
	"Backtrail runs a program and writes every instruction that it executes to a\n"
	".IR trail .\n"
	"The other commands read the trail. Without one named, they take the newest\n"
	".I *.trail\n"
	"in the current folder.\n"
	".PP\n"
	"Each thread is a\n"
	".IR stream ,\n"
	"numbered from 1. The\n"
	".I position\n"
	".B STREAM:N\n"
	"is just before that stream's Nth instruction. Every command prints and accepts "
	"positions.\n";

static const char closing[] =
	".SH ENVIRONMENT\n"
	".TP\n.BI BACKTRAIL_ OPTION\n"
	"Sets the option of that name, in capitals and with _ for \\-. The flag wins.\n"
	"An option with no value takes 1 or 0.\n"
	".TP\n.BR BACKTRAIL_PAGER \", \" PAGER\n"
	"The pager for output to a terminal; less by default. Empty turns paging off.\n"
	".TP\n.B NO_COLOR\n"
	"Turns colour off, unless it is empty.\n"
	".TP\n.B BACKTRAIL_DEBUG_DIRS\n"
	"Folders of separate debug files, set apart by colons; /usr/lib/debug by default.\n"
	".SH \"EXIT STATUS\"\n"
	".B record\n"
	"exits as its program did, or with 125, 126 or 127 as\n"
	".BR env (1)\n"
	"does. The other commands exit with 0 on success, 2 for bad usage, and 1 for any other\n"
	"failure. A trail that is only cut short gives a warning and 0. A damaged one gives what\n"
	"can still be read, and 1.\n";

void generate_manual(void)
{
	printf(".TH BACKTRAIL 1 \"\" \"Backtrail " BACKTRAIL_VERSION "\" \"User Commands\"\n");
	printf(".nh\n.ad l\n.SH NAME\nbacktrail \\- " BACKTRAIL_SUMMARY "\n.SH SYNOPSIS\n.nf\n");
	for (const struct command *const *command = commands; *command; command++) {
		printf("\\fBbacktrail %s\\fR ", (*command)->name);
		put_text(command_synopsis(*command));
		putchar('\n');
	}
	printf(".fi\n%s", description);
	for (const struct command *const *command = commands; *command; command++)
		put_command(*command);
	printf("%s", closing);
}
