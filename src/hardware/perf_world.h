/* What the parts of a session share. All times in it are the trail's. */
#ifndef HARDWARE_PERF_WORLD_H
#define HARDWARE_PERF_WORLD_H

#include "hardware/perf_session.h"
#include "hardware/resumption.h"

struct perf_world {
	struct import *import;
	struct perf_facts *facts;
	struct perf_session_setup setup;
	struct builder *builder;
	struct perf_images *images;
	struct perf_tasks *tasks;
	struct resumptions resumptions;
	uint64_t start;	  /* perf's time at the trail's 0 */
	uint64_t now;	  /* of the latest record */
	bool is_timeless; /* records can't be placed in the trace, so all count from its start */
};

#endif
