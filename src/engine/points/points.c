#include "engine/points/points.h"

#include <string.h>

#include "engine/points/inspection.h"
#include "engine/runtime/fs_base.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/translator/watch_filter.h"

static struct point_table table;
static struct watch watch;
static bool is_filtering;
/* In the runtime's own image, so that translated code can reach them by 32-bit addresses. */
static struct watch_marks marks;

static struct agent_experiment *experiment;
static uint64_t traced[AGENT_TRACEPOINTS_MAX]; /* ascending */
static size_t traced_count;

const struct point_table *points_table(void)
{
	return &table;
}

/* `items` begin with their addresses, which ascend. */
static size_t first_from(const void *items, size_t item_size, size_t count, uint64_t address)
{
	size_t low = 0;
	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;
		if (*(const uint64_t *)((const uint8_t *)items + middle * item_size) < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static size_t first_breakpoint_from(const struct point_table *among, uint64_t address)
{
	return first_from(among->breakpoints, sizeof(*among->breakpoints), among->breakpoint_count,
			  address);
}

static void forget_code_at(uint64_t address)
{
	if (cache_start() && address < USER_ADDRESS_END)
		cache_forget_range(address, address + 1);
}

static void forget_all_code(void)
{
	if (cache_start())
		cache_forget_all();
}

static void forget_breakpoints_only_in(const struct point_table *one,
				       const struct point_table *other)
{
	for (size_t i = 0; i < one->breakpoint_count; i++) {
		uint64_t address = one->breakpoints[i].address;
		size_t at = first_breakpoint_from(other, address);
		if (at == other->breakpoint_count || other->breakpoints[at].address != address)
			forget_code_at(address);
	}
}

static bool has_same_ranges(const struct point_table *other)
{
	for (size_t i = 0; i < table.range_count && i < other->range_count; i++) {
		const struct watched_range *ours = &table.ranges[i], *theirs = &other->ranges[i];
		if (ours->address != theirs->address || ours->size != theirs->size ||
		    ours->access != theirs->access)
			return false;
	}
	return table.range_count == other->range_count;
}

static void refilter(void)
{
	forget_all_code();
	if (is_filtering && table.range_count)
		watch_prepare(&table, fs_base_has_instructions, &marks, &watch);
}

void points_set(const struct point_table *given)
{
	static struct point_table none; /* not const, which would put it in the file */
	given = given ? given : &none;
	bool changes_filters = is_filtering && !has_same_ranges(given);
	forget_breakpoints_only_in(&table, given);
	forget_breakpoints_only_in(given, &table);
	point_table_copy(&table, given);
	if (changes_filters)
		refilter();
}

void points_filter_ranges(bool filters)
{
	bool changes_filters = filters != is_filtering && table.range_count;
	is_filtering = filters;
	if (changes_filters)
		refilter();
}

static void add_traced(uint64_t address)
{
	size_t at = first_from(traced, sizeof(*traced), traced_count, address);
	memmove(traced + at + 1, traced + at, (traced_count++ - at) * sizeof(*traced));
	traced[at] = address;
	forget_code_at(address);
}

void points_set_experiment(struct agent_experiment *given)
{
	while (traced_count)
		forget_code_at(traced[--traced_count]);
	experiment = given;
	for (uint32_t i = 0, count = given ? agent_tracepoint_count(given) : 0; i < count; i++) {
		if (given->tracepoints[i].enabled)
			add_traced(given->tracepoints[i].address);
	}
}

/* Returns whether later addresses may matter too. */
static bool shape_for(struct block_source *source, uint64_t address)
{
	uint64_t distance = address - source->pc;
	source->probed |= distance == 0;
	if (distance && distance < source->limit)
		source->limit = distance;
	return distance == 0;
}

void points_shape_block(struct block_source *source)
{
	size_t at = first_breakpoint_from(&table, source->pc);
	while (at < table.breakpoint_count && shape_for(source, table.breakpoints[at].address))
		at++;
	at = first_from(traced, sizeof(*traced), traced_count, source->pc);
	while (at < traced_count && shape_for(source, traced[at]))
		at++;
	if (is_filtering && table.range_count && (settings.replays || !source->count_limit))
		source->watch = &watch;
}

static bool holds(const struct breakpoint *breakpoint, const struct thread *thread)
{
	struct inspection inspection;
	uint64_t value = 0;
	if (!breakpoint->condition_size)
		return true;
	inspection_start(thread, &inspection);
	return agent_evaluate(table.conditions + breakpoint->condition, breakpoint->condition_size,
			      &inspection.machine, NULL, &value) != AGENT_OK ||
	       value;
}

bool points_should_stop(struct thread *thread)
{
	uint64_t pc = thread->context.pc;
	for (size_t at = first_breakpoint_from(&table, pc);
	     at < table.breakpoint_count && table.breakpoints[at].address == pc; at++) {
		if (holds(&table.breakpoints[at], thread))
			return true;
	}
	return false;
}

void points_collect(struct thread *thread, const struct agent_place *place,
		    struct agent_stepping *stepping)
{
	size_t at = first_from(traced, sizeof(*traced), traced_count, place->pc);
	bool is_traced = at < traced_count && traced[at] == place->pc;
	if (!experiment || !agent_experiment_running(experiment)) {
		stepping->count = 0;
		return;
	}
	if (!is_traced && !stepping->count)
		return;
	struct inspection inspection;
	inspection_start(thread, &inspection);
	if (stepping->count)
		agent_step(experiment, &inspection.machine, place, stepping);
	if (is_traced)
		agent_hit(experiment, &inspection.machine, place, stepping);
}

/* Whatever the size of its elements. */
static bool repeat_may_touch(const struct context *context, uint64_t start, uint32_t access)
{
	uint64_t count = context->registers[RCX];
	if (count >> 47)
		return true;
	return point_table_find_range(
		&table, context->flags & FLAG_DIRECTION ? start + 1 - 8 * count : start,
		count ? 8 * count + 7 : 0, access);
}

bool points_may_touch(const struct context *context, const struct exit *exit)
{
	if (exit->detail & WATCH_LEAVES_ADDRESS)
		return watch_may_overlap(&watch, (uint32_t)context->pc, WATCH_WIDEST_ACCESS);
	return !(exit->detail & WATCH_IS_REPEATED) ||
	       repeat_may_touch(context, context->registers[RDI], RANGE_READ | RANGE_WRITE) ||
	       repeat_may_touch(context, context->registers[RSI], RANGE_READ);
}
