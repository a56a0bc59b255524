/* Regions between two addresses, and windows. */
#include <backtrail/clock.h>

#include "extract/occurrences.h"
#include "extract/region_finders.h"

struct address_walk {
	struct region_finder *finder;
	struct region_span range;
	struct region open; /* its `span.first` is 0 while there is none */
	uint64_t nesting;
	uint64_t open_nesting;
	uint64_t free_from; /* the end of the last window */
};

static struct trail_error *close_region(struct address_walk *walk, uint64_t position)
{
	if (!walk->nesting || walk->nesting-- != walk->open_nesting || !walk->open.span.first)
		return NULL;
	struct region region = walk->open;
	region.span.end = position;
	walk->open.span.first = 0;
	return regions_add(walk->finder->found, region);
}

/* Beginnings and ends pair up as brackets do. One address for both gives a loop's iterations. */
static struct trail_error *see_edge(void *context, struct occurrence occurrence)
{
	struct address_walk *walk = context;
	const struct region_rule *rule = walk->finder->rule;
	struct trail_error *err = occurrence.which || rule->begin == rule->end
					  ? close_region(walk, occurrence.position)
					  : NULL;
	if (err || occurrence.which)
		return err;
	uint64_t number = ++walk->finder->begun;
	if (region_rule_takes(rule, number, ++walk->nesting) && !walk->open.span.first) {
		walk->open = (struct region){{walk->range.stream, occurrence.position, 0},
					     .invocation = number};
		walk->open_nesting = walk->nesting;
	}
	return NULL;
}

struct trail_error *regions_find_between(struct region_finder *finder, struct region_span range)
{
	struct address_walk walk = {finder, range, .nesting = 0};
	struct occurrence_search search = {
		{finder->rule->begin, finder->rule->end}, 2, see_edge, &walk};
	struct trail_error *err = occurrences_find(&finder->scan, range, &search);
	finder->unfinished += walk.open.span.first != 0;
	return err;
}

static struct trail_error *read_time(const struct region_finder *finder, uint32_t stream,
				     uint64_t index, uint64_t *out)
{
	struct trail_moment moment = {0};
	struct trail_error *err = trail_clock_read(
		finder->clock, (struct trail_position){stream, index}, TRAIL_AFTER_EVENTS, &moment);
	*out = moment.time;
	return err;
}

/* Shortens the span to a window from its start. */
static struct trail_error *cut_window(const struct region_finder *finder, struct region_span *span)
{
	const struct region_rule *rule = finder->rule;
	if (rule->instructions) {
		if (rule->instructions < region_length(*span))
			span->end = span->first + rule->instructions;
		return NULL;
	}
	uint64_t start, time;
	struct trail_error *err = read_time(finder, span->stream, span->first, &start);
	for (uint64_t low = span->first + 1; !err && low < span->end;) {
		uint64_t middle = low + (span->end - low) / 2;
		err = read_time(finder, span->stream, middle, &time);
		if (time - start < rule->nanoseconds)
			low = middle + 1;
		else
			span->end = middle;
	}
	return err;
}

/* A benchmark stops at an instruction that it doesn't run, so a thread's last is left out. */
static struct region_span runnable(const struct region_finder *finder, struct region_span range)
{
	range.end -= range.end > range.first &&
		     range.end == trail_stream_find(finder->source->trail, range.stream)->end;
	return range;
}

static struct trail_error *add_window(struct region_finder *finder, struct region_span *span)
{
	struct trail_error *err = cut_window(finder, span);
	uint64_t number = ++finder->begun;
	return err || !region_rule_takes(finder->rule, number, finder->rule->depth)
		       ? err
		       : regions_add(finder->found,
				     (struct region){*span, .invocation = number, .snaps = true});
}

struct trail_error *regions_find_windows(struct region_finder *finder, struct region_span range)
{
	struct trail_error *err = NULL;
	range = runnable(finder, range);
	while (!err && range.first < range.end && !region_finder_has_enough(finder)) {
		struct region_span window = range;
		err = add_window(finder, &window);
		range.first = window.end;
	}
	return err;
}

static struct trail_error *see_opening(void *context, struct occurrence occurrence)
{
	struct address_walk *walk = context;
	struct region_span window = {walk->range.stream, occurrence.position, walk->range.end};
	if (occurrence.position < walk->free_from)
		return NULL;
	struct trail_error *err = add_window(walk->finder, &window);
	walk->free_from = window.end;
	return err;
}

struct trail_error *regions_find_windows_at(struct region_finder *finder, struct region_span range)
{
	struct address_walk walk = {finder, runnable(finder, range), .nesting = 0};
	struct occurrence_search search = {{finder->rule->begin}, 1, see_opening, &walk};
	return occurrences_find(&finder->scan, walk.range, &search);
}
