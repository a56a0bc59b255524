#include "analysis/sampled.h"

#include <string.h>

#include "base/array.h"

struct filter {
	const struct sample_visitor *visitor;
	struct pair_map threads;
};

static bool pass_sample(void *context, const struct sample *sample)
{
	const struct filter *filter = context;
	return !pair_map_get(&filter->threads, (struct pair){sample->pid, sample->tid}) ||
	       filter->visitor->sample(filter->visitor->context, sample);
}

static void pass_damage(void *context, struct trail_error *error)
{
	const struct filter *filter = context;
	filter->visitor->damage(filter->visitor->context, error);
}

struct trail_error *sampled_visit(const struct trail *trail, const struct selection *threads,
				  uint32_t event, uint64_t first,
				  const struct sample_visitor *visitor)
{
	if (!threads)
		return trail_samples_visit(trail, event, first, visitor);
	struct filter filter = {.visitor = visitor};
	struct trail_error *err = NULL;
	for (size_t i = 0; i < threads->count && !err; i++) {
		const struct trail_stream *thread =
			trail_stream_find(trail, threads->ranges[i].stream);
		struct pair key = {thread->pid, thread->tid};
		if (!pair_map_get(&filter.threads, key) && !pair_map_add(&filter.threads, key, 1))
			err = error_no_memory();
	}
	if (!err)
		err = trail_samples_visit(
			trail, event, first,
			&(struct sample_visitor){&filter, pass_sample, pass_damage});
	pair_map_release(&filter.threads);
	return err;
}

/* The row with this key, which starts as `first` if it is new. NULL if memory runs out. */
static struct sampled_row *find_row(struct sampled_profile *profile, struct pair key,
				    const struct sampled_row *first)
{
	uint32_t number = pair_map_get(&profile->by_key, key);
	if (number)
		return &profile->rows[number - 1];
	if (!ARRAY_RESERVE(profile->rows, profile->capacity, profile->count + 1) ||
	    !pair_map_add(&profile->by_key, key, (uint32_t)profile->count + 1)) {
		profile->out_of_memory = true;
		return NULL;
	}
	struct sampled_row *row = &profile->rows[profile->count++];
	*row = *first;
	row->is_wanted =
		!profile->pattern ||
		symbols_function_matches(profile->symbols, row->function, profile->pattern);
	return row;
}

static struct sampled_row *row_at(struct sampled_profile *profile, uint32_t module, uint64_t offset)
{
	const struct symbol_function *function =
		symbols_function(profile->symbols, module, offset, NULL);
	struct sampled_row row = {.name = function->name, .module = module, .function = function};
	struct pair key = {0, function->id};
	if (profile->grouping == PROFILE_BY_MODULE) {
		row.name = symbols_module_name(profile->symbols, module);
		key.second = module;
	} else if (profile->grouping == PROFILE_BY_LINE) {
		const char *file = NULL;
		if (symbols_line(profile->symbols, module, offset, &file, &row.line) && row.line) {
			row.name = file;
			key = (struct pair){(uintptr_t)file, row.line};
		}
	}
	return find_row(profile, key, &row);
}

static void count_in(struct sampled_count *count, const struct sample *sample)
{
	count->samples++;
	count->weight += sample->weight;
}

static void add_frame(struct sampled_profile *profile, struct sampled_row *row,
		      const struct sample *sample)
{
	if (!row || row->counted_in == profile->all.samples)
		return;
	row->counted_in = profile->all.samples;
	count_in(&row->total, sample);
}

