/* What users write to say when something should happen: see docs/triggers.md. */
#ifndef RECORD_WHEN_H
#define RECORD_WHEN_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define WHEN_NAME_BYTES 1024

enum when_kind {
	WHEN_FUNCTION,
	WHEN_ADDRESS,
	WHEN_TIME,
	WHEN_SIGNAL,
	WHEN_SLOW_CALL,
	WHEN_CRASH,
	WHEN_EXIT,
	WHEN_MANUAL, /* only when the program asks */
};

struct when {
	enum when_kind kind;
	char function[WHEN_NAME_BYTES];
	uint64_t address;
	uint64_t nth;	       /* 0 for every time */
	uint64_t nanoseconds;  /* a time, or a slow call's limit */
	uint64_t instructions; /* the other kind of limit */
	int signal;
};

struct trail_error *when_parse(const char *text, struct when *out);

/* "1.5s", "20ms", "3m". A bare number is seconds, if `needs_unit` is false. Never 0. */
bool parse_duration(const char *text, bool needs_unit, uint64_t *nanoseconds);

/* "64M", "64MB", "1.5GiB", "65536". Units are powers of 1,024. Never 0. */
bool parse_size(const char *text, uint64_t *bytes);

#endif
