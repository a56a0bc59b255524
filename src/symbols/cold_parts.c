/* Compilers move a function's unlikely paths away, under the name NAME.cold or NAME.cold.N. */
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "symbols/layout.h"
#include "symbols/symbols.h"

struct cold_part {
	const char *name;
	size_t length; /* of the parent's name */
	uint32_t unit;
	size_t piece;
	size_t parent;
	int likeness; /* of the best parents so far; 0 if there is none */
	bool ambiguous;
};

static size_t parent_length(const char *name)
{
	const char *suffix = strstr(name, ".cold");
	if (!suffix)
		return 0;
	const char *rest = suffix + strlen(".cold");
	return rest[strspn(rest, ".0123456789")] ? 0 : (size_t)(suffix - name);
}

static int compare_names(const void *left, const void *right)
{
	const struct cold_part *a = left;
	const struct cold_part *b = right;
	return a->length != b->length ? COMPARE(a->length, b->length)
				      : memcmp(a->name, b->name, a->length);
}

/* Static functions of different source files may share a name. */
static void offer_parent(struct cold_part *parts, size_t count, const struct extent *symbol,
			 size_t function)
{
	struct cold_part key = {.name = symbol->name, .length = strcspn(symbol->name, "@")};
	struct cold_part *part = bsearch(&key, parts, count, sizeof(key), compare_names);
	if (!part)
		return;
	while (part > parts && compare_names(part - 1, &key) == 0)
		part--;
	for (; part < parts + count && compare_names(part, &key) == 0; part++) {
		int likeness = symbol->unit == part->unit ? 3 : symbol->unit == 0 ? 2 : 1;
		if (likeness > part->likeness) {
			part->parent = function;
			part->likeness = likeness;
			part->ambiguous = false;
		} else if (likeness == part->likeness && function != part->parent) {
			part->ambiguous = true;
		}
	}
}

bool layout_adopt_cold_parts(struct layout *layout)
{
	AUTO_FREE struct cold_part *parts = NULL;
	size_t count = 0;
	size_t capacity = 0;
	for (size_t i = 0; i < layout->piece_count; i++) {
		const struct extent *symbol = layout->functions[layout->pieces[i].function].aliases;
		size_t length = symbol ? parent_length(symbol->name) : 0;
		if (length == 0)
			continue;
		if (!ARRAY_RESERVE(parts, capacity, count + 1))
			return false;
		parts[count++] = (struct cold_part){symbol->name, length, symbol->unit, .piece = i};
	}
	if (count == 0)
		return true;

	qsort(parts, count, sizeof(*parts), compare_names);
	for (size_t i = 0; i < layout->function_count; i++) {
		const struct layout_function *function = &layout->functions[i];
		for (size_t k = 0; k < function->alias_count && !(function->flags & SYMBOL_PLT);
		     k++)
			offer_parent(parts, count, &function->aliases[k], i);
	}
	for (size_t i = 0; i < count; i++) {
		if (parts[i].likeness && !parts[i].ambiguous)
			layout->pieces[parts[i].piece].function = parts[i].parent;
	}
	return true;
}
