#include "symbols/source_list.h"

#include <search.h>
#include <string.h>

#include "base/array.h"
#include "symbols/inside.h"
#include "trail/chunks.h"

static int compare_uses(const void *left, const void *right)
{
	const struct source_use *a = left;
	const struct source_use *b = right;
	if (a->module != b->module)
		return COMPARE(a->module, b->module);
	return a->path == b->path ? 0 : strcmp(a->path, b->path);
}

static bool note_source(struct source_list *list, struct source_use use)
{
	if (tfind(&use, &list->seen, compare_uses))
		return true;
	struct source_use *kept = malloc(sizeof(*kept));
	if (kept)
		*kept = use;
	if (!kept || !ARRAY_RESERVE(list->items, list->capacity, list->count + 1) ||
	    !tsearch(kept, &list->seen, compare_uses)) {
		free(kept);
		return false;
	}
	list->items[list->count++] = use;
	return true;
}

static bool note_block(struct source_list *list, struct symbols *symbols,
		       const struct trail_block *block)
{
	uint64_t offset = block->module_offset;
	for (size_t i = 0; i < block->count; offset += block->lengths[i++]) {
		struct source_use use = {.module = block->module};
		uint32_t line = 0;
		if (symbols_line(symbols, use.module, offset, &use.path, &line) &&
		    !note_source(list, use))
			return false;
	}
	return true;
}

struct trail_error *source_list_add_space(struct source_list *list, struct symbols *symbols,
					  uint32_t space, uint32_t first)
{
	struct space_code *code = NULL;
	const struct trail_block *block = NULL;
	struct trail_error *err = space_code_open(symbols_trail(symbols), space, &code);
	while (!err && !(err = space_code_next_block(code, &first, &block)) && block) {
		err = note_block(list, symbols, block) ? NULL : error_no_memory();
		space_code_unpin(code);
	}
	space_code_close(code);
	return err;
}

void source_list_sort(struct source_list *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), compare_uses);
}

void source_list_release(struct source_list *list)
{
	tdestroy(list->seen, free);
	free(list->items);
}
