/* What the recorder's threads share. */
#ifndef RECORD_RECORDING_H
#define RECORD_RECORDING_H

#include <sys/types.h>

#include "record/stream.h"

struct recording {
	const struct record_options *options;
	struct store *store;
	struct encoder_pool pool;
	struct settings settings;
	uint64_t identity;
	uint64_t epoch; /* the monotonic clock when it began */
	int wake_main;	/* an eventfd, written when the last server ends */
	_Atomic uint32_t stream_count;
	_Atomic bool stopping;

	pthread_mutex_t lock; /* guards all below, and what servers share */
	pthread_cond_t changed;
	struct server *servers;
	_Atomic unsigned server_count;
	bool launched_has_ended;
	int wait_status;
};

uint64_t monotonic_now(void);

#endif
