#include "symbols/layout.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "symbols/symbols.h"

/* Goes up the file. Functions may nest, as with a second entry point in assembly: the inner one
 * takes over, and the outer resumes after it. */
struct sweep {
	struct layout *layout;
	size_t *open; /* the functions that cover `done`, outermost first */
	size_t depth;
	uint64_t done; /* pieces cover all before this */
};

static size_t add_function(struct layout *layout, struct layout_function function)
{
	layout->functions[layout->function_count] = function;
	return layout->function_count++;
}

static struct layout_function *innermost(struct sweep *sweep)
{
	for (; sweep->depth > 0; sweep->depth--) {
		struct layout_function *top =
			&sweep->layout->functions[sweep->open[sweep->depth - 1]];
		if (top->end > sweep->done)
			return top;
	}
	return NULL;
}

static void advance(struct sweep *sweep, uint64_t until)
{
	struct layout *layout = sweep->layout;
	while (sweep->done < until) {
		const struct layout_function *top = innermost(sweep);
		struct layout_function hole = {sweep->done, until,
					       .flags = SYMBOL_UNNAMED | SYMBOL_UNBOUNDED};
		size_t function =
			top ? (size_t)(top - layout->functions) : add_function(layout, hole);
		if (!layout->piece_count ||
		    layout->pieces[layout->piece_count - 1].function != function)
			layout->pieces[layout->piece_count++] =
				(struct layout_piece){sweep->done, function};
		sweep->done = top ? MIN(top->end, until) : until;
	}
}

/* One function from the `count` extents that share a start. */
static struct layout_function merge(const struct extent *first, size_t count)
{
	struct layout_function function = {.start = first->start, .end = first->end};
	while (function.alias_count < count && first[function.alias_count].name)
		function.alias_count++;
	function.aliases = function.alias_count ? first : NULL;

	const struct extent *last = first + count - 1;
	if (first->kind == EXTENT_PLT)
		function.flags = SYMBOL_PLT;
	else if (first->kind == EXTENT_UNWIND)
		function.flags = SYMBOL_UNNAMED;
	else if (first->kind == EXTENT_LABEL && last->kind == EXTENT_UNWIND)
		function.end = last->end;
	else if (first->kind == EXTENT_LABEL)
		function.flags = SYMBOL_LABEL;
	return function;
}

static void open_function(struct sweep *sweep, struct layout_function function)
{
	advance(sweep, function.start);
	struct layout_function *outer = innermost(sweep);
	if (outer && outer->flags & SYMBOL_LABEL) {
		outer->end = function.start;
		outer = innermost(sweep);
	}
	bool is_vague = function.flags & (SYMBOL_LABEL | SYMBOL_UNNAMED);
	if (outer && is_vague && !(outer->flags & SYMBOL_UNNAMED))
		return;
	if (outer && function.flags & SYMBOL_LABEL)
		function.end = MIN(function.end, outer->end);
	sweep->open[sweep->depth++] = add_function(sweep->layout, function);
}

static bool divide(struct layout *layout, size_t count)
{
	/* Each extent gives at most itself, and a hole or a resumed outer function after it. */
	layout->functions = calloc(2 * count + 1, sizeof(*layout->functions));
	layout->pieces = calloc(2 * count + 1, sizeof(*layout->pieces));
	AUTO_FREE size_t *open = calloc(count + 1, sizeof(*open));
	if (!layout->functions || !layout->pieces || !open)
		return false;

	struct sweep sweep = {.layout = layout, .open = open};
	const struct extent *extents = layout->extents;
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && extents[end].start == extents[first].start)
			end++;
		open_function(&sweep, merge(extents + first, end - first));
	}
	advance(&sweep, UINT64_MAX);
	return true;
}

/* Takes the extents. */
static struct trail_error *arrange(struct extents extents, struct layout *out)
{
	if (extents.count)
		qsort(extents.items, extents.count, sizeof(*extents.items), extent_compare);

	struct layout layout = {.extents = extents.items};
	if (extents.out_of_memory || !divide(&layout, extents.count) ||
	    (extents.image && !layout_adopt_cold_parts(&layout))) {
		layout_release(&layout);
		return error_no_memory();
	}
	*out = layout;
	return NULL;
}

struct trail_error *layout_build(const struct image *image, struct layout *out)
{
	struct extents extents = {.image = image};
	extents_add_symbols(&extents);
	extents_add_plt(&extents);
	extents_add_unwind_ranges(&extents);
	return arrange(extents, out);
}

struct trail_error *layout_build_from_names(const struct code_names *names, struct layout *out)
{
	struct extents extents = {.items = calloc(names->count + 1, sizeof(*extents.items)),
				  .count = names->count};
	if (!extents.items)
		return error_no_memory();
	for (size_t i = 0; i < names->count; i++) {
		const struct code_name *name = &names->items[i];
		extents.items[i] = (struct extent){name->offset, name->offset + name->size,
						   name->text, .kind = EXTENT_RECORDED};
	}
	return arrange(extents, out);
}

void layout_release(struct layout *layout)
{
	free(layout->extents);
	free(layout->functions);
	free(layout->pieces);
	*layout = (struct layout){0};
}

size_t layout_find(const struct layout *layout, uint64_t offset)
{
	size_t low = 0;
	for (size_t span = layout->piece_count; span > 1; span -= span / 2) {
		if (layout->pieces[low + span / 2].start <= offset)
			low += span / 2;
	}
	return low;
}
