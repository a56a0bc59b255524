/* Apart from source_list.c, since <search.h> has a `struct entry` too. */
#include "symbols/source_list.h"
#include "trail/reader.h"

struct trail_error *source_list_add_trail(struct source_list *list, const struct trail *trail,
					  struct symbols *symbols)
{
	struct entry_range spaces = catalog_of_type(trail, CHUNK_SPACE);
	struct trail_error *err = NULL;
	for (size_t i = 0; i < spaces.count && !err; i++) {
		const struct chunk *space = &spaces.entries[i].chunk;
		uint32_t inherited = (uint32_t)space->count;
		err = source_list_add_space(list, symbols, space->owner, inherited);
	}
	source_list_sort(list);
	return err;
}
