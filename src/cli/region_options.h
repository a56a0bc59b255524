/* The options that say what a region is, and which to take. */
#ifndef CLI_REGION_OPTIONS_H
#define CLI_REGION_OPTIONS_H

#include "cli/command.h"
#include "extract/pick.h"

enum {
	KIND_OF_REGION = 1,
	WAY_OF_PICKING,
	FIRST_FREE_GROUP,
};

/* clang-format off */
#define REGION_OPTIONS \
	{"function", 'f', OPTION_TEXT, "NAME", .group = KIND_OF_REGION, \
	 .help = "A region is an invocation of this function, from its entry to its return."}, \
	{"between", 0, OPTION_LIST, "BEGIN,END", .group = KIND_OF_REGION, \
	 .help = "A region runs from the first address up to the second."}, \
	{"at", 0, OPTION_TEXT, "ADDRESS", .group = KIND_OF_REGION, \
	 .help = "A window opens when this address runs."}, \
	{"window", 0, OPTION_TEXT, "LENGTH", \
	 .help = "A region is so many instructions (10M), or so much recorded time (2ms)."}, \
	{"depth", 0, OPTION_NUMBER, "N", .minimum = 1, \
	 .help = "Of nested invocations, take those N deep. The default is 1, the outermost."}, \
	{"group", 0, OPTION_NUMBER, "N", .minimum = 1, \
	 .help = "Make one region of N invocations in a row."}, \
	{"split", .help = "Split regions at their system calls."}, \
	{"invocation", 0, OPTION_NUMBER, "N", .minimum = 1, .group = WAY_OF_PICKING, \
	 .help = "Take this one, as `report` numbers them."}, \
	{"first", 0, OPTION_NUMBER, "N", .minimum = 1, .group = WAY_OF_PICKING, \
	 .help = "Take the first N."}, \
	{"every", 0, OPTION_NUMBER, "N", .minimum = 1, .group = WAY_OF_PICKING, \
	 .help = "Take every Nth."}, \
	{"random", 0, OPTION_NUMBER, "N", .minimum = 1, .group = WAY_OF_PICKING, \
	 .help = "Take N at random."}, \
	{"seed", 0, OPTION_NUMBER, "N", .help = "For what is left to chance. The default is 1."}
/* clang-format on */

/* With no option for a kind of region, the rule is for windows with no length. */
struct trail_error *region_options_rule(const struct arguments *arguments,
					struct region_rule *rule);

/* Leaves the kind and number alone unless an option gives them. */
void region_options_picking(const struct arguments *arguments, struct picking *picking);

static inline bool region_rule_is_empty(const struct region_rule *rule)
{
	return rule->kind == REGION_WINDOW && !rule->instructions && !rule->nanoseconds;
}

#endif
