#include "replay/tracing.h"

#include <backtrail/cursor.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/array.h"
#include "isa/linux.h"
#include "trail/search.h"

/* How soon the end of an experiment is noticed, and progress reported, even with a hit at every
 * instruction. */
#define WORK_OF_SLICE ((uint64_t)1000000)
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

struct fault {
	struct trail_position position;
	uint64_t pc;
};

/* An image's instructions that faulted, and so have no position of their own. */
struct faults {
	struct replayer *replayer;
	struct fault *items; /* by position */
	size_t count, capacity;
};

static struct trail_error *list_faults(struct faults *faults, const struct image_thread *thread)
{
	struct trail_events *events = NULL;
	const struct trail_event *event;
	bool is_in_handler = false; /* of the last fault, which was here */
	uint64_t pc = 0;
	struct trail_error *err = trail_events_create(
		faults->replayer->trail, (struct trail_position){thread->stream, thread->first},
		TRAIL_BEFORE_EVENTS, &events);
	while (!err && !(err = trail_events_next(events, &event)) && event &&
	       event->position.index <= thread->last) {
		/* One that is tried again is collected then, and only then. */
		if (event->kind == TRAIL_EVENT_SIGNAL_RETURN && is_in_handler &&
		    event->signal.pc == pc)
			faults->count--;
		if (event->kind != TRAIL_EVENT_SIGNAL && event->kind != TRAIL_EVENT_SIGNAL_RETURN)
			continue;
		/* One that traps has run. */
		is_in_handler = event->kind == TRAIL_EVENT_SIGNAL &&
				event->signal.number != SIGTRAP &&
				linux_signal_is_fault(event->signal.number, event->signal.code);
		if (!is_in_handler)
			continue;
		pc = event->signal.pc;
		if (ARRAY_RESERVE(faults->items, faults->capacity, faults->count + 1))
			faults->items[faults->count++] = (struct fault){event->position, pc};
		else
			err = error_no_memory();
	}
	trail_events_destroy(events);
	return err;
}

static bool precedes(struct trail_position a, struct trail_position b)
{
	return a.stream != b.stream ? a.stream < b.stream : a.index < b.index;
}

/* Each signal has such an entry, after whatever led up to it at that position. */
static struct trail_error *collect_fault(void *context, const struct session *session,
					 const struct step *step, bool *stops)
{
	struct faults *faults = context;
	*stops = false;
	if (step->kind != STEP_ENTRY || step->entry.kind != STATE_INTERRUPT)
		return NULL;
	struct trail_position now = session_position(session);
	size_t at = COUNT_LEADING(faults->count, precedes(faults->items[i].position, now));
	if (at == faults->count || precedes(now, faults->items[at].position))
		return NULL;
	return ORDER(&faults->replayer->machines, session->machine, ORDER_COLLECT_FAULT,
		     faults->items[at].pc, now.index);
}

struct trail_error *replay_run_experiment(struct trail_replay *replay)
{
	struct replayer *replayer = &replay->replayer;
	struct session session = {0};
	if (!replay->now.machine)
		return replay_nowhere();
	struct trail_error *err = session_copy(replayer, &replay->checkpoints[0].session, &session);
	if (err)
		return err;
	err = ORDER(&replayer->machines, session.machine, ORDER_EXPERIMENT, EXPERIMENT_OFFSET,
		    replay->experiment_size);
	struct faults faults = {.replayer = replayer};
	const struct replay_image *image = session.schedule.image;
	for (size_t i = 0; !err && i < image->thread_count; i++)
		err = list_faults(&faults, &image->threads[i]);
	struct step_watcher watcher = {collect_fault, &faults};
	for (enum arrival arrival = ARRIVED_AT_WORK;
	     !err && arrival == ARRIVED_AT_WORK && agent_experiment_running(replay->experiment);) {
		struct goal goal = GOAL_NONE;
		goal.work = session.work + WORK_OF_SLICE;
		err = session_advance(replayer, &session, goal, &watcher, &arrival);
	}
	free(faults.items);
	session_end(replayer, &session);
	return err;
}
