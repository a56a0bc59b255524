/* Which modules a process has loaded, and where, from the trail's MAP events. */
#ifndef SYMBOLS_LOADED_H
#define SYMBOLS_LOADED_H

#include <backtrail/trail.h>

/* One executable mapping of a module. */
struct loaded_module {
	uint32_t module;
	uint64_t address;
	uint64_t size;
	uint64_t offset; /* in the file */
};

/* In the order of loading. Free `items`. */
struct loaded_modules {
	struct loaded_module *items;
	size_t count;
	size_t capacity;
};

/* Reads every event of the process up to `at`, and of its ancestors back to an exec. What another
 * thread did is placed by time, and counts as loaded when in doubt. */
struct trail_error *loaded_modules_at(const struct trail *trail, struct trail_position at,
				      struct loaded_modules *out);

#endif
