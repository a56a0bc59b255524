/* Arguments, results and memory accesses for history's items, by replay. Asking in the order of
 * positions is much the quickest. Where there is no state, the answers say so, and it is no error.
 */
#ifndef ANALYSIS_HISTORY_VALUES_H
#define ANALYSIS_HISTORY_VALUES_H

#include "analysis/history.h"

struct replay_image;

/* Set `sources`, and zero the rest. */
struct history_values {
	const struct history_sources *sources;
	/* Where a seek last found the state to have ended. Failing again would cost a replay. */
	const struct replay_image *ended_image;
	struct trail_position ended;
	struct trail_error *error; /* from reading memory */
};

/* Sets the `arguments` or `lacks_state` of a call. */
struct trail_error *history_add_arguments(struct history_values *values, struct history_item *item);

/* `end` is the position after its return. */
struct trail_error *history_read_result(struct history_values *values,
					const struct symbol_function *function,
					struct trail_position end, struct values *out);

/* Sets the `accesses` or `lacks_state` of an instruction. The item then borrows `room`. */
struct trail_error *history_add_accesses(struct history_values *values, struct history_item *item,
					 struct history_access room[ISA_ACCESSES_MAX]);

#endif
