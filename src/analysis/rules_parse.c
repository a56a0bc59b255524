#include <errno.h>
#include <string.h>

#include "analysis/rules.h"
#include "analysis/rules_tokens.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "base/suggest.h"
#include "base/text.h"
#include "isa/linux.h"

#define SYSCALL_NUMBER_MAX 1024

enum {
	OF_CALL = 1 << ACT_CALL,
	OF_RETURN = 1 << ACT_RETURN,
	OF_JUMP = 1 << ACT_JUMP,
	OF_RUN = 1 << ACT_RUN,
	OF_SYSCALL = 1 << ACT_SYSCALL,
	OF_RESULT = 1 << ACT_RESULT,
	OF_ANY = (1 << ACT_KINDS) - 1,
};

static const struct condition {
	const char *word;
	uint32_t kinds;
	enum rule_test_kind test;
	uint32_t detail; /* the flag, or the value's place */
} conditions[] = {
	{"from", OF_ANY, TEST_FROM, 0},
	{"to", OF_RETURN | OF_JUMP | OF_RUN, TEST_TO, 0},
	{"under", OF_ANY, TEST_UNDER, 0},
	{"in", OF_ANY, TEST_MODULE, 0},
	{"path", OF_SYSCALL, TEST_PATH, 0},
	{"stray", OF_RETURN, TEST_FLAGS, ACT_STRAY},
	{"unmatched", OF_RETURN, TEST_FLAGS, ACT_UNMATCHED},
	{"indirect", OF_CALL | OF_JUMP, TEST_FLAGS, ACT_INDIRECT},
	{"anonymous", OF_RUN, TEST_FLAGS, ACT_ANONYMOUS},
	{"writable", OF_RUN, TEST_FLAGS, ACT_WRITABLE},
	{"written", OF_RUN, TEST_FLAGS, ACT_WRITTEN},
	{"failed", OF_RESULT, TEST_FLAGS, ACT_FAILED},
	{"length", OF_RETURN | OF_JUMP, TEST_VALUE, ACT_VALUE_LENGTH},
	{"value", OF_RESULT, TEST_VALUE, ACT_VALUE_RESULT},
	{"arg1", OF_SYSCALL, TEST_VALUE, 0},
	{"arg2", OF_SYSCALL, TEST_VALUE, 1},
	{"arg3", OF_SYSCALL, TEST_VALUE, 2},
	{"arg4", OF_SYSCALL, TEST_VALUE, 3},
	{"arg5", OF_SYSCALL, TEST_VALUE, 4},
	{"arg6", OF_SYSCALL, TEST_VALUE, 5},
};

struct parser {
	struct tokens tokens;
	struct rules *rules;
	struct rule *rule; /* the open one, or NULL */
	/* The start of the latest line that can't be a rule's last. */
	size_t open_line;
	size_t open_column;
};

static bool have_memory(struct parser *parser, bool have)
{
	if (!have && !parser->tokens.error)
		parser->tokens.error = error_no_memory();
	if (!have)
		parser->tokens.kind = TOKEN_END;
	return have;
}

static void fail_unknown(struct tokens *tokens, const char *what, const struct suggestion *near,
			 const char *remedy)
{
	if (near->best)
		tokens_fail(tokens, "unknown %s '%s'; did you mean '%s'?", what, tokens->text,
			    near->best);
	else
		tokens_fail(tokens, "unknown %s '%s'; %s", what, tokens->text, remedy);
}

static bool consider(struct suggestion *near, const char *name)
{
	if (name)
		suggestion_consider(near, name);
	return name && strcmp(name, near->typed) == 0;
}

/* `near` may be NULL, which is far quicker. */
static bool is_known_name(enum act_kind kind, const char *typed, struct suggestion *near)
{
	enum trail_isa last = kind == ACT_SIGNAL ? TRAIL_ISA_X86_64 : TRAIL_ISA_S390X;
	for (enum trail_isa isa = TRAIL_ISA_X86_64; isa <= last; isa++) {
		for (uint32_t number = 0; number < SYSCALL_NUMBER_MAX; number++) {
			const struct syscall_info *info = linux_syscall_to_print(isa, number);
			const char *name = kind == ACT_SIGNAL ? linux_signal_name((int)number)
					   : info	      ? info->name
							      : NULL;
			if (near ? consider(near, name) : name && strcmp(name, typed) == 0)
				return true;
		}
	}
	return false;
}

