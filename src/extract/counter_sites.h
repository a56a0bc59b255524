/* A trap costs thousands of cycles, so on x86-64 an address that is passed often gets a jump to a
 * counter instead. The instructions that the jump covers run beside the counter. */
#ifndef EXTRACT_COUNTER_SITES_H
#define EXTRACT_COUNTER_SITES_H

#include "extract/block_vectors.h"

#define COUNTED_PASSES_MIN 8

/* How many bytes a jump at the piece's instruction `index` would displace; 0 if it can't go there.
 * `totals` has how often each address runs, which may differ by `slack` among those instructions.
 */
uint32_t counter_site_size(const struct run_piece *piece, uint32_t index,
			   const struct address_totals *totals, double slack);

/* Of stopping after so many passes, in traps. */
double counter_site_cost(double passes, bool has_counter);

#endif
