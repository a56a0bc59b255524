/* Choosing threads by their own name or number, or their process's. */
#ifndef RECORD_TASK_FILTER_H
#define RECORD_TASK_FILTER_H

#include "engine/protocol.h"
#include "record/record.h"

struct task_filter {
	const struct record_options *options;
	_Atomic uint64_t matched_processes; /* a bit for each pattern */
	_Atomic uint64_t matched_threads;
};

struct task {
	struct record_task ids;
	uint32_t ordinal; /* among its process's threads, from 1 */
	char name[TASK_NAME_BYTES];
	char process_name[TASK_NAME_BYTES];
};

struct trail_error *task_filter_init(struct task_filter *filter,
				     const struct record_options *options);

/* Any thread may call it. */
bool task_filter_chooses(struct task_filter *filter, const struct task *task);

/* Tells of each pattern that matched nothing. */
void task_filter_explain_idle(const struct task_filter *filter);

#endif