/* A misspelt name would never match, and look like good news. */
static void check_name(struct tokens *tokens, enum act_kind kind)
{
	struct suggestion near = {.typed = tokens->text};
	if (strpbrk(tokens->text, "*?[") || tokens->kind == TOKEN_QUOTED ||
	    is_known_name(kind, tokens->text, NULL) || is_known_name(kind, tokens->text, &near))
		return;
	if (kind == ACT_SIGNAL)
		fail_unknown(tokens, "signal", &near, "write it as in SIGSEGV");
	else
		fail_unknown(tokens, "system call", &near,
			     "for one with no name, quote its number");
}

static void parse_patterns(struct parser *parser, enum act_kind kind, struct rule_test *test)
{
	struct tokens *tokens = &parser->tokens;
	struct rules *rules = parser->rules;
	test->first_pattern = rules->pattern_count;
	do {
		if (tokens->kind != TOKEN_WORD && tokens->kind != TOKEN_QUOTED)
			tokens_expected(tokens, "a name, or * for any");
		else if (test->kind == TEST_NAME)
			check_name(tokens, kind);
		if (tokens->error ||
		    !have_memory(parser, ARRAY_RESERVE(rules->patterns, rules->pattern_capacity,
						       rules->pattern_count + 1) &&
						 (rules->patterns[rules->pattern_count] =
							  strdup(tokens->text))))
			return;
		rules->pattern_count++;
		test->pattern_count++;
		tokens_advance(tokens);
	} while (tokens_accept(tokens, "|"));
}

static void parse_comparison(struct tokens *tokens, struct rule_test *test)
{
	/* By the bits of enum rule_comparison. */
	static const char *const signs[] = {"<", "==", "<=", ">", "!=", ">=", "", "&"};
	for (size_t i = 0; !test->comparison && i < ARRAY_LENGTH(signs); i++)
		if (tokens_accept(tokens, signs[i]))
			test->comparison = (uint8_t)(i + 1);
	if (!test->comparison)
		tokens_expected(tokens, "==, !=, <, <=, >, >= or &");
	char *end;
	errno = 0;
	test->number = strtoull(tokens->text, &end, 0);
	if (tokens->kind != TOKEN_WORD || *end || errno)
		tokens_expected(tokens, "a number of at most 64 bits, such as 12, -1 or 0x4");
	tokens_advance(tokens);
}

/* Moves past it. NULL after failing. */
static const struct condition *parse_condition_word(struct tokens *tokens, enum act_kind kind)
{
	struct suggestion near = {.typed = tokens->text};
	if (tokens->kind != TOKEN_WORD && tokens->kind != TOKEN_END && tokens->text[0] == '<')
		tokens_fail(
			tokens,
			"expected a condition, not '%s'; put a name that has it in double quotes",
			tokens->text);
	else if (tokens->kind != TOKEN_WORD)
		tokens_expected(tokens, "a condition");
	for (size_t i = 0; !tokens->error && i < ARRAY_LENGTH(conditions); i++) {
		if (!consider(&near, conditions[i].word))
			continue;
		if (!(conditions[i].kinds >> kind & 1))
			tokens_fail(tokens, "'%s' does not apply to '%s'", tokens->text,
				    act_kind_name(kind));
		tokens_advance(tokens);
		return tokens->error ? NULL : &conditions[i];
	}
	consider(&near, "times");
	consider(&near, "within");
	fail_unknown(tokens, "condition", &near, "a function's name needs 'from', 'to' or 'under'");
	return NULL;
}

