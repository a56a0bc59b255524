/* For programs that check themselves: each result is printed, and the exit status sums them up. */
#ifndef PROGRAMS_CHECK_H
#define PROGRAMS_CHECK_H

#include <err.h>
#include <stdbool.h>
#include <stdio.h>

static bool check_failed;

static inline void check(const char *what, bool holds)
{
	printf("%s: %s\n", what, holds ? "ok" : "FAILED");
	fflush(stdout);
	check_failed |= !holds;
}

/* For set-up that is not under test. */
static inline void require(const char *what, bool holds)
{
	if (!holds)
		err(2, "%s", what);
}

static inline int check_status(void)
{
	return check_failed;
}

#endif