/* A loop may go back to its function's entry, which is no call. */
static void add_call(struct sampled_profile *profile, const struct sample_branch *branch)
{
	struct sample_place from = branch->from;
	struct sample_place to = branch->to;
	const struct symbol_function *callee =
		symbols_function(profile->symbols, to.module, to.offset, NULL);
	if (callee->start != to.offset || (callee->flags & SYMBOL_UNBOUNDED) ||
	    (branch->flags & SAMPLE_WRONG_PATH) ||
	    symbols_function(profile->symbols, from.module, from.offset, NULL) == callee ||
	    (profile->grouping == PROFILE_BY_MODULE && from.module == to.module))
		return;
	struct sample_place counted = profile->grouping == PROFILE_BY_LINE ? from : to;
	struct sampled_row *row = row_at(profile, counted.module, counted.offset);
	if (row)
		row->calls++;
}

/* Processes that map a file at different addresses share a row. */
static uint64_t place_key(struct sample_place place)
{
	return place.offset + ((uint64_t)place.module << 40);
}

static void add_branch(struct sampled_profile *profile, const struct sample_branch *branch)
{
	const struct symbol_function *function =
		symbols_function(profile->symbols, branch->from.module, branch->from.offset, NULL);
	struct sampled_row *row =
		find_row(profile, (struct pair){place_key(branch->from), place_key(branch->to)},
			 &(struct sampled_row){.name = function->name,
					       .module = branch->from.module,
					       .function = function,
					       .from = branch->from,
					       .to = branch->to});
	if (!row)
		return;
	row->self.samples++;
	row->self.weight++;
	row->total = row->self;
	row->mispredicted += (branch->flags & SAMPLE_MISPREDICTED) != 0;
}

bool sampled_profile_add(void *context, const struct sample *sample)
{
	struct sampled_profile *profile = context;
	bool by_branch = profile->grouping == PROFILE_BY_BRANCH;
	count_in(&profile->all, sample);
	profile->branches += sample->branch_count;
	profile->has_callers |= sample->caller_count > 0;
	for (uint32_t i = 0; i < sample->branch_count; i++)
		(by_branch ? add_branch : add_call)(profile, &sample->branches[i]);
	if (by_branch)
		return !profile->out_of_memory;

	struct sampled_row *row = row_at(profile, sample->place.module, sample->place.offset);
	if (row)
		count_in(&row->self, sample);
	add_frame(profile, row, sample);
	/* A return address may lie past the end of the function that made the call. */
	for (uint32_t i = 0; i < sample->caller_count; i++)
		add_frame(profile,
			  row_at(profile, sample->callers[i].module, sample->callers[i].offset - 1),
			  sample);
	return !profile->out_of_memory;
}

static uint64_t sort_key(const struct sampled_row *row, enum profile_order order)
{
	if (order == PROFILE_SORT_NAME)
		return 0;
	if (order == PROFILE_SORT_CALLS)
		return row->calls;
	return order == PROFILE_SORT_TOTAL ? row->total.weight : row->self.weight;
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct sampled_row *a = left;
	const struct sampled_row *b = right;
	enum profile_order order = *(const enum profile_order *)context;
	int result = COMPARE(sort_key(b, order), sort_key(a, order));
	if (!result)
		result = strcmp(a->name, b->name);
	if (!result)
		result = COMPARE(a->line, b->line);
	if (!result)
		result = COMPARE(a->from.offset, b->from.offset);
	return result ? result : COMPARE(a->to.offset, b->to.offset);
}

struct trail_error *sampled_profile_rows(const struct sampled_profile *profile,
					 enum profile_order order, struct sampled_row **out,
					 size_t *count)
{
	struct sampled_row *rows =
		profile->out_of_memory ? NULL : calloc(profile->count + 1, sizeof(*rows));
	if (!rows)
		return error_no_memory();
	size_t kept = 0;
	for (size_t i = 0; i < profile->count; i++)
		if (profile->rows[i].is_wanted)
			rows[kept++] = profile->rows[i];
	qsort_r(rows, kept, sizeof(*rows), compare_rows, &order);
	*out = rows;
	*count = kept;
	return NULL;
}

void sampled_profile_release(struct sampled_profile *profile)
{
	free(profile->rows);
	pair_map_release(&profile->by_key);
}
