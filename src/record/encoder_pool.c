#include "record/encoder_pool.h"

#include "trail/lock.h"

#define ENCODERS_KEPT_MAX 16

struct trail_error *encoder_pool_take(struct encoder_pool *pool, bool *may_keep,
				      struct flow_encoder **out)
{
	HOLD_LOCK(&pool->lock);
	while (pool->lent == ENCODERS_MAX)
		pthread_cond_wait(&pool->returned, &pool->lock);
	if (pool->spare_count) {
		*out = pool->spare[--pool->spare_count];
	} else {
		struct trail_error *err = flow_encoder_create(out);
		if (err)
			return err;
	}
	*may_keep = pool->kept < ENCODERS_KEPT_MAX;
	pool->kept += *may_keep;
	pool->lent++;
	return NULL;
}

void encoder_pool_give_back(struct encoder_pool *pool, struct flow_encoder *encoder, bool was_kept)
{
	HOLD_LOCK(&pool->lock);
	pool->spare[pool->spare_count++] = encoder;
	pool->kept -= was_kept;
	pool->lent--;
	pthread_cond_signal(&pool->returned);
}

void encoder_pool_release(struct encoder_pool *pool)
{
	while (pool->spare_count)
		flow_encoder_destroy(pool->spare[--pool->spare_count]);
}
