/* Waking the other side of a channel. A sleeper reads the bell, checks for work, then waits. */
#ifndef ENGINE_BELL_H
#define ENGINE_BELL_H

#include <linux/futex.h>
#include <time.h>

#include "engine/protocol.h"
#include "engine/sys.h"

#define SHARED_LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define SHARED_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define SHARED_PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

static inline uint32_t bell_read(struct bell *bell)
{
	return SHARED_LOAD(bell->rings);
}

static inline void bell_ring(struct bell *bell)
{
	__atomic_add_fetch(&bell->rings, 1, __ATOMIC_SEQ_CST);
	if (SHARED_LOAD(bell->sleeping))
		SYS(futex, &bell->rings, FUTEX_WAKE, 1);
}

/* Returns false if the bell has still not rung since `seen`. */
static inline bool bell_wait(struct bell *bell, uint32_t seen, long microseconds)
{
	struct timespec limit = {microseconds / 1000000, microseconds % 1000000 * 1000};
	SHARED_STORE(bell->sleeping, 1);
	SYS(futex, &bell->rings, FUTEX_WAIT, seen, &limit);
	SHARED_STORE(bell->sleeping, 0);
	return bell_read(bell) != seen;
}

#endif
