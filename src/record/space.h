/* An address space of the program: takes blocks from its code ring to the store. */
#ifndef RECORD_SPACE_H
#define RECORD_SPACE_H

#include <pthread.h>

#include "engine/protocol.h"
#include "record/anonymous_code.h"
#include "record/module_filter.h"

/* It is part of the server of its first channel, which stays until it has no users. */
struct space {
	pthread_mutex_t lock;
	struct store *store;
	struct channel *home;
	void (*drain)(struct space *space); /* for a source with no channel: stores new blocks */
	uint32_t id;
	uint32_t parent;
	uint32_t block_count;
	uint64_t drained;
	struct anonymous_code anonymous;
	_Atomic unsigned users;
	struct module_filter *filter; /* NULL if every module is kept; set it before any code */
};

/* After a fork, `parent` has every block that is inherited, and no more, in its ring. */
void space_prepare(struct space *space, struct store *store, struct channel *home,
		   struct space *parent);

/* Gives it an id. */
void space_start(struct space *space);

/* Gives it a new id, with the same code, so that a new state can begin. All of its streams must
 * have been flushed, and be idle. */
void space_start_again(struct space *space);

/* Says whose perf map names its code. Only the first call with a process id counts. */
void space_set_process(struct space *space, uint32_t pid);

/* Once it has no users. */
void space_finish(struct space *space);

/* Any thread may drain it. */
void space_drain(struct space *space);
void space_drain_if_filling(struct space *space);

#endif
