#include "gdb/thread_history.h"

#include <sys/param.h>

#include "gdb/flow_threads.h"
#include "gdb/history_limit.h"

struct trail_error *thread_history_find(struct target *target, struct thread_id thread,
					struct thread_history *out)
{
	struct trail_error *err =
		target->ops->refresh_history ? target->ops->refresh_history(target) : NULL;
	struct target_thread found;
	if (err || (err = target_find_thread(target, thread, &found)))
		return err;
	if (!target->trail)
		return error_new(TRAIL_ERROR_UNSUPPORTED, "this target keeps no history for GDB");

	struct trail_position at = found.position;
	struct thread_history history = {
		{at.stream, at.index, at.index}, at.index, at.index, found.is_paused};
	struct flow_span span;
	if (flow_span_at(target->trail, at, &span)) {
		uint64_t limit = history_limit_of(target, at.stream);
		uint64_t end = span.last.index + !span.last.at_signal;
		history.range = (struct selection_range){at.stream, span.first, MIN(end, limit)};
		history.last =
			MIN(target->abilities & TARGET_IS_LIVE ? end : span.last.index, limit);
	}
	*out = history;
	return NULL;
}
