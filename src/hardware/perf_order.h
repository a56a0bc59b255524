/* Puts records in order of time. Each of the kernel's rings is in order, but they are read in turn.
 */
#ifndef HARDWARE_PERF_ORDER_H
#define HARDWARE_PERF_ORDER_H

#include "hardware/perf_facts.h"

/* Zero it before use. */
struct perf_order {
	struct bytes_out entries;
	struct bytes_out records;
	uint64_t added;
	uint64_t earliest; /* of all the times so far that are not 0; or 0 */
	uint64_t latest;
};

void perf_order_release(struct perf_order *order);

/* Copies the record. One with no time comes before those that are waiting. */
struct trail_error *perf_order_add(struct perf_order *order, const uint8_t *record, uint64_t time);

/* Whether it holds so much that the older half should go now. */
bool perf_order_is_full(const struct perf_order *order);
uint64_t perf_order_middle(struct perf_order *order);

typedef struct trail_error *perf_record_fn(void *context, const uint8_t *record);

/* Hands over, and forgets, the records up to that time. */
struct trail_error *perf_order_drain(struct perf_order *order, uint64_t until, perf_record_fn *take,
				     void *context);

#endif