static void add_test(struct parser *parser, struct rule_step *step, const struct rule_test *test)
{
	struct rules *rules = parser->rules;
	if (!have_memory(parser,
			 ARRAY_RESERVE(rules->tests, rules->test_capacity, rules->test_count + 1)))
		return;
	rules->tests[rules->test_count++] = *test;
	step->test_count++;
}

static void parse_condition(struct parser *parser, struct rule_step *step)
{
	struct tokens *tokens = &parser->tokens;
	struct rule_test test = {.is_negated = tokens_accept(tokens, "not")};
	const struct condition *condition = parse_condition_word(tokens, step->kind);
	if (!condition)
		return;
	test.kind = condition->test;
	if (test.kind == TEST_VALUE) {
		test.value = (uint8_t)condition->detail;
		parse_comparison(tokens, &test);
	} else if (test.kind != TEST_FLAGS) {
		parse_patterns(parser, step->kind, &test);
	}
	while (condition && test.kind == TEST_FLAGS) {
		test.number |= condition->detail;
		if (!tokens_accept(tokens, "|"))
			break;
		size_t column = tokens->column;
		condition = parse_condition_word(tokens, step->kind);
		if (condition && condition->test != TEST_FLAGS) {
			tokens->column = column;
			tokens_fail(tokens, "'%s' takes a value, so | can't join it",
				    condition->word);
		}
	}
	add_test(parser, step, &test);
}

static uint64_t parse_count(struct tokens *tokens, uint64_t most)
{
	uint64_t count = 0;
	if (tokens->kind != TOKEN_WORD || !text_to_number(tokens->text, &count) || !count)
		tokens_expected(tokens, "a whole number from 1");
	else if (count > most)
		tokens_fail(tokens, "rules may have %u steps in all, repeats included",
			    RULES_STATES_MAX);
	tokens_advance(tokens);
	return tokens->error ? 1 : count;
}

static enum act_kind parse_kind(struct tokens *tokens)
{
	static const char *const remedy = "a step is a call, return, jump, run, syscall, result or "
					  "signal";
	struct suggestion near = {.typed = tokens->text};
	if (tokens->kind != TOKEN_WORD)
		tokens_expected(tokens, "a step, such as 'call NAME'");
	for (enum act_kind kind = 0; kind < ACT_KINDS; kind++) {
		if (tokens_accept(tokens, act_kind_name(kind)))
			return kind;
		consider(&near, act_kind_name(kind));
	}
	consider(&near, "rule");
	fail_unknown(tokens, "step", &near, remedy);
	return ACT_CALL;
}

static void fail_at(struct tokens *tokens, size_t line, size_t column, const char *message)
{
	tokens->line = line;
	tokens->column = column;
	tokens_fail(tokens, "%s", message);
}

static void add_step(struct parser *parser, const struct rule_step *step, size_t column)
{
	struct tokens *tokens = &parser->tokens;
	struct rules *rules = parser->rules;
	bool is_first = !parser->rule->step_count;
	if (is_first && (step->is_next || step->is_unless || (step->within && step->times == 1)))
		fail_at(tokens, tokens->line, column,
			"'next', 'unless' and 'within' need an earlier step");
	if (step->is_unless && (step->within || step->times > 1))
		fail_at(tokens, tokens->line, column, "'unless' takes no 'times' or 'within'");
	if (rules->state_count + step->times > RULES_STATES_MAX ||
	    rules->step_count >= RULES_STATES_MAX) {
		tokens->column = column;
		tokens_fail(tokens, "rules may have %u steps in all, repeats included",
			    RULES_STATES_MAX);
	}
	if (!have_memory(parser,
			 ARRAY_RESERVE(rules->steps, rules->step_capacity, rules->step_count + 1)))
		return;
	rules->steps[rules->step_count++] = *step;
	rules->kinds |= 1u << step->kind;
	rules->state_count += step->is_unless ? 0 : step->times;
	parser->rule->step_count++;
	parser->rule->end_state = rules->state_count;
	parser->open_line = step->is_unless ? tokens->line : 0;
	parser->open_column = column;
}

