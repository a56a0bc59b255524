#include "analysis/sampled_counts.h"

#include "analysis/sampled.h"
#include "base/array.h"

struct gatherer {
	enum trail_isa isa;
	struct code_counts counts;
	struct pair_map places, edge_places; /* from 1 */
	size_t capacity, edge_capacity;
	struct trail_error *failure;
};

/* Its place, from 1; 0 if memory runs out. */
static uint32_t place_of(struct gatherer *gatherer, struct sample_place where)
{
	struct code_counts *counts = &gatherer->counts;
	struct pair key = {where.offset, where.module};
	uint32_t place = pair_map_get(&gatherer->places, key);
	if (place)
		return place;
	place = (uint32_t)counts->instruction_count + 1;
	if (!ARRAY_RESERVE(counts->instructions, gatherer->capacity, place) ||
	    !pair_map_add(&gatherer->places, key, place))
		return 0;
	counts->instructions[counts->instruction_count++] = (struct counted_instruction){
		where.offset, where.module, (uint8_t)gatherer->isa, .address = where.address};
	return place;
}

static bool add_branch(struct gatherer *gatherer, const struct sample_branch *branch)
{
	struct code_counts *counts = &gatherer->counts;
	struct pair key = {place_of(gatherer, branch->from), place_of(gatherer, branch->to)};
	uint32_t place = pair_map_get(&gatherer->edge_places, key);
	if (place) {
		counts->edges[place - 1].count++;
		return true;
	}
	if (!key.first || !key.second ||
	    !ARRAY_RESERVE(counts->edges, gatherer->edge_capacity, counts->edge_count + 1))
		return false;
	counts->edges[counts->edge_count++] =
		(struct counted_edge){(uint32_t)key.first - 1, (uint32_t)key.second - 1, 1};
	return pair_map_add(&gatherer->edge_places, key, (uint32_t)counts->edge_count);
}

static bool add_sample(void *context, const struct sample *sample)
{
	struct gatherer *gatherer = context;
	uint32_t place = place_of(gatherer, sample->place);
	bool is_whole = place;
	if (place)
		gatherer->counts.instructions[place - 1].count++;
	gatherer->counts.total++;
	for (size_t i = 0; is_whole && i < sample->branch_count; i++)
		is_whole = (sample->branches[i].flags & SAMPLE_WRONG_PATH) ||
			   add_branch(gatherer, &sample->branches[i]);
	if (!is_whole && !gatherer->failure)
		gatherer->failure = error_no_memory();
	return is_whole;
}

static void keep_damage(void *context, struct trail_error *error)
{
	struct gatherer *gatherer = context;
	trail_error_destroy(gatherer->failure);
	gatherer->failure = error;
}

struct trail_error *sampled_counts_make(const struct trail *trail, const struct selection *threads,
					struct code_counts *out)
{
	struct gatherer gatherer = {.isa = trail_info(trail)->isa};
	struct sample_event event = {0};
	struct trail_error *err = trail_sample_event(trail, 0, &event);
	if (!err && event.id)
		err = sampled_visit(trail, threads, event.id, 0,
				    &(struct sample_visitor){&gatherer, add_sample, keep_damage});
	trail_error_destroy(err ? gatherer.failure : NULL);
	err = err ? err : gatherer.failure;
	err = err ? err : code_counts_sort(&gatherer.counts);
	pair_map_release(&gatherer.places);
	pair_map_release(&gatherer.edge_places);
	if (err)
		code_counts_release(&gatherer.counts);
	else
		*out = gatherer.counts;
	return err;
}
