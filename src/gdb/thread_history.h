/* One thread's history on any target, as the record commands and the btrace packets see it. */
#ifndef GDB_THREAD_HISTORY_H
#define GDB_THREAD_HISTORY_H

#include "analysis/selection.h"
#include "gdb/target.h"

struct thread_history {
	struct selection_range range; /* empty if the thread has run nothing */
	uint64_t last;		      /* the latest position that it can stand at */
	uint64_t now;
	bool is_paused;
};

/* Brings a live target's trail up to date first, so `target->trail` may change. */
struct trail_error *thread_history_find(struct target *target, struct thread_id thread,
					struct thread_history *out);

#endif
