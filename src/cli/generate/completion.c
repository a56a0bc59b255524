/* Completion scripts for bash, zsh and fish. */
#include <stdio.h>
#include <string.h>

#include "cli/generate/generate.h"
#include "cli/options.h"

/* The first sentence, for use inside single quotes. What a shell would interpret is left out. */
static void put_description(const char *text)
{
	for (; *text && !(text[0] == '.' && (text[1] == ' ' || !text[1])); text++) {
		if (!strchr("'`[]\\$", *text))
			putchar(*text);
	}
}

static void bash_option_values(const struct command *command)
{
	const struct command_option *option;
	for (size_t i = 0; (option = option_at(command, i)); i++) {
		if (option->kind == OPTION_FLAG || option->is_optional)
			continue;
		printf("\t\t--%s", option->name);
		if (option->letter)
			printf("|-%c", option->letter);
		printf(") ");
		if (option->kind == OPTION_PATH)
			printf("_backtrail_files -f; ");
		if (option->kind == OPTION_CHOICE)
			printf("_backtrail_offer -W '%s'; ", option_choices(option, " ").text);
		printf("return ;;\n");
	}
}

static void bash_command(const struct command *command)
{
	printf("\t%s)\n\t\tcase $previous in\n", command->name);
	bash_option_values(command);
	printf("\t\tesac\n\t\tif [[ $current == -* ]]; then\n\t\t\t_backtrail_offer -W '");
	const struct command_option *option;
	for (size_t i = 0; (option = option_at(command, i)); i++)
		printf("%s--%s", i ? " " : "", option->name);
	printf("'\n");
	if (command->operands == OPERANDS_TRAIL)
		printf("\t\telse\n\t\t\t_backtrail_files -o plusdirs -f -X '!*.trail'\n");
	if (command->operands == OPERANDS_CAPTURES)
		printf("\t\telse\n\t\t\t_backtrail_files -f\n");
	if (command->operands == OPERANDS_PROGRAM)
		printf("\t\telif [[ $previous == -- || $COMP_CWORD == 2 ]]; then\n"
		       "\t\t\t_backtrail_files -c\n\t\telse\n\t\t\t_backtrail_files -f\n");
	printf("\t\tfi ;;\n");
}

void generate_bash(void)
{
	printf("_backtrail_offer() {\n"
	       "\tmapfile -t COMPREPLY < <(compgen \"$@\" -- \"$current\")\n}\n\n"
	       "_backtrail_files() {\n"
	       "\tcompopt -o filenames 2>/dev/null\n\t_backtrail_offer \"$@\"\n}\n\n"
	       "_backtrail() {\n"
	       "\tlocal current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]}\n"
	       "\tCOMPREPLY=()\n"
	       "\tif [[ $COMP_CWORD == 1 || ${COMP_WORDS[1]} == help ]]; then\n"
	       "\t\t_backtrail_offer -W '");
	for (const struct command *const *command = commands; *command; command++)
		printf("%s ", (*command)->name);
	printf("help --help --version'\n\t\treturn\n\tfi\n\tcase ${COMP_WORDS[1]} in\n");
	for (const struct command *const *command = commands; *command; command++)
		bash_command(*command);
	printf("\tesac\n}\n\ncomplete -F _backtrail backtrail\n");
}

static void zsh_option(const struct command_option *option)
{
	bool has_value = option->kind != OPTION_FLAG && !option->is_optional;
	printf(" \\\n\t\t");
	if (option->letter)
		printf("{-%c%s,--%s%s}'[", option->letter, has_value ? "+" : "", option->name,
		       has_value ? "=" : "");
	else
		printf("'--%s%s[", option->name, has_value ? "=" : "");
	put_description(option->help);
	putchar(']');
	if (option->kind == OPTION_CHOICE)
		printf(":%s:(%s)", option->value, option_choices(option, " ").text);
	else if (has_value)
		printf(":%s:%s", option->value, option->kind == OPTION_PATH ? "_files" : " ");
	putchar('\'');
}

void generate_zsh(void)
{
	printf("#compdef backtrail\n\nif (( CURRENT == 2 )); then\n\tlocal -a choices=(\n");
	for (const struct command *const *command = commands; *command; command++) {
		printf("\t\t'%s:", (*command)->name);
		put_description((*command)->summary);
		printf("'\n");
	}
	printf("\t)\n\t_describe command choices\n\treturn\nfi\n\n"
	       "shift words\n(( CURRENT-- ))\ncase $words[1] in\n");
	for (const struct command *const *command = commands; *command; command++) {
		printf("%s)\n\t_arguments -S", (*command)->name);
		const struct command_option *option;
		for (size_t i = 0; (option = option_at(*command, i)); i++)
			zsh_option(option);
		if ((*command)->operands == OPERANDS_TRAIL)
			printf(" \\\n\t\t':trail:_files -g \"*.trail\"'");
		if ((*command)->operands == OPERANDS_CAPTURES)
			printf(" \\\n\t\t'*:capture:_files'");
		if ((*command)->operands == OPERANDS_PROGRAM)
			printf(" \\\n\t\t'(-)1:program:_command_names -e' '*::arguments:_normal'");
		printf(" ;;\n");
	}
	printf("esac\n");
}

static void fish_start(const struct command *command)
{
	printf("complete -c backtrail -n '__fish_seen_subcommand_from %s'", command->name);
}

static void fish_option(const struct command *command, const struct command_option *option)
{
	fish_start(command);
	if (option->letter)
		printf(" -s %c", option->letter);
	printf(" -l %s", option->name);
	if (option->kind != OPTION_FLAG && !option->is_optional)
		printf(" %s", option->kind == OPTION_PATH ? "-r -F" : "-x");
	if (option->kind == OPTION_CHOICE)
		printf(" -a '%s'", option_choices(option, " ").text);
	printf(" -d '");
	put_description(option->help);
	printf("'\n");
}

void generate_fish(void)
{
	printf("complete -c backtrail -f\n");
	for (const struct command *const *command = commands; *command; command++) {
		printf("complete -c backtrail -n __fish_use_subcommand -a %s -d '",
		       (*command)->name);
		put_description((*command)->summary);
		printf("'\n");
		const struct command_option *option;
		for (size_t i = 0; (option = option_at(*command, i)); i++)
			fish_option(*command, option);
		if ((*command)->operands == OPERANDS_NONE)
			continue;
		fish_start(*command);
		printf(" %s\n", (*command)->operands == OPERANDS_TRAIL
					? "-k -a '(__fish_complete_suffix .trail)'"
				: (*command)->operands == OPERANDS_CAPTURES
					? "-F"
					: "-F -a '(__fish_complete_subcommand --fcs-skip=2)'");
	}
}
