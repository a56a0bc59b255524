#include "cli/options.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/suggest.h"
#include "base/text.h"
#include "cli/terminal.h"

static const struct command_option json_option = {"json", .help = "Print JSON."};

static const struct command_option reader_options[] = {
	{"stream", .kind = OPTION_TEXT, .value = "N[,N]...",
	 .help = "Read only these streams (threads or CPUs). `backtrail info` lists them."},
	{"pid", .kind = OPTION_NUMBER, .value = "PID", .minimum = 1,
	 .help = "Read only the threads of this process."},
	{"tid", .kind = OPTION_NUMBER, .value = "TID", .minimum = 1,
	 .help = "Read only this thread, on whichever CPUs it ran."},
	{"from", .kind = OPTION_TEXT, .value = "POSITION",
	 .help = "Start at STREAM:N, just before that stream's Nth instruction."},
	{"to", .kind = OPTION_TEXT, .value = "POSITION",
	 .help = "Stop at STREAM:N, just before that stream's Nth instruction."},
};

static const struct command_option help_option = {"help", 'h', .help = "Print this help."};

const struct command_option *option_at(const struct command *command, size_t index)
{
	for (const struct command_option *own = command->options; own && own->name; own++) {
		if (index-- == 0)
			return own;
	}
	if (command->operands == OPERANDS_TRAIL) {
		size_t shared = sizeof(reader_options) / sizeof(reader_options[0]);
		if (index < shared)
			return &reader_options[index];
		index -= shared;
		if (index-- == 0)
			return &json_option;
	}
	return index == 0 ? &help_option : NULL;
}

struct option_text option_variable(const struct command_option *option)
{
	struct option_text variable;
	(void)snprintf(variable.text, sizeof(variable.text), "BACKTRAIL_%s", option->name);
	for (char *letter = variable.text; *letter; letter++)
		*letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
	return variable;
}

struct option_text option_choices(const struct command_option *option, const char *separator)
{
	struct option_text list = {""};
	for (const char *const *choice = option->choices; *choice; choice++) {
		size_t used = strlen(list.text);
		(void)snprintf(list.text + used, sizeof(list.text) - used, "%s%s",
			       used ? separator : "", *choice);
	}
	return list;
}

const char *command_synopsis(const struct command *command)
{
	static const char *const synopses[] = {
		[OPERANDS_NONE] = "[OPTION]...",
		[OPERANDS_TRAIL] = "[OPTION]... [TRAIL]",
		[OPERANDS_PROGRAM] = "[OPTION]... [--] PROGRAM [ARG]...",
		[OPERANDS_CAPTURES] = "[OPTION]... CAPTURE...",
	};
	static struct option_text with_subject;
	if (command->synopsis)
		return command->synopsis;
	if (!command->subject)
		return synopses[command->operands];
	(void)snprintf(with_subject.text, sizeof(with_subject.text), "[OPTION]... %s [TRAIL]",
		       command->subject);
	return with_subject.text;
}

/* The index of `word`, or of the list's final NULL. */
static size_t word_index(const char *const *words, const char *word)
{
	size_t index = 0;
	while (words[index] && strcasecmp(words[index], word) != 0)
		index++;
	return index;
}

static bool is_one_of(const char *const *words, const char *word)
{
	return words[word_index(words, word)] != NULL;
}

/* `spelling` is how the user named the option. */
static struct trail_error *check_value(const struct command_option *option, const char *spelling,
				       const char *value)
{
	uint64_t number = 0;
	if (option->kind == OPTION_NUMBER &&
	    (!text_to_number(value, &number) || number < option->minimum))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s takes a whole number from %" PRIu64 " up, not '%s'", spelling,
				 option->minimum, value);
	if (option->kind == OPTION_CHOICE && !is_one_of(option->choices, value))
		return error_new(TRAIL_ERROR_ARGUMENT, "%s can't be '%s'; the choices are: %s",
				 spelling, value, option_choices(option, ", ").text);
	if (!*value)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s can't be empty", spelling);
	return NULL;
}

/* Another option of the same group that has a value, or NULL. */
static const struct command_option *rival_of(const struct arguments *arguments,
					     const struct command_option *option)
{
	const struct command_option *other;
	for (size_t i = 0; option->group && (other = option_at(arguments->command, i)); i++) {
		if (other != option && other->group == option->group && arguments->values[i])
			return other;
	}
	return NULL;
}

/* A comma inside brackets belongs to a C++ name. */
static size_t item_length(const char *text)
{
	size_t length = 0;
	for (size_t depth = 0; text[length] && (depth || text[length] != ','); length++) {
		depth += text[length] == '(' || text[length] == '<';
		depth -= depth && (text[length] == ')' || text[length] == '>');
	}
	return length;
}

