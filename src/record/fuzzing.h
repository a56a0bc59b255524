/* Running a program as AFL++'s target: see engine/fuzz/fork_server.h. */
#ifndef RECORD_FUZZING_H
#define RECORD_FUZZING_H

#include <stdbool.h>

#include "base/error.h"

struct fuzzing_options {
	char *const *command;
	const char *start; /* the function at which runs fork; NULL for the default */
	bool covers_libraries;
};

/* This process becomes the program. Returns only on failure, with the status to exit with. */
struct trail_error *fuzzing_become(const struct fuzzing_options *options, int *status);

#endif
