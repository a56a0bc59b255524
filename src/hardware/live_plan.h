/* Which events to open, from what sysfs says of the trace hardware. */
#ifndef HARDWARE_LIVE_PLAN_H
#define HARDWARE_LIVE_PLAN_H

#include "hardware/live_events.h"

/* Fails, naming the native source, if the machine lacks the hardware. Release it either way. */
struct trail_error *live_plan_make(const struct live_request *request, struct live_plan *out);
void live_plan_release(struct live_plan *plan);

/* Appends the AUXTRACE_INFO record that perf would write, if there is a trace. */
struct trail_error *live_plan_describe(const struct live_request *request,
				       const struct live_plan *plan, const struct perf_ring *ring,
				       struct bytes_out *records);

/* From the user's filters to the kernel's, for the caller to free. */
struct trail_error *live_filters_translate(const struct live_request *request, uint64_t most,
					   char **out);

#endif