static void parse_step(struct parser *parser)
{
	struct tokens *tokens = &parser->tokens;
	size_t column = tokens->column;
	struct rule_step step = {.times = 1,
				 .state = parser->rules->state_count,
				 .first_test = parser->rules->test_count};
	step.is_next = tokens_accept(tokens, "next");
	step.is_unless = !step.is_next && tokens_accept(tokens, "unless");
	step.kind = parse_kind(tokens);
	if (step.kind == ACT_CALL || step.kind >= ACT_SYSCALL) {
		struct rule_test test = {.kind = step.kind == ACT_CALL ? TEST_TO : TEST_NAME};
		parse_patterns(parser, step.kind, &test);
		add_test(parser, &step, &test);
	}
	while (tokens->kind != TOKEN_END) {
		if (tokens_accept(tokens, "times"))
			step.times = (uint32_t)parse_count(tokens, RULES_STATES_MAX);
		else if (tokens_accept(tokens, "within"))
			step.within = parse_count(tokens, UINT64_MAX);
		else
			parse_condition(parser, &step);
	}
	add_step(parser, &step, column);
}

static void close_rule(struct parser *parser)
{
	if (parser->open_line)
		fail_at(&parser->tokens, parser->open_line, parser->open_column,
			parser->rule->step_count ? "'unless' needs a step after it"
						 : "this rule has no steps");
}

static void parse_heading(struct parser *parser)
{
	struct tokens *tokens = &parser->tokens;
	struct rules *rules = parser->rules;
	if (tokens->kind != TOKEN_WORD)
		tokens_expected(tokens, "the rule's name");
	for (size_t i = 0; i < rules->rule_count; i++)
		if (strcmp(rules->rules[i].name, tokens->text) == 0)
			tokens_fail(tokens, "there is already a rule called '%s'", tokens->text);
	AUTO_FREE char *name = strdup(tokens->text);
	if (!have_memory(parser, name && ARRAY_RESERVE(rules->rules, rules->rule_capacity,
						       rules->rule_count + 1)))
		return;
	struct rule *rule = parser->rule = &rules->rules[rules->rule_count++];
	*rule = (struct rule){TAKE(name), .first_state = rules->state_count,
			      .first_step = rules->step_count};
	tokens_advance(tokens);
	rule->is_once = tokens_accept(tokens, "once");
	if (tokens->kind == TOKEN_QUOTED &&
	    have_memory(parser, (rule->description = strdup(tokens->text))))
		tokens_advance(tokens);
	if (tokens->kind != TOKEN_END)
		tokens_expected(tokens, "'once', then a description in quotes, then a new line");
}

struct trail_error *rules_parse(struct rules *rules, const char *name, const char *text,
				size_t size)
{
	if (size > RULES_SIZE_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s is too large for rules: the limit is 1 MiB", name);
	AUTO_FREE char *copy = calloc(size + 1, 1);
	if (!copy)
		return error_no_memory();
	struct parser parser = {.rules = rules};
	struct tokens *tokens = &parser.tokens;
	tokens_start(tokens, name, size ? memcpy(copy, text, size) : copy, size);
	while (tokens_next_line(tokens)) {
		size_t column = tokens->column;
		if (tokens_accept(tokens, "rule")) {
			close_rule(&parser);
			parser.open_line = tokens->line;
			parser.open_column = column;
			parse_heading(&parser);
		} else if (parser.rule) {
			parse_step(&parser);
		} else {
			tokens_expected(tokens, "'rule NAME'");
		}
	}
	if (!parser.rule)
		fail_at(tokens, 1, 1, "there are no rules; start one with 'rule NAME'");
	else
		close_rule(&parser);
	return tokens->error;
}

void rules_release(struct rules *rules)
{
	for (size_t i = 0; i < rules->rule_count; i++) {
		free(rules->rules[i].name);
		free(rules->rules[i].description);
	}
	for (size_t i = 0; i < rules->pattern_count; i++)
		free(rules->patterns[i]);
	free(rules->rules);
	free(rules->steps);
	free(rules->tests);
	free(rules->patterns);
}
