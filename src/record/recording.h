/* What the recorder's threads share. */
#ifndef RECORD_RECORDING_H
#define RECORD_RECORDING_H

#include <signal.h>
#include <sys/types.h>

#include "record/debug_link.h"
#include "record/kept_files.h"
#include "record/stream.h"
#include "record/task_filter.h"
#include "record/triggers.h"

struct recording {
	const struct record_options *options;
	struct debug_link *debugger; /* or NULL */
	struct store *store;
	struct module_filter *module_filter; /* NULL if every module is recorded */
	struct encoder_pool pool;
	struct settings settings;
	struct triggers triggers;
	struct task_filter filter;
	struct kept_files files;
	uint64_t identity;
	uint64_t epoch; /* the monotonic clock when it began */
	int wake_main;	/* an eventfd, written when the last server ends */
	_Atomic uint32_t stream_count;
	_Atomic bool stopping;
	_Atomic bool detaching;
	_Atomic uint32_t flushes_wanted;

	pthread_mutex_t lock; /* guards all below, and what servers share */
	pthread_cond_t changed;
	pthread_cond_t flushed;
	struct server *servers;
	_Atomic unsigned server_count;
	bool launched_has_ended;
	int wait_status;
	_Atomic bool is_on; /* between a start and a stop */
	bool has_final_snapshot;
	struct record_costs costs;
};

uint64_t monotonic_now(void);

/* The two halves of record_run(). The lock and what it guards can still be read after the second.
 */
void recording_init(struct recording *recording, const struct record_options *options);
struct trail_error *recording_run(struct recording *recording, struct record_outcome *out);

#endif
