#include "rules_target.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/normal_model.h"
#include "analysis/rules.h"

static bool fuzz_model(const uint8_t *data, size_t size)
{
	AUTO_MODEL struct normal_model model = {0};
	uint64_t tolerance = 0;
	struct trail_error *error = model_decode("model", data, size, &model);
	error = error ? error : model_tolerance(&model, &tolerance);
	bool valid = !error;
	trail_error_destroy(error);
	if (tolerance > model.features.count)
		abort();
	return valid;
}

/* The matcher relies on these. */
static void check_states(const struct rules *rules)
{
	for (const struct rule *rule = rules->rules; rule < rules->rules + rules->rule_count;
	     rule++) {
		uint32_t state = rule->first_state;
		for (size_t i = 0; i < rule->step_count; i++) {
			const struct rule_step *step = &rules->steps[rule->first_step + i];
			if (step->state != state || state >= rule->end_state)
				abort();
			state += step->is_unless ? 0 : step->times;
		}
		if (!rule->step_count || state != rule->end_state || state > RULES_STATES_MAX)
			abort();
	}
}

static void check_place(const char *message, size_t size)
{
	char *rest;
	if (size > RULES_SIZE_MAX)
		return;
	if (strncmp(message, "f:", 2) != 0)
		abort();
	size_t line = strtoul(message + 2, &rest, 10);
	size_t column = strtoul(rest + 1, &rest, 10);
	if (!line || !column || line + column > size + 2 || *rest != ':')
		abort();
}

bool fuzz_rules(const uint8_t *data, size_t size)
{
	if (model_is_one(data, size))
		return fuzz_model(data, size);
	AUTO_RULES struct rules rules = {0};
	struct trail_error *error = rules_parse(&rules, "f", (const char *)data, size);
	bool valid = !error;
	if (error)
		check_place(trail_error_message(error), size);
	else
		check_states(&rules);
	trail_error_destroy(error);
	return valid;
}
