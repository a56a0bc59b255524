#include "replay/tracing.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

/* How soon the end of an experiment is noticed. */
#define WORK_OF_SLICE ((uint64_t)20000000)
#define EXPERIMENT_OFFSET (MACHINE_FILES_BYTES - (off_t)TRACING_BYTES_MAX)

struct trail_error *replay_make_experiment(struct trail_replay *replay, size_t size,
					   struct agent_experiment **out)
{
	int files = replay->replayer.machines.files;
	if (size > TRACING_BYTES_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "the trace buffer must be smaller than %zu GiB",
				 TRACING_BYTES_MAX >> 30);
	void *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, files, EXPERIMENT_OFFSET);
	if (memory == MAP_FAILED)
		return error_system(errno, "can't make the trace buffer");
	if (replay->experiment)
		munmap(replay->experiment, replay->experiment_size);
	fallocate(files, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, EXPERIMENT_OFFSET,
		  TRACING_BYTES_MAX);
	*out = replay->experiment = memory;
	replay->experiment_size = size;
	return NULL;
}

struct trail_error *replay_run_experiment(struct trail_replay *replay)
{
	struct replayer *replayer = &replay->replayer;
	struct session session;
	struct trail_error *err =
		replay->now.machine
			? session_copy(replayer, &replay->checkpoints[0].session, &session)
			: replay_nowhere();
	if (err)
		return err;
	err = ORDER(&replayer->machines, session.machine, ORDER_EXPERIMENT, EXPERIMENT_OFFSET,
		    replay->experiment_size);
	for (enum arrival arrival = ARRIVED_AT_WORK;
	     !err && arrival == ARRIVED_AT_WORK && agent_experiment_running(replay->experiment);) {
		struct goal goal = GOAL_NONE;
		goal.work = session.work + WORK_OF_SLICE;
		err = session_advance(replayer, &session, goal, NULL, &arrival);
	}
	session_end(replayer, &session);
	return err;
}
