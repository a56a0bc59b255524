/* A session is a machine and the schedule that it has got to. It only goes forwards. */
#ifndef REPLAY_SESSION_H
#define REPLAY_SESSION_H

#include <backtrail/replay.h>

#include "engine/xsave_registers.h"
#include "replay/files.h"
#include "replay/machines.h"
#include "replay/schedule.h"

/* What all of a replay's sessions use. */
struct replayer {
	const struct trail *trail;
	struct trail_replay_options options;
	struct images images;
	struct machines machines;
	struct entry_cache entries;
	struct unpacked_files files;
};

struct session {
	uint32_t machine; /* MACHINE_EMPTY if there is no session */
	struct schedule schedule;
	uint64_t work; /* so far, in instructions or what takes as long */
	uint64_t time; /* CPU nanoseconds so far, for one that leaves checkpoints */
};

/* Where to stop: at whichever of these comes first, or at the image's end. */
struct goal {
	struct trail_position position; /* stream 0 for none */
	bool on_arrival;		/* there, before any entry or other thread */
	uint64_t clock;			/* just before the instruction after this many */
	uint64_t work;			/* somewhere soon after this much */
};

#define GOAL_NONE ((struct goal){.clock = UINT64_MAX, .work = UINT64_MAX})

enum arrival {
	ARRIVED_AT_POSITION,
	ARRIVED_AT_CLOCK,
	ARRIVED_AT_WORK,
	ARRIVED_AT_END,
	ARRIVED_FOR_WATCHER,
};

/* Sees each step before the machine is told of it, and may stop the session short of it. The
 * machine lags behind, unless the watcher flushes. */
struct step_watcher {
	struct trail_error *(*see)(void *context, const struct session *session,
				   const struct step *step, bool *stops);
	void *context;
};

/* `parent` has arrived at the image's fork, or is NULL if the image began otherwise. */
struct trail_error *session_start(struct replayer *replayer, const struct replay_image *image,
				  const struct session *parent, struct session *out);
struct trail_error *session_copy(struct replayer *replayer, const struct session *session,
				 struct session *out);

/* Accepts a zeroed one, and leaves one. */
void session_end(struct replayer *replayer, struct session *session);

/* `watcher` may be NULL. After a failure, end the session. */
struct trail_error *session_advance(struct replayer *replayer, struct session *session,
				    struct goal goal, const struct step_watcher *watcher,
				    enum arrival *out);

/* Whether advancing can still arrive there. */
bool session_precedes(const struct session *session, struct goal goal);

/* Of the thread whose turn it is; stream 0 if it is nobody's. */
struct trail_position session_position(const struct session *session);

struct trail_error *session_registers(struct replayer *replayer, const struct session *session,
				      uint32_t stream, struct trail_registers *out);
struct trail_error *session_read(struct replayer *replayer, const struct session *session,
				 uint64_t address, void *bytes, size_t size);

#endif
