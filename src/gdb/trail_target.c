#include "gdb/trail_target.h"

#include "base/host.h"
#include "gdb/flow_target.h"
#include "gdb/replay_target.h"

#define NOTICEABLE_INSTRUCTIONS UINT64_C(3000000000)

/* A replay has to run up to its place, which may take longer than GDB waits for a reply. */
static struct trail_error *open_replay(struct trail_target *opened, struct target_start start,
				       gdb_notice_fn *notice)
{
	struct target_thread thread;
	struct trail_position wanted;
	struct trail_error *err = target_start_position(opened->trail, start, &wanted);
	if (!err && notice && wanted.index > NOTICEABLE_INSTRUCTIONS)
		notice("replaying up to the starting point, which takes about as long as the "
		       "recording did");
	err = err ? err
		  : replay_target_create(opened->trail, opened->symbols, start, &opened->target);
	err = err ? err : target_find_thread(opened->target, (struct thread_id){0}, &thread);
	err = err ? err : target_find_thread(opened->target, opened->target->stop.thread, &thread);
	if (err)
		return trail_error_code(err) == TRAIL_ERROR_ARGUMENT
			       ? err
			       : error_wrap(err, "can't replay (--no-state shows the flow alone)");
	if (notice && thread.position.stream == wanted.stream &&
	    thread.position.index < wanted.index)
		notice("the state ends before the recording does, so this starts there; "
		       "`backtrail verify` says why, and --no-state shows all of the flow");
	return NULL;
}

struct trail_error *trail_target_open(const char *path, struct target_start start, bool flow_only,
				      gdb_notice_fn *notice, struct trail_target *out)
{
	struct trail_target opened = {0};
	struct trail_error *err = trail_open(path, &opened.trail);
	if (err)
		return err;
	const struct trail_problem *problem;
	for (size_t i = 0; notice && (problem = trail_problem_at(opened.trail, i)); i++)
		notice(problem->message);
	err = symbols_create(opened.trail, notice, &opened.symbols);
	bool replays = !flow_only && trail_info(opened.trail)->parts & TRAIL_PART_STATE;
	if (replays && !HOST_HAS_ENGINE && notice)
		notice("replay needs an x86-64 machine, so this shows the flow alone");
	if (!err && replays && HOST_HAS_ENGINE)
		err = open_replay(&opened, start, notice);
	else if (!err)
		err = flow_target_create(opened.trail, opened.symbols, start, &opened.target);
	if (err)
		trail_target_close(&opened);
	else
		*out = opened;
	return err;
}

void trail_target_close(struct trail_target *opened)
{
	if (opened->target)
		opened->target->ops->destroy(opened->target);
	symbols_destroy(opened->symbols);
	trail_close(opened->trail);
	*opened = (struct trail_target){0};
}
