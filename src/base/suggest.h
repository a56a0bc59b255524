/* "Did you mean". */
#ifndef BASE_SUGGEST_H
#define BASE_SUGGEST_H

#include <stddef.h>

/* Start with {.typed = word}. `best` stays NULL until a candidate is close. */
struct suggestion {
	const char *typed;
	const char *best;
	size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);

#endif
