/* Stopping a live process before it exits. GDB then hangs up, and so can neither go back nor read
 * trace frames. */
#include <inttypes.h>

#include "gdb/service.h"
#include "gdb/stop_points.h"
#include "gdb/tracing.h"

static bool may_stop_at_exit(struct gdb_server *server)
{
	unsigned abilities = server->target->abilities;
	const struct tracing *tracing = server_state(server, &gdb_service_tracing);
	if (server->points.catches_syscalls && server->points.syscalls[X86_64_EXIT_GROUP])
		return false;
	return abilities & TARGET_STOPS_AT_EXIT ||
	       (abilities & TARGET_IS_LIVE && abilities & TARGET_CATCHES_SYSCALLS &&
		tracing->experiment && tracing->experiment->status != AGENT_STOPPED);
}

/* Returns false if there is nothing to stop for after all. */
static bool announce_exit(struct gdb_server *server)
{
	struct stop *stop = &server->target->stop;
	if (tracing_has_unseen_frames(server)) {
		client_print(&server->client,
			     "[process %" PRIu32 " is about to exit, and its trace frames would be "
			     "lost; use tstop and then tfind or tsave, or continue]",
			     stop->thread.pid);
		*stop = (struct stop){STOP_SIGNAL, .thread = stop->thread};
	} else if (server->target->abilities & TARGET_STOPS_AT_EXIT) {
		client_print(&server->client,
			     "[process %" PRIu32
			     " is about to exit; go back, or continue to let it]",
			     stop->thread.pid);
		stop->kind = STOP_HISTORY_END;
	}
	return stop->kind != STOP_SYSCALL;
}

struct trail_error *server_resume(struct gdb_server *server, struct resumption how)
{
	struct target *target = server->target;
	how.points = &server->points;
	how.passes_breakpoint = target->stop.kind == STOP_BREAKPOINT && !server->has_inserted;
	server->has_inserted = false;
	if (!may_stop_at_exit(server) || how.backwards)
		return target->ops->resume(target, &how, &server->client);

	struct stop_points points = server->points;
	points.catches_syscalls = points.syscalls[X86_64_EXIT_GROUP] = true;
	how.points = &points;
	struct trail_error *err = target->ops->resume(target, &how, &server->client);
	if (err || target->stop.kind != STOP_SYSCALL || target->stop.number != X86_64_EXIT_GROUP ||
	    announce_exit(server))
		return err;
	how = (struct resumption){
		.thread = target->stop.thread, .is_alone = true, .points = &server->points};
	return target->ops->resume(target, &how, &server->client);
}
