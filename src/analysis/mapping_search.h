/* Naming an address at which no recorded code ran. */
#ifndef ANALYSIS_MAPPING_SEARCH_H
#define ANALYSIS_MAPPING_SEARCH_H

#include "analysis/stack.h"

/* Looks back from `at`, through that stream's events and its creators', for the file that is mapped
 * at the address. The module is 0 if there is none, or the search gave up. */
struct stack_place mapping_search(const struct trail *trail, struct trail_position at,
				  uint64_t address);

#endif
