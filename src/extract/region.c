#include "extract/region.h"

#include <backtrail/clock.h>
#include <inttypes.h>

#include "analysis/function_lookup.h"
#include "base/array.h"
#include "extract/region_finders.h"

struct trail_error *regions_add(struct regions *regions, struct region region)
{
	if (regions->count == REGIONS_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "there are over %zu regions, which is the limit; take part of the "
				 "run, with --from and --to",
				 REGIONS_MAX);
	if (!ARRAY_RESERVE(regions->items, regions->capacity, regions->count + 1))
		return error_no_memory();
	regions->items[regions->count++] = region;
	return NULL;
}

void regions_release(struct regions *regions)
{
	free(regions->items);
	*regions = (struct regions){0};
}

bool region_finder_has_enough(const struct region_finder *finder)
{
	const struct region_rule *rule = finder->rule;
	uint64_t enough = rule->only_invocation ? 1 : rule->enough;
	finder->found->is_partial = enough && finder->found->count / rule->group >= enough;
	return finder->found->is_partial;
}

/* A group runs from its first member's start to its last one's end, with all that lies between. */
static void group(struct regions *regions, uint64_t size)
{
	size_t kept = 0;
	uint64_t members = size;
	for (size_t i = 0; i < regions->count; i++) {
		struct region region = regions->items[i];
		if (members < size && regions->items[kept - 1].span.stream == region.span.stream) {
			regions->items[kept - 1].span.end = region.span.end;
			members++;
		} else {
			regions->items[kept++] = region;
			members = 1;
		}
	}
	regions->count = kept;
}

static struct trail_error *add_part(struct regions *parts, struct region *part, uint64_t end)
{
	if (end <= part->span.first)
		return NULL;
	part->span.end = end;
	part->part++;
	return regions_add(parts, *part);
}

/* The system call instructions belong to no part. */
static struct trail_error *split(struct trail_events *events, struct region whole,
				 struct regions *parts)
{
	struct region part = whole;
	const struct trail_event *event;
	struct trail_error *err = trail_events_seek(
		events, (struct trail_position){whole.span.stream, whole.span.first},
		TRAIL_AFTER_EVENTS);
	part.snaps = false;
	while (!err && !(err = trail_events_next(events, &event)) && event &&
	       event->position.index <= whole.span.end) {
		if (event->kind != TRAIL_EVENT_SYSCALL)
			continue;
		err = add_part(parts, &part, event->position.index - 1);
		part.span.first = event->position.index;
	}
	part.snaps = whole.snaps;
	return err ? err : add_part(parts, &part, whole.span.end);
}

static struct trail_error *split_all(const struct trail *trail, struct regions *regions)
{
	struct region_span first = regions->items->span;
	struct regions parts = {.is_partial = regions->is_partial};
	struct trail_events *events = NULL;
	struct trail_error *err =
		trail_events_create(trail, (struct trail_position){first.stream, first.first},
				    TRAIL_AFTER_EVENTS, &events);
	for (size_t i = 0; !err && i < regions->count; i++)
		err = split(events, regions->items[i], &parts);
	trail_events_destroy(events);
	regions_release(regions);
	*regions = parts;
	return err || parts.count
		       ? err
		       : error_new(TRAIL_ERROR_RANGE, "the regions are only system calls");
}

static struct trail_error *explain_none(const struct region_finder *finder)
{
	const struct region_rule *rule = finder->rule;
	if (finder->unfinished && finder->function)
		return error_new(TRAIL_ERROR_RANGE,
				 "%s never returns before the trail or the selection ends; take a "
				 "--window instead",
				 finder->function->name);
	if (finder->unfinished)
		return error_new(
			TRAIL_ERROR_RANGE,
			"the end, 0x%" PRIx64 ", is never reached %s; it must run once for "
			"each time that 0x%" PRIx64 " does",
			rule->end, finder->begun > 1 ? "often enough" : "after the beginning",
			rule->begin);
	if (finder->begun && rule->only_invocation)
		return error_new(TRAIL_ERROR_RANGE,
				 "there is no invocation %" PRIu64 ": the last is %" PRIu64,
				 rule->only_invocation, finder->begun);
	if (finder->begun)
		return error_new(TRAIL_ERROR_RANGE, "no invocation is nested %" PRIu64 " deep",
				 rule->depth);
	if (finder->function)
		return error_new(TRAIL_ERROR_RANGE, "no call of %s begins in the selection",
				 finder->function->name);
	if (rule->kind == REGION_WINDOW)
		return error_new(TRAIL_ERROR_RANGE, "the selection holds no instructions");
	return error_new(TRAIL_ERROR_RANGE,
			 "no instruction at 0x%" PRIx64
			 " ran; addresses are the run's own, as `history --insns` shows them",
			 rule->begin);
}

static struct trail_error *prepare(struct region_finder *finder)
{
	const struct region_source *source = finder->source;
	if (finder->rule->nanoseconds)
		return trail_info(source->trail)->parts & TRAIL_PART_TIME
			       ? trail_clock_create(source->trail, &finder->clock)
			       : error_new(
					 TRAIL_ERROR_UNSUPPORTED,
					 "the trail holds no times; give a window in instructions");
	if (finder->rule->kind != REGION_FUNCTION)
		return NULL;
	struct trail_error *err = function_lookup(source->trail, source->symbols,
						  finder->rule->function, &finder->function);
	return err ? err : stacks_create(source->trail, source->symbols, NULL, &finder->stacks);
}

struct trail_error *regions_list(const struct region_source *source, const struct region_rule *rule,
				 struct regions *out)
{
	static region_finding *const finders[] = {regions_find_calls, regions_find_between,
						  regions_find_windows, regions_find_windows_at};
	struct regions found = {0};
	struct region_finder finder = {source, rule, &found, .scan.trail = source->trail};
	struct trail_error *err = prepare(&finder);
	for (size_t i = 0;
	     !err && i < source->selection->count && !region_finder_has_enough(&finder); i++) {
		struct selection_range range = source->selection->ranges[i];
		err = finders[rule->kind](&finder,
					  (struct region_span){range.stream, range.from, range.to});
	}
	if (!err && !found.count)
		err = explain_none(&finder);
	run_scan_release(&finder.scan);
	stacks_destroy(finder.stacks);
	trail_clock_destroy(finder.clock);
	if (!err && found.count) {
		group(&found, rule->group);
		err = rule->splits_at_calls ? split_all(source->trail, &found) : NULL;
	}
	if (err)
		regions_release(&found);
	else
		*out = found;
	return err;
}
