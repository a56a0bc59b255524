/* Rules over sequences of acts. docs/match.md gives the language. */
#ifndef ANALYSIS_RULES_H
#define ANALYSIS_RULES_H

#include "analysis/acts.h"

#define RULES_SIZE_MAX (1u << 20)
#define RULES_STATES_MAX 4096u /* the steps of all rules, with their repeats */

enum rule_test_kind {
	TEST_FLAGS, /* any of those in `number` */
	TEST_VALUE,
	/* The rest have patterns, of which one must match. */
	TEST_NAME,
	TEST_PATH,
	TEST_MODULE,
	TEST_FROM,
	TEST_TO,
	TEST_UNDER,
};

/* A comparison holds if its outcome is among its bits. */
enum rule_comparison {
	COMPARE_LESS = 1 << 0,
	COMPARE_EQUAL = 1 << 1,
	COMPARE_GREATER = 1 << 2,
	COMPARE_HAS_BITS = 1 << 3,
};

struct rule_test {
	enum rule_test_kind kind;
	bool is_negated;
	uint8_t value;
	uint8_t comparison;
	uint64_t number;
	size_t first_pattern;
	size_t pattern_count;
};

struct rule_step {
	enum act_kind kind;
	bool is_next;
	bool is_unless;
	uint32_t times;
	uint64_t within; /* 0 for no limit */
	uint32_t state;	 /* the one that waits for it, or for the step after an `unless` */
	size_t first_test;
	size_t test_count;
};

struct rule {
	char *name;
	char *description; /* may be NULL */
	bool is_once;
	uint32_t first_state;
	uint32_t end_state;
	size_t first_step;
	size_t step_count;
};

/* Zero it before use. */
struct rules {
	struct rule *rules;
	struct rule_step *steps;
	struct rule_test *tests;
	char **patterns;
	size_t rule_count, step_count, test_count, pattern_count;
	size_t rule_capacity, step_capacity, test_capacity, pattern_capacity;
	uint32_t state_count;
	uint32_t kinds; /* a bit for each kind of act that a step names */
};

/* Adds the text's rules. An error starts "NAME:LINE:COLUMN: ". After one, only release them. */
struct trail_error *rules_parse(struct rules *rules, const char *name, const char *text,
				size_t size);
void rules_release(struct rules *rules);

#define AUTO_RULES __attribute__((cleanup(rules_release)))

/* The files in rules/, without their extension. Ends with {0}. */
extern const struct shipped_rules {
	const char *name;
	const char *text;
} shipped_rules[];

struct rule_match {
	const struct rule *rule;
	struct trail_position start; /* of its first act */
	const struct act *last;
};

/* Return false to stop. */
typedef bool rule_match_fn(void *context, const struct rule_match *match);

struct matcher;

/* Borrows the rules. */
struct trail_error *matcher_create(const struct rules *rules, rule_match_fn *found, void *context,
				   struct matcher **out);

/* Accepts NULL. */
void matcher_destroy(struct matcher *matcher);

/* Goes on from where its last walk ended. */
struct trail_error *matcher_walk(struct matcher *matcher, struct acts *acts,
				 const struct act_source *source);

#endif
