/* What a user types to name some memory or a register. docs/who-wrote.md gives the forms. */
#ifndef ANALYSIS_EXPRESSION_H
#define ANALYSIS_EXPRESSION_H

#include "analysis/writes.h"

#define EXPRESSION_NAME_MAX 1024

struct expression {
	char name[EXPRESSION_NAME_MAX]; /* of a variable or a register; empty for an address */
	uint64_t offset;		/* or the address */
	uint64_t size;			/* 0 if it was not given */
	bool is_pointer;		/* the offset is from where the named thing points */
};

/* Both fail with TRAIL_ERROR_ARGUMENT. */
struct trail_error *expression_parse(const char *text, struct expression *out);
struct trail_error *expression_locate(const struct expression *expression,
				      struct trail_replay *replay, struct symbols *symbols,
				      struct trail_position at, struct location *out);

#endif
