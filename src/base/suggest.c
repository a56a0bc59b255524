#include "base/suggest.h"

#include <string.h>
#include <sys/param.h>

enum {
	WORD_MAX = 32
};

/* Insertions, deletions, changes and swaps of neighbours each count once. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t cost[WORD_MAX + 1][WORD_MAX + 1] = {{0}};
	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			size_t best = cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]);
			best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate)
{
	size_t typed = strlen(suggestion->typed);
	size_t length = strlen(candidate);
	if (typed < 2 || typed > WORD_MAX || length > WORD_MAX)
		return;

	size_t distance = strncmp(suggestion->typed, candidate, typed) == 0
				  ? 1
				  : edit_distance(suggestion->typed, typed, candidate, length);
	if (distance > (typed < 5 ? 1 : 2) ||
	    (suggestion->best && distance >= suggestion->distance))
		return;
	suggestion->best = candidate;
	suggestion->distance = distance;
}
