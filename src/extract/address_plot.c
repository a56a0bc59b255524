#include "extract/address_plot.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/search.h"

#define CELLS_MAX ((size_t)1 << 21)
#define ROWS 480
#define LEFT 130
#define TOP 30
#define LABEL_HEIGHT 14
/* Addresses that are further apart than this get a line between them. */
#define GAP_BYTES ((uint64_t)1 << 20)

enum {
	READ = 1,
	WRITTEN = 2,
};

static bool mark(struct pair_map *cells, struct pair key, uint32_t use)
{
	struct pair_slot *slot = cells->count ? pair_map_slot(cells, key) : NULL;
	if (!slot || !slot->value)
		return pair_map_add(cells, key, use);
	slot->value |= use;
	return true;
}

static bool coarsen(struct address_plot *plot)
{
	struct pair_map fine = plot->cells;
	bool is_whole = true;
	plot->cells = (struct pair_map){0};
	plot->shift += 3;
	for (const struct pair_slot *slot = fine.slots; slot < fine.slots + fine.capacity; slot++) {
		struct pair key = {slot->key.first >> 3, slot->key.second};
		is_whole &= !slot->value || mark(&plot->cells, key, slot->value);
	}
	pair_map_release(&fine);
	return is_whole;
}

bool address_plot_add(struct address_plot *plot, double when, uint64_t address, bool is_write)
{
	while (plot->cells.count >= CELLS_MAX) {
		if (!coarsen(plot))
			return false;
	}
	/* Rounding must not put an invocation in the column before its own. */
	struct pair key = {address >> plot->shift, (uint64_t)(when * plot->columns + 1e-9)};
	return mark(&plot->cells, key, is_write ? WRITTEN : READ);
}

/* Only the addresses that were used take up height. */
struct layout {
	uint64_t *bands; /* ascending */
	size_t count;
	size_t rows;
};

static int compare_bands(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void find_bands(const struct pair_map *cells, struct layout *layout)
{
	size_t count = 0;
	for (size_t i = 0; i < cells->capacity; i++) {
		if (cells->slots[i].value)
			layout->bands[count++] = cells->slots[i].key.first;
	}
	qsort(layout->bands, count, sizeof(*layout->bands), compare_bands);
	for (size_t i = 0; i < count; i++) {
		if (!i || layout->bands[i] != layout->bands[i - 1])
			layout->bands[layout->count++] = layout->bands[i];
	}
	layout->rows = layout->count < ROWS ? layout->count : ROWS;
}

static void write_cells(const uint8_t *grid, size_t columns, size_t rows, FILE *out)
{
	static const char *const colours[] = {NULL, "#2a6fdb", "#e8590c", "#862e9c"};
	fprintf(out, "<g transform='translate(%d %d) scale(%g %g)' shape-rendering='crispEdges'>\n",
		LEFT, TOP + ROWS, (double)PLOT_COLUMNS / (double)columns,
		-(double)ROWS / (double)rows);
	for (unsigned use = READ; use <= (READ | WRITTEN); use++) {
		fprintf(out, "<path fill='%s' d='", colours[use]);
		for (size_t at = 0, end; at < rows * columns; at = end) {
			for (end = at + 1; end % columns && grid[end] == grid[at];)
				end++;
			if (grid[at] == use)
				fprintf(out, "M%zu %zuh%zuv1H%zuz", at % columns, at / columns,
					end - at, at % columns);
		}
		fputs("'/>\n", out);
	}
	fprintf(out,
		"</g>\n<text x='%d' y='20'><tspan fill='%s'>read</tspan> <tspan fill='%s'>"
		"written</tspan> <tspan fill='%s'>both</tspan></text>\n",
		LEFT, colours[READ], colours[WRITTEN], colours[READ | WRITTEN]);
}

static void write_addresses(const struct layout *layout, unsigned shift, FILE *out)
{
	size_t last_label = 0;
	for (size_t i = 0; i < layout->count; i++) {
		size_t height = i * ROWS / layout->count;
		bool is_apart = i && (layout->bands[i] - layout->bands[i - 1]) << shift > GAP_BYTES;
		if (is_apart)
			fprintf(out, "<path d='M%d %zuh%d' stroke='#999'/>\n", LEFT,
				TOP + ROWS - height, PLOT_COLUMNS);
		if (i && height < last_label + (is_apart ? LABEL_HEIGHT : 5 * LABEL_HEIGHT))
			continue;
		last_label = height;
		fprintf(out, "<text x='%d' y='%zu' text-anchor='end'>0x%" PRIx64 "</text>\n",
			LEFT - 6, TOP + ROWS - height, layout->bands[i] << shift);
	}
}

struct trail_error *address_plot_write(const struct address_plot *plot, const char *unit,
				       uint64_t extent, FILE *out)
{
	const struct pair_map *cells = &plot->cells;
	AUTO_FREE uint64_t *bands = calloc(cells->count + 1, sizeof(*bands));
	AUTO_FREE uint8_t *grid = calloc((size_t)ROWS * PLOT_COLUMNS + 1, 1);
	struct layout layout = {bands, 0, 0};
	if (!bands || !grid)
		return error_no_memory();
	find_bands(cells, &layout);
	for (size_t at = 0; layout.count && at < cells->capacity; at++) {
		const struct pair_slot *slot = &cells->slots[at];
		size_t band = COUNT_LEADING(layout.count, bands[i] < slot->key.first);
		if (slot->value && slot->key.second < plot->columns)
			grid[band * layout.rows / layout.count * plot->columns +
			     slot->key.second] |= (uint8_t)slot->value;
	}
	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' "
		"font-family='monospace' "
		"font-size='12'>\n<title>Addresses against %s</title>\n"
		"<rect width='100%%' height='100%%' fill='white'/>\n",
		LEFT + PLOT_COLUMNS + 20, TOP + ROWS + 30, unit);
	if (layout.count)
		write_cells(grid, plot->columns, layout.rows, out);
	write_addresses(&layout, plot->shift, out);
	fprintf(out,
		"<rect x='%d' y='%d' width='%d' height='%d' fill='none' stroke='#333'/>\n"
		"<text x='%d' y='%d'>0</text>\n"
		"<text x='%d' y='%d' text-anchor='end'>%" PRIu64 " %s</text>\n</svg>\n",
		LEFT, TOP, PLOT_COLUMNS, ROWS, LEFT, TOP + ROWS + 18, LEFT + PLOT_COLUMNS,
		TOP + ROWS + 18, extent, unit);
	return NULL;
}

void address_plot_release(struct address_plot *plot)
{
	pair_map_release(&plot->cells);
}
