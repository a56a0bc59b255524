/* Each rule is a chain of states, one before each act that it waits for. Of the attempts that have
 * reached a state, the latest can do whatever an earlier one can, so only that one is kept. */
#include <string.h>

#include "analysis/pair_map.h"
#include "analysis/rules.h"
#include "base/array.h"
#include "symbols/names.h"

struct attempt {
	uint64_t start; /* 0 if there is none */
	uint64_t latest;
};

struct matcher {
	const struct rules *rules;
	rule_match_fn *found;
	void *context;
	struct symbols *symbols;
	struct attempt *attempts; /* for each thread, for each state */
	size_t capacity;
	struct pair_map verdicts; /* {test, function or module} to 1 for no, or 2 for yes */
	struct pair_map reported;
	bool is_out_of_memory;
};

static bool text_matches(const struct matcher *matcher, const struct rule_test *test,
			 const char *text)
{
	for (size_t i = 0; i < test->pattern_count; i++)
		if (name_matches(text, matcher->rules->patterns[test->first_pattern + i]))
			return true;
	return false;
}

static bool code_matches(struct matcher *matcher, const struct rule_test *test, uint32_t id)
{
	struct pair key = {test->first_pattern, id};
	uint32_t verdict = pair_map_get(&matcher->verdicts, key);
	if (verdict)
		return verdict == 2;
	bool matches = test->kind == TEST_MODULE &&
		       text_matches(matcher, test, symbols_module_name(matcher->symbols, id));
	for (size_t i = 0; test->kind != TEST_MODULE && i < test->pattern_count; i++)
		matches |= symbols_function_matches(
			matcher->symbols, symbols_function_by_id(matcher->symbols, id),
			matcher->rules->patterns[test->first_pattern + i]);
	matcher->is_out_of_memory |= !pair_map_add(&matcher->verdicts, key, 1u + matches);
	return matches;
}

static bool compares(const struct rule_test *test, uint64_t value)
{
	if (test->comparison == COMPARE_HAS_BITS)
		return (value & test->number) == test->number;
	return test->comparison >> (COMPARE((int64_t)value, (int64_t)test->number) + 1) & 1;
}

static bool holds(struct matcher *matcher, const struct rule_test *test, const struct act *act)
{
	switch (test->kind) {
	case TEST_FLAGS:
		return act->flags & test->number;
	case TEST_VALUE:
		return compares(test, act->values[test->value]);
	case TEST_NAME:
		return text_matches(matcher, test, act->name);
	case TEST_PATH:
		return text_matches(matcher, test, act->event->text);
	case TEST_MODULE:
		return code_matches(matcher, test,
				    act->kind == ACT_RUN ? act->to.module : act->from.module);
	case TEST_FROM:
		return code_matches(matcher, test, act->from_function);
	case TEST_TO:
		return code_matches(matcher, test, act->to_function);
	default:
		for (size_t depth = act->depth; depth > 0; depth--)
			if (code_matches(matcher, test, act->frames[depth].function))
				return true;
		return false;
	}
}

static bool fits(struct matcher *matcher, const struct rule_step *step, const struct act *act)
{
	for (size_t i = 0; i < step->test_count; i++) {
		const struct rule_test *test = &matcher->rules->tests[step->first_test + i];
		if (holds(matcher, test, act) == test->is_negated)
			return false;
	}
	return true;
}

/* Gives the start of a match, or 0. States go from last to first, so that one act is one step. */
static uint64_t take_step(const struct rule *rule, const struct rule_step *step, bool is_fit,
			  uint64_t position, struct attempt *attempts)
{
	if (step->is_unless) {
		if (is_fit)
			attempts[step->state].start = 0;
		return 0;
	}
	for (uint32_t state = step->state + step->times; state-- > step->state;) {
		struct attempt attempt = state == rule->first_state
						 ? (struct attempt){position, position}
						 : attempts[state];
		if (state > step->state || step->is_next)
			attempts[state].start = 0;
		if (!is_fit || !attempt.start ||
		    (step->within && position > attempt.latest &&
		     position - attempt.latest > step->within))
			continue;
		if (state + 1 == rule->end_state)
			return attempt.start;
		attempts[state + 1] = (struct attempt){attempt.start, position};
	}
	return 0;
}

