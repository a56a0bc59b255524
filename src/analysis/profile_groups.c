#include "analysis/profile_groups.h"

#include "base/array.h"

struct trail_error *groups_init(struct groups *groups)
{
	*groups = (struct groups){
		.items = calloc(1, sizeof(struct group)), .count = 1, .capacity = 1};
	return groups->items ? NULL : error_no_memory();
}

void groups_release(struct groups *groups)
{
	free(groups->items);
	pair_map_release(&groups->by_key);
}

uint32_t groups_find(struct groups *groups, struct pair key, const struct profile_row *row)
{
	uint32_t index = pair_map_get(&groups->by_key, key);
	if (index)
		return index;
	if (!ARRAY_RESERVE(groups->items, groups->capacity, groups->count + 1) ||
	    !pair_map_add(&groups->by_key, key, (uint32_t)groups->count))
		return 0;
	groups->items[groups->count] = (struct group){.row = *row};
	return (uint32_t)groups->count++;
}

struct trail_error *groups_gather(const struct groups *groups, struct profile *out)
{
	out->rows = calloc(groups->count, sizeof(*out->rows));
	if (!out->rows)
		return error_no_memory();
	for (const struct group *group = groups->items + 1; group < groups->items + groups->count;
	     group++) {
		struct profile_row row = group->row;
		tally_report(&group->tally, out, &row);
		if (group->wanted && (row.total || row.calls))
			out->rows[out->count++] = row;
	}
	return NULL;
}
