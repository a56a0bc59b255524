/* The recorder's side of qemu-user: a stream for each thread, and a space for each process. It all
 * belongs to one thread. */
#ifndef QEMU_USER_TASKS_H
#define QEMU_USER_TASKS_H

#include <sys/types.h>

#include "qemu/drain.h"
#include "qemu/user_code.h"

/* A process, from one exec to the next. */
struct user_image {
	struct user_code code;
	struct user_image *next;
	bool is_launched; /* so its wait status will be known */
	bool was_replaced;
	bool has_exited;
	int exit_code;
	int exit_signal;
	uint32_t last_stream; /* the one that ended it */
	unsigned users;	      /* its tasks */
	unsigned writers;     /* those whose threads are not known to be gone */
};

struct user_tasks {
	struct arena *arena;
	struct store *store;
	struct encoder_pool pool;
	struct user_task *first;
	struct user_image *images;
	uint32_t stream_count;
	uint64_t flushed_at;
	bool has_events;
	bool launched_has_ended;
	int wait_status;
	/* Hears of each process that a signal killed, once all of it has been stored. */
	void (*crashed)(struct user_tasks *tasks, const struct user_image *image);
};

/* Claims the two logs of the first process, whose pid must then be put in `*flow`. */
struct trail_error *user_tasks_begin(struct user_tasks *tasks, struct shared_log **flow,
				     struct shared_log **code);

/* One round: drains every log, and ends the tasks that are gone. `was_idle` says that the bell had
 * been silent. Returns how many words it took. */
uint64_t user_tasks_serve(struct user_tasks *tasks, bool was_idle);

void user_tasks_flush(struct user_tasks *tasks);

/* Ends the streams of those that are left, with a gap. */
void user_tasks_abandon(struct user_tasks *tasks);

#endif
