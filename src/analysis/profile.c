#include "analysis/profile.h"

#include <string.h>

#include "analysis/pair_map.h"
#include "analysis/profile_tally.h"
#include "base/array.h"
#include "base/cleanup.h"

void profiler_fail(struct profiler *profiler, struct trail_error *error)
{
	if (profiler->error)
		trail_error_destroy(error);
	else
		profiler->error = error;
}

static void pass_damage_on(void *context, struct trail_error *error)
{
	struct profiler *profiler = context;
	if (profiler->request->damage)
		profiler->request->damage(profiler->request->context, error);
	else
		profiler_fail(profiler, error);
}

static void take_clock_error(void *context, struct trail_error *error)
{
	if (trail_error_code(error) == TRAIL_ERROR_CORRUPT)
		pass_damage_on(context, error);
	else
		profiler_fail(context, error);
}

struct trail_error *profiler_prepare(void *context, const struct scan_job *job)
{
	struct profiler *profiler = context;
	if (job->stream != profiler->watch.stream)
		stopwatch_start(&profiler->watch, job->stream);
	return TAKE(profiler->error);
}

bool profiler_can_fold(const struct profiler *profiler)
{
	return !trail_has_timing(profiler->stacks->trail);
}

void tally_report(const struct tally *tally, struct profile *profile, struct profile_row *row)
{
	row->calls = tally->calls;
	row->self = tally->self.instructions;
	row->total = tally->total.instructions;
	row->self_time = duration_of(tally->self, tally->self_estimated);
	row->total_time = duration_of(tally->total, tally->total_estimated);
	profile->instructions += row->self;
	profile->time.time += row->self_time.time;
	profile->time.off_cpu += row->self_time.off_cpu;
}

struct trail_error *profiler_run(struct profiler *profiler, struct pass_client client)
{
	client.observer.context = profiler;
	client.damage = pass_damage_on;
	profiler->watch = (struct stopwatch){.fail = take_clock_error, .context = profiler};
	struct trail_error *err =
		trail_clock_create(profiler->stacks->trail, &profiler->watch.clock);
	if (!err)
		err = stacks_pass(profiler->stacks, profiler->request->selection, &client);
	trail_clock_destroy(TAKE(profiler->watch.clock));
	if (err)
		profiler_fail(profiler, err);
	return TAKE(profiler->error);
}

bool profiler_wants(const struct profiler *profiler, const struct symbol_function *function)
{
	const char *pattern = profiler->request->pattern;
	return !pattern || symbols_function_matches(profiler->stacks->symbols, function, pattern);
}

struct trail_error *profile_make(struct stacks *stacks, const struct profile_request *request,
				 struct profile *out)
{
	static struct trail_error *(*const makers[])(struct profiler, struct profile *) = {
		[PROFILE_BY_FUNCTION] = profile_functions,
		[PROFILE_BY_LINE] = profile_lines,
		[PROFILE_BY_MODULE] = profile_modules,
	};
	uint64_t truncations = stacks->tracker.truncations;
	struct profile profile = {0};
	struct trail_error *err = makers[request->grouping](
		(struct profiler){.stacks = stacks, .request = request}, &profile);
	if (err) {
		profile_release(&profile);
		return err;
	}
	profile.time.estimated = !trail_has_timing(stacks->trail);
	profile.truncated = stacks->tracker.truncations != truncations;
	*out = profile;
	return NULL;
}

static void add_duration(struct duration *sum, struct duration more)
{
	*sum = (struct duration){sum->time + more.time, sum->off_cpu + more.off_cpu,
				 sum->estimated || more.estimated};
}

static void add_row(struct profile_row *row, struct profile_row later)
{
	later.slowest.number += row->calls;
	later.slowest_by_time.number += row->calls;
	if (later.slowest.instructions > row->slowest.instructions)
		row->slowest = later.slowest;
	if (later.slowest_by_time.duration.time > row->slowest_by_time.duration.time)
		row->slowest_by_time = later.slowest_by_time;
	row->calls += later.calls;
	row->self += later.self;
	row->total += later.total;
	add_duration(&row->self_time, later.self_time);
	add_duration(&row->total_time, later.total_time);
}

static struct pair row_key(const struct profile_row *row)
{
	if (row->line)
		return (struct pair){(uintptr_t)row->name, row->line};
	return (struct pair){(uintptr_t)row->function, (uint64_t)row->module << 32};
}

struct trail_error *profile_add(struct profile *profile, struct profile *later)
{
	struct pair_map known = {0};
	size_t capacity = profile->count;
	bool fits = ARRAY_RESERVE(profile->rows, capacity, profile->count + later->count);
	for (size_t i = 0; fits && i < profile->count; i++)
		fits = pair_map_add(&known, row_key(&profile->rows[i]), (uint32_t)i + 1);
	for (size_t i = 0; fits && i < later->count; i++) {
		struct profile_row row = later->rows[i];
		uint32_t number = pair_map_get(&known, row_key(&row));
		row.distribution = row.durations = NULL;
		if (number)
			add_row(&profile->rows[number - 1], row);
		else
			profile->rows[profile->count++] = row;
	}
	profile->instructions += later->instructions;
	add_duration(&profile->time, later->time);
	profile->truncated |= later->truncated;
	pair_map_release(&known);
	profile_release(later);
	return fits ? NULL : error_no_memory();
}

static uint64_t sort_key(const struct profile_row *row, enum profile_order order)
{
	switch (order) {
	case PROFILE_SORT_SELF:
		return row->self;
	case PROFILE_SORT_TOTAL:
		return row->total;
	case PROFILE_SORT_CALLS:
		return row->calls;
	case PROFILE_SORT_SLOWEST:
		return row->slowest.instructions;
	case PROFILE_SORT_SELF_TIME:
		return row->self_time.time;
	case PROFILE_SORT_TOTAL_TIME:
		return row->total_time.time;
	case PROFILE_SORT_SLOWEST_TIME:
		return row->slowest_by_time.duration.time;
	case PROFILE_SORT_OFF_CPU:
		return row->self_time.off_cpu;
	default:
		return 0;
	}
}

/* Ids depend on the threads' timing, so ties never come down to them. */
static int compare_rows(const void *left, const void *right, void *context)
{
	const struct profile_row *a = left;
	const struct profile_row *b = right;
	enum profile_order order = *(const enum profile_order *)context;
	int result = COMPARE(sort_key(b, order), sort_key(a, order));
	if (!result)
		result = strcmp(a->name, b->name);
	if (!result)
		result = COMPARE(a->line, b->line);
	if (!result)
		result = COMPARE(a->module, b->module);
	if (!result && a->function && b->function)
		result = COMPARE(a->function->start, b->function->start);
	return result;
}

void profile_sort(struct profile *profile, enum profile_order order)
{
	if (profile->count)
		qsort_r(profile->rows, profile->count, sizeof(*profile->rows), compare_rows,
			&order);
}

void profile_release(struct profile *profile)
{
	for (size_t i = 0; i < profile->count; i++) {
		distribution_destroy(profile->rows[i].distribution);
		distribution_destroy(profile->rows[i].durations);
	}
	free(profile->rows);
	*profile = (struct profile){0};
}
