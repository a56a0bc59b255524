/* From the rings to a trail: as they fill, or all at once for a snapshot. */
#ifndef HARDWARE_LIVE_TRAIL_H
#define HARDWARE_LIVE_TRAIL_H

#include "hardware/live_plan.h"
#include "hardware/perf_session.h"

/* Set the first four members and zero the rest. */
struct live_trail {
	const struct live_request *request;
	const struct live_plan *plan;
	struct live_events *events;
	const struct live_target *target;

	uint64_t started;
	struct bytes_out
		records; /* what each trail starts with; for a ring, all the sideband too */
	size_t trimmed_size;
	uint64_t lost;
	bool has_new_records;
	bool is_ending; /* set it once the events have been disabled for good */

	/* While a trail is being written. */
	struct import_options options;
	struct import import;
	struct perf_facts facts;
	struct perf_session *session;
};

/* Unless there is a ring, it begins the one trail. Call it once the events are enabled. */
struct trail_error *live_trail_start(struct live_trail *trail);

/* Empties the rings, other than those that overwrite. */
struct trail_error *live_trail_read(struct live_trail *trail);

/* Writes a trail of what the overwriting rings hold. `status` is the program's, or NULL. */
struct trail_error *live_trail_snapshot(struct live_trail *trail, const int *status);

/* Ends the one trail, even after `err`, which it takes. Then it releases all. */
struct trail_error *live_trail_finish(struct live_trail *trail, const int *status,
				      struct trail_error *err);

#endif
