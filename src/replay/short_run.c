#include "replay/short_run.h"

/* A longer one should leave checkpoints and report progress. */
#define SHORT_RUN_MAX 100000u

struct trail_error *session_run_short(struct replayer *replayer, struct session *session,
				      struct trail_position to, bool *has_moved)
{
	*has_moved = false;
	if (!session->machine || session->schedule.has_ended)
		return NULL;
	struct trail_position from = session_position(session);
	uint64_t count = to.index - from.index;
	if (from.stream != to.stream || count > SHORT_RUN_MAX)
		return NULL;

	struct step step;
	struct trail_error *err =
		schedule_peek(replayer->trail, &replayer->entries, &session->schedule, &step);
	if (err || step.kind != STEP_RUN || step.count <= count)
		return err;
	*has_moved = true;
	if (count == 0)
		return NULL;
	step.count = count;
	schedule_take(&session->schedule, &step);
	session->work += count;
	return ORDER(&replayer->machines, session->machine, ORDER_RUN, count, true);
}
