/* Flow encoders take megabytes each, so a thousand threads share a few. */
#ifndef RECORD_ENCODER_POOL_H
#define RECORD_ENCODER_POOL_H

#include <pthread.h>

#include "trail/flow.h"

#define ENCODERS_MAX 24

struct encoder_pool {
	pthread_mutex_t lock;
	pthread_cond_t returned;
	struct flow_encoder *spare[ENCODERS_MAX];
	unsigned spare_count;
	unsigned lent;
	unsigned kept;
};

#define ENCODER_POOL_EMPTY \
	{ \
		.lock = PTHREAD_MUTEX_INITIALIZER, .returned = PTHREAD_COND_INITIALIZER \
	}

/* Waits for one. Unless `*may_keep`, give it back before waiting for anything else. */
struct trail_error *encoder_pool_take(struct encoder_pool *pool, bool *may_keep,
				      struct flow_encoder **out);
void encoder_pool_give_back(struct encoder_pool *pool, struct flow_encoder *encoder, bool was_kept);
void encoder_pool_release(struct encoder_pool *pool);

#endif