static struct trail_error *add_items(char ***list, const char *spelling, const char *text)
{
	size_t count = 0;
	while (*list && (*list)[count])
		count++;
	for (;; text++) {
		size_t length = item_length(text);
		if (!length)
			return error_new(TRAIL_ERROR_ARGUMENT, "%s has an empty item", spelling);
		char **longer = reallocarray(*list, count + 2, sizeof(*longer));
		if (!longer)
			return error_no_memory();
		*list = longer;
		longer[count + 1] = NULL;
		longer[count] = strndup(text, length);
		if (!longer[count++])
			return error_no_memory();
		text += length;
		if (!*text)
			return NULL;
	}
}

/* `value` is NULL if it was left out. */
static struct trail_error *set_value(struct arguments *arguments, size_t index,
				     const char *spelling, const char *value)
{
	const struct command_option *option = option_at(arguments->command, index);
	const struct command_option *rival = rival_of(arguments, option);
	if (rival)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s can't be used with --%s", spelling,
				 rival->name);
	struct trail_error *error = value ? check_value(option, spelling, value) : NULL;
	if (!error && value && option->kind == OPTION_LIST)
		error = add_items(&arguments->lists[index], spelling, value);
	if (!error)
		arguments->values[index] = value ? value : "";
	return error;
}

/* `attached` is the value written in the option's own word, or NULL. */
static struct trail_error *take_value(struct arguments *arguments, size_t index,
				      const char *attached, char ***rest)
{
	const struct command_option *option = option_at(arguments->command, index);
	struct option_text spelling;
	(void)snprintf(spelling.text, sizeof(spelling.text), "--%s", option->name);
	if (option->kind == OPTION_FLAG && attached)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s takes no value", spelling.text);
	if (option->kind == OPTION_FLAG)
		return set_value(arguments, index, spelling.text, "1");
	if (option->is_optional)
		return set_value(arguments, index, spelling.text, attached);
	if (!attached && !**rest)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s needs a value: %s %s", spelling.text,
				 spelling.text, option->value);
	return set_value(arguments, index, spelling.text, attached ? attached : *(*rest)++);
}

static struct trail_error *parse_long(struct arguments *arguments, const char *word, char ***rest)
{
	const char *equals = strchr(word, '=');
	AUTO_FREE char *name = strndup(word, strcspn(word, "="));
	if (!name)
		return error_no_memory();

	struct suggestion suggestion = {.typed = name};
	const struct command_option *option;
	for (size_t i = 0; (option = option_at(arguments->command, i)); i++) {
		if (strcmp(option->name, name) == 0)
			return take_value(arguments, i, equals ? equals + 1 : NULL, rest);
		suggestion_consider(&suggestion, option->name);
	}
	if (suggestion.best)
		return error_new(TRAIL_ERROR_ARGUMENT, "unknown option --%s; did you mean --%s?",
				 name, suggestion.best);
	return error_new(TRAIL_ERROR_ARGUMENT, "unknown option --%s", name);
}

static struct trail_error *parse_short(struct arguments *arguments, const char *letters,
				       char ***rest)
{
	for (const char *letter = letters; *letter; letter++) {
		size_t index = 0;
		const struct command_option *option;
		while ((option = option_at(arguments->command, index)) && option->letter != *letter)
			index++;
		if (!option)
			return error_new(TRAIL_ERROR_ARGUMENT, "unknown option -%c", *letter);
		if (option->kind != OPTION_FLAG)
			return take_value(arguments, index, letter[1] ? letter + 1 : NULL, rest);
		struct trail_error *error = take_value(arguments, index, NULL, rest);
		if (error)
			return error;
	}
	return NULL;
}

static struct trail_error *parse_words(struct arguments *arguments, char **rest)
{
	const struct command *command = arguments->command;
	bool only_operands = false;
	while (*rest) {
		char *word = *rest++;
		struct trail_error *error = NULL;
		size_t foreign = command->foreign_words ? command->foreign_words(word) : 0;
		if (!only_operands && foreign) {
			arguments->operands[arguments->operand_count++] = word;
			for (; --foreign && *rest; rest++)
				arguments->operands[arguments->operand_count++] = *rest;
		} else if (only_operands || word[0] != '-' || !word[1]) {
			arguments->operands[arguments->operand_count++] = word;
			only_operands |=
				command->operands == OPERANDS_PROGRAM && !command->foreign_words;
		} else if (strcmp(word, "--") == 0) {
			only_operands = true;
		} else if (word[1] == '-') {
			error = parse_long(arguments, word + 2, &rest);
		} else {
			error = parse_short(arguments, word + 1, &rest);
		}
		if (error)
			return error;
	}
	arguments->operands[arguments->operand_count] = NULL;
	return NULL;
}

