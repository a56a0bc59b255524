/* Monitor commands that tell and change the position, for a GDB without our extension. */
#include <inttypes.h>
#include <string.h>

#include "gdb/service.h"
#include "trail/threads.h"

static struct trail_error *selected_position(struct gdb_server *server, struct trail_position *out)
{
	struct target_thread thread;
	struct target *target = server->target;
	struct trail_error *err =
		target->ops->refresh_history ? target->ops->refresh_history(target) : NULL;
	err = err ? err : target_find_thread(target, server->thread, &thread);
	if (!err && (!server->target->trail || !thread.position.stream))
		return error_new(TRAIL_ERROR_UNSUPPORTED, "this thread is not in a recording");
	if (!err)
		*out = thread.position;
	return err;
}

static struct trail_error *run_position(struct gdb_server *server, void *state,
					const char *arguments)
{
	(void)state;
	(void)arguments;
	struct trail_position position = {0};
	struct trail_error *err = selected_position(server, &position);
	if (!err)
		position = trail_position_on_cpu(server->target->trail, position);
	if (!err)
		client_print(&server->client, "%" PRIu32 ":%" PRIu64, position.stream,
			     position.index);
	return err;
}

static struct trail_error *run_goto(struct gdb_server *server, void *state, const char *arguments)
{
	(void)state;
	struct trail_position position = {0};
	struct trail_error *err = selected_position(server, &position);
	if (err)
		return err;
	const struct trail_stream *stream =
		trail_stream_find(server->target->trail, position.stream);
	if (stream && strcmp(arguments, "begin") == 0)
		position.index = stream->first;
	else if (stream && strcmp(arguments, "end") == 0)
		position.index = stream->end;
	else
		err = trail_position_parse(arguments, &position);
	err = err ? err : server_go_to(server, position, true);
	if (!err)
		client_print(&server->client, "Now enter `stepi`: it moves nothing, and shows GDB "
					      "the new place.");
	return err;
}

const struct gdb_service gdb_service_position = {
	.commands =
		(const struct gdb_monitor_command[]){
			{"position", "", "Print the selected thread's position, as STREAM:N.",
			 run_position},
			{"goto", "begin | end | STREAM:N", "Go there; then enter `stepi`.",
			 run_goto},
			{0},
		},
};
