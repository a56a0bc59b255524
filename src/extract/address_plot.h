/* An SVG picture of addresses against time. */
#ifndef EXTRACT_ADDRESS_PLOT_H
#define EXTRACT_ADDRESS_PLOT_H

#include <stdio.h>

#include "analysis/pair_map.h"
#include "base/error.h"

#define PLOT_COLUMNS 720

/* Start with {.columns = at most PLOT_COLUMNS}. It grows coarser to stay in bounded memory. */
struct address_plot {
	uint32_t columns;
	unsigned shift; /* a cell's addresses differ only in so many low bits */
	struct pair_map
		cells; /* by those high bits and the column: 1 for reads, plus 2 for writes */
};

/* `when` is from 0, and below 1. Returns false if memory runs out. */
bool address_plot_add(struct address_plot *plot, double when, uint64_t address, bool is_write);

/* The horizontal axis runs from 0 to `extent`, in `unit`, which must need no escaping. */
struct trail_error *address_plot_write(const struct address_plot *plot, const char *unit,
				       uint64_t extent, FILE *out);

void address_plot_release(struct address_plot *plot);

#endif