/* Fills in what the command line left open. `typed` holds only what was on the command line. */
static struct trail_error *parse_environment(struct arguments *arguments,
					     const struct arguments *typed)
{
	static const char *const yes[] = {"1", "true", "yes", "on", NULL};
	static const char *const no[] = {"0", "false", "no", "off", NULL};
	const struct command_option *option;
	for (size_t i = 0; (option = option_at(arguments->command, i)) != &help_option; i++) {
		struct option_text variable = option_variable(option);
		const char *value = getenv(variable.text);
		if (!value || !*value || typed->values[i] || rival_of(typed, option))
			continue;
		if ((option->kind == OPTION_FLAG || option->is_optional) && is_one_of(no, value))
			continue;
		if (option->is_optional && is_one_of(yes, value))
			value = NULL;
		if (value && option->kind == OPTION_FLAG && !is_one_of(yes, value))
			return error_new(TRAIL_ERROR_ARGUMENT, "%s takes 1 or 0, not '%s'",
					 variable.text, value);
		struct trail_error *error = set_value(arguments, i, variable.text, value);
		if (error)
			return error;
	}
	return NULL;
}

static struct trail_error *check_operands(const struct arguments *arguments)
{
	enum command_operands kind = arguments->command->operands;
	const char *subject = arguments->command->subject;
	size_t most = subject ? 2 : kind == OPERANDS_TRAIL ? 1 : 0;
	if (subject && !arguments->operand_count)
		return error_new(TRAIL_ERROR_ARGUMENT, "%s is missing", subject);
	if (kind == OPERANDS_CAPTURES)
		return arguments->operand_count
			       ? NULL
			       : error_new(TRAIL_ERROR_ARGUMENT, "CAPTURE is missing");
	if (kind != OPERANDS_PROGRAM && !arguments->command->counts_operands &&
	    arguments->operand_count > most)
		return error_new(TRAIL_ERROR_ARGUMENT, "unexpected argument '%s'",
				 arguments->operands[most]);
	return NULL;
}

struct trail_error *arguments_parse(const struct command *command, char **words,
				    struct arguments *out)
{
	size_t count = 1;
	while (option_at(command, count))
		count++;
	*out = (struct arguments){command, words, 0, calloc(2 * count, sizeof(char *)),
				  calloc(count, sizeof(char **))};
	if (!out->values || !out->lists)
		return error_no_memory();

	struct trail_error *error = parse_words(out, words);
	if (error || argument_flag(out, "help"))
		return error;

	struct arguments typed = {.command = command, .values = out->values + count};
	memcpy(typed.values, out->values, count * sizeof(char *));
	error = parse_environment(out, &typed);
	return error ? error : check_operands(out);
}

void arguments_release(struct arguments *arguments)
{
	for (size_t i = 0; arguments->lists && option_at(arguments->command, i); i++) {
		for (char **item = arguments->lists[i]; item && *item; item++)
			free(*item);
		free(arguments->lists[i]);
	}
	free(arguments->lists);
	free(arguments->values);
}

static size_t index_of(const struct command *command, const char *name)
{
	for (size_t index = 0;; index++) {
		const struct command_option *option = option_at(command, index);
		assert(option);
		if (strcmp(option->name, name) == 0)
			return index;
	}
}

const char *argument_text(const struct arguments *arguments, const char *name)
{
	return arguments->values[index_of(arguments->command, name)];
}

char *const *argument_list(const struct arguments *arguments, const char *name)
{
	static char *const empty[] = {NULL};
	char *const *list = arguments->lists[index_of(arguments->command, name)];
	return list ? list : empty;
}

bool argument_flag(const struct arguments *arguments, const char *name)
{
	return argument_text(arguments, name) != NULL;
}

uint64_t argument_number(const struct arguments *arguments, const char *name, uint64_t otherwise)
{
	const char *text = argument_text(arguments, name);
	uint64_t number = 0;
	return text && text_to_number(text, &number) ? number : otherwise;
}

size_t argument_choice(const struct arguments *arguments, const char *name, size_t otherwise)
{
	size_t index = index_of(arguments->command, name);
	const char *text = arguments->values[index];
	const char *const *choices = option_at(arguments->command, index)->choices;
	assert(choices);
	return text ? word_index(choices, text) : otherwise;
}

int usage_error(const struct command *command, const char *format, ...)
{
	char complaint[1024];
	va_list values;
	va_start(values, format);
	(void)vsnprintf(complaint, sizeof(complaint), format, values);
	va_end(values);
	print_notice("%s", complaint);
	print_line(stderr, STYLE_PLAIN, "Try 'backtrail %s --help'.", command->name);
	return command->usage_status ? command->usage_status : EXIT_USAGE;
}