static bool is_repeat(struct matcher *matcher, const struct rule *rule, const struct act *act)
{
	const struct stack_place *place = act->kind == ACT_RUN ? &act->to : &act->from;
	struct pair key = {place->offset, (uint64_t)rule->first_state << 32 | place->module};
	if (pair_map_get(&matcher->reported, key))
		return true;
	matcher->is_out_of_memory |= !pair_map_add(&matcher->reported, key, 1);
	return false;
}

static bool take_act(void *context, const struct act *act)
{
	struct matcher *matcher = context;
	const struct rules *rules = matcher->rules;
	struct attempt *attempts = &matcher->attempts[(size_t)act->thread * rules->state_count];
	for (const struct rule *rule = rules->rules; rule < rules->rules + rules->rule_count;
	     rule++) {
		uint64_t start = 0;
		for (size_t i = rule->step_count; !start && i-- > 0;) {
			const struct rule_step *step = &rules->steps[rule->first_step + i];
			if (step->kind == act->kind)
				start = take_step(rule, step, fits(matcher, step, act),
						  act->position.index, attempts);
		}
		if (!start)
			continue;
		memset(attempts + rule->first_state, 0,
		       (rule->end_state - rule->first_state) * sizeof(*attempts));
		struct rule_match match = {rule, {act->position.stream, start}, act};
		if (!(rule->is_once && is_repeat(matcher, rule, act)) &&
		    !matcher->found(matcher->context, &match))
			return false;
	}
	return !matcher->is_out_of_memory;
}

static bool could_fit(struct matcher *matcher, const struct rule_step *step, uint32_t function)
{
	const struct act act = {step->kind, .to_function = function};
	for (size_t i = 0; i < step->test_count; i++) {
		const struct rule_test *test = &matcher->rules->tests[step->first_test + i];
		bool is_known = test->kind == TEST_TO ||
				(test->kind == TEST_FLAGS && step->kind == ACT_RETURN);
		if (is_known && holds(matcher, test, &act) == test->is_negated)
			return false;
	}
	return true;
}

static bool could_matter(void *context, enum act_kind kind, uint32_t function)
{
	struct matcher *matcher = context;
	const struct rules *rules = matcher->rules;
	for (size_t i = 0; i < rules->step_count; i++)
		if (rules->steps[i].kind == kind && could_fit(matcher, &rules->steps[i], function))
			return true;
	return false;
}

/* Acts that fit no step only break those in a row, so any number of them do what one does. */
static void take_passed(void *context, uint32_t thread, uint32_t kinds)
{
	struct matcher *matcher = context;
	const struct rules *rules = matcher->rules;
	struct attempt *attempts = &matcher->attempts[(size_t)thread * rules->state_count];
	for (const struct rule *rule = rules->rules; rule < rules->rules + rules->rule_count;
	     rule++)
		for (size_t i = rule->first_step; i < rule->first_step + rule->step_count; i++)
			if (kinds >> rules->steps[i].kind & 1)
				take_step(rule, &rules->steps[i], false, 0, attempts);
}

static bool take_gap(void *context, uint32_t thread)
{
	struct matcher *matcher = context;
	size_t states = matcher->rules->state_count;
	if (!ARRAY_RESERVE(matcher->attempts, matcher->capacity, (thread + 1ul) * states)) {
		matcher->is_out_of_memory = true;
		return false;
	}
	memset(matcher->attempts + thread * states, 0, states * sizeof(struct attempt));
	return true;
}

struct trail_error *matcher_walk(struct matcher *matcher, struct acts *acts,
				 const struct act_source *source)
{
	/* A growing trail gets new symbols, in which functions have other ids. */
	pair_map_release(&matcher->verdicts);
	matcher->symbols = source->symbols;
	struct act_visitor visitor = {
		matcher,	 matcher->rules->kinds,	       .act = take_act,
		.gap = take_gap, .could_matter = could_matter, .passed = take_passed};
	struct trail_error *err = acts_walk(acts, source, &visitor);
	return !err && matcher->is_out_of_memory ? error_no_memory() : err;
}

struct trail_error *matcher_create(const struct rules *rules, rule_match_fn *found, void *context,
				   struct matcher **out)
{
	struct matcher *matcher = malloc(sizeof(*matcher));
	if (!matcher)
		return error_no_memory();
	*matcher = (struct matcher){rules, found, .context = context};
	*out = matcher;
	return NULL;
}

void matcher_destroy(struct matcher *matcher)
{
	if (!matcher)
		return;
	pair_map_release(&matcher->verdicts);
	pair_map_release(&matcher->reported);
	free(matcher->attempts);
	free(matcher);
}
