/* Holding a mutex to the end of a scope. */
#ifndef TRAIL_LOCK_H
#define TRAIL_LOCK_H

#include <pthread.h>

static inline pthread_mutex_t *lock_take(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void lock_drop(pthread_mutex_t *const *mutex)
{
	pthread_mutex_unlock(*mutex);
}

#define AUTO_UNLOCK __attribute__((cleanup(lock_drop), unused))
#define HOLD_LOCK(mutex) pthread_mutex_t *held_ AUTO_UNLOCK = lock_take(mutex)

#endif
