/* Regions: the stretches of a run that can be cut out. */
#ifndef EXTRACT_REGION_H
#define EXTRACT_REGION_H

#include "analysis/selection.h"
#include "analysis/span.h"
#include "analysis/stack.h"

#define REGIONS_MAX ((size_t)1 << 24)

struct region {
	struct region_span span;
	uint64_t invocation; /* from 1; for a function, as `report` numbers them */
	uint32_t part;	     /* from 1 if it was split at system calls; otherwise 0 */
	uint32_t cluster;    /* from 1; 0 if they were not clustered */
	uint32_t pages;	     /* of data that it touches; 0 if that was not measured */
	bool snaps;	     /* it is a window, whose end may move back to a seldom-run address */
	double weight;	     /* the share of the instructions that it stands for; 0 if none */
};

/* By ascending stream and position. */
struct regions {
	struct region *items;
	size_t count;
	size_t capacity;
	bool is_partial; /* the listing stopped when it had what was needed */
};

enum region_kind {
	REGION_FUNCTION,
	REGION_BETWEEN,	  /* from `begin` up to `end`, which is left out */
	REGION_WINDOW,	  /* one after another */
	REGION_WINDOW_AT, /* from `begin` */
};

struct region_rule {
	enum region_kind kind;
	const char *function;
	uint64_t begin;
	uint64_t end;
	uint64_t instructions; /* a window's length; or 0, and then: */
	uint64_t nanoseconds;
	uint64_t depth;		  /* among nested invocations, from 1 for the outermost */
	uint64_t only_invocation; /* unless 0, that one alone, at any depth */
	uint64_t enough;	  /* unless 0, the listing may stop after so many */
	uint64_t group;		  /* invocations in each region; at least 1 */
	bool splits_at_calls;
};

/* What is being cut up. */
struct region_source {
	const struct trail *trail;
	struct symbols *symbols;
	const struct selection *selection;
};

/* Fails, saying why, if there are none. */
struct trail_error *regions_list(const struct region_source *source, const struct region_rule *rule,
				 struct regions *out);

struct trail_error *regions_add(struct regions *regions, struct region region);

/* Accepts a zeroed list, and leaves one. */
void regions_release(struct regions *regions);

#define AUTO_REGIONS __attribute__((cleanup(regions_release)))

#endif
