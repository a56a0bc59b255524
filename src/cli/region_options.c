#include "cli/region_options.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "record/when.h"

static struct trail_error *parse_address(const char *text, uint64_t *out)
{
	char *end = NULL;
	*out = text && strncmp(text, "0x", 2) == 0 ? strtoull(text, &end, 16) : 0;
	return *out && !*end
		       ? NULL
		       : error_new(TRAIL_ERROR_ARGUMENT, "'%s' is not an address, such as 0x401130",
				   text ? text : "");
}

/* M is a million here, where other options take it for minutes. */
static struct trail_error *parse_window(const char *text, struct region_rule *rule)
{
	static const char units[] = "KMG";
	char *end;
	double count = strtod(text, &end);
	const char *unit = *end && !end[1] ? strchr(units, toupper((unsigned char)*end)) : NULL;
	if (!unit && parse_duration(text, true, &rule->nanoseconds))
		return NULL;
	for (const char *each = units; unit && each <= unit; each++)
		count *= 1000;
	if (!(count >= 1 && count <= 1e18) || (*end && !unit))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "'%s' is neither instructions (5000, 10M) nor a time (2ms)", text);
	rule->instructions = (uint64_t)count;
	return NULL;
}

struct trail_error *region_options_rule(const struct arguments *arguments, struct region_rule *rule)
{
	const char *window = argument_text(arguments, "window");
	const char *at = argument_text(arguments, "at");
	char *const *between = argument_list(arguments, "between");
	*rule = (struct region_rule){
		.kind = at ? REGION_WINDOW_AT : REGION_WINDOW,
		.function = argument_text(arguments, "function"),
		.depth = argument_number(arguments, "depth", 1),
		.only_invocation = argument_number(arguments, "invocation", 0),
		.group = argument_number(arguments, "group", 1),
		.splits_at_calls = argument_flag(arguments, "split"),
	};
	if ((rule->function || *between) && window)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--window can't go with --function or --between");
	if (rule->only_invocation && rule->group > 1)
		return error_new(TRAIL_ERROR_ARGUMENT, "--invocation takes one alone; for groups, "
						       "use --first, --every or --random");
	if (rule->function || *between)
		rule->kind = rule->function ? REGION_FUNCTION : REGION_BETWEEN;
	if (*between && (!between[1] || between[2]))
		return error_new(TRAIL_ERROR_ARGUMENT, "--between takes two addresses: BEGIN,END");
	if (at && !window)
		return error_new(TRAIL_ERROR_ARGUMENT, "--at needs the length of its --window");
	struct trail_error *err = window ? parse_window(window, rule) : NULL;
	if (!err && (at || *between))
		err = parse_address(at ? at : between[0], &rule->begin);
	return err || !*between ? err : parse_address(between[1], &rule->end);
}

void region_options_picking(const struct arguments *arguments, struct picking *picking)
{
	static const char *const names[] = {
		[PICK_FIRST] = "first", [PICK_EVERY] = "every", [PICK_RANDOM] = "random"};
	picking->seed = argument_number(arguments, "seed", 1);
	for (size_t kind = PICK_FIRST; kind < ARRAY_LENGTH(names); kind++) {
		if (argument_text(arguments, names[kind])) {
			picking->kind = (enum pick_kind)kind;
			picking->number = argument_number(arguments, names[kind], 1);
		}
	}
}
