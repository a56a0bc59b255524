/* Starting and stopping an experiment, and the table of tracepoint packets. */
#include "gdb/tracing.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/cleanup.h"

static void stop(struct tracing *tracing, enum agent_status reason)
{
	if (!tracing->experiment)
		return;
	agent_experiment_stop(tracing->experiment, reason);
	if (!tracing->stop_time)
		tracing->stop_time = tracing_now();
}

static void forget_experiment(struct gdb_server *server, struct tracing *tracing)
{
	stop(tracing, AGENT_DISCONNECTED);
	tracing_forget_frames(server, tracing);
	free(tracing->saved.lines);
	tracing->saved = (struct frames_description){0};
	tracing->experiment = NULL;
	tracing->installed = tracing->frames_seen = 0;
	tracing->start_time = tracing->stop_time = 0;
}

static void release(struct gdb_server *server, void *state)
{
	struct tracing *tracing = state;
	forget_experiment(server, tracing);
	definitions_release(&tracing->definitions);
	rsp_buffer_release(&tracing->lines);
	tracing->has_looked_for_saved = false;
}

/* The next GDB finds the definitions and the frames, whether or not the experiment runs on. */
static void disconnect(struct gdb_server *server, void *state)
{
	struct tracing *tracing = state;
	struct target *target = server->target;
	struct tracing *kept = target->abilities & TARGET_KEEPS_TRACING && tracing->experiment
				       ? malloc(sizeof(*kept))
				       : NULL;
	if (!kept) {
		release(server, tracing);
		return;
	}
	if (!tracing->runs_unattended)
		stop(tracing, AGENT_DISCONNECTED);
	tracing_forget_frames(server, tracing);
	rsp_buffer_release(&tracing->lines);
	tracing->lines = (struct rsp_buffer){0};
	tracing->uploads = 0;
	*kept = *tracing;
	tracing_release_kept(target);
	target->kept_tracing = kept;
}

static void reconnect(struct gdb_server *server, struct tracing *tracing)
{
	AUTO_FREE struct tracing *kept = TAKE(server->target->kept_tracing);
	if (!kept)
		return;
	release(server, tracing);
	*tracing = *kept;
	for (size_t i = 0; i < tracing->definitions.tracepoint_count; i++)
		tracing->definitions.tracepoints[i].is_inherited = true;
}

bool tracing_outlasts_gdb(struct gdb_server *server)
{
	const struct tracing *tracing = server_state(server, &gdb_service_tracing);
	return tracing->runs_unattended && tracing->experiment &&
	       agent_experiment_running(tracing->experiment);
}

bool tracing_has_unseen_frames(struct gdb_server *server)
{
	const struct tracing *tracing = server_state(server, &gdb_service_tracing);
	return tracing->experiment && tracing->experiment->status != AGENT_STOPPED &&
	       tracing->experiment->ring.created > tracing->frames_seen;
}

void tracing_release_kept(struct target *target)
{
	AUTO_FREE struct tracing *kept = TAKE(target->kept_tracing);
	if (kept)
		definitions_release(&kept->definitions);
}

static struct trail_error *check_target(const struct target *target)
{
	if (target->ops->share_experiment)
		return NULL;
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "tracepoints need registers and memory, which this trail lacks; record it "
			 "with --state");
}

static struct trail_error *initialize(struct gdb_server *server, void *state,
				      struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)in;
	struct tracing *tracing = state;
	struct trail_error *err = check_target(server->target);
	if (err)
		return err;
	release(server, tracing);
	tracing->has_looked_for_saved = true;
	rsp_put(reply, "OK");
	return NULL;
}

static struct trail_error *run(struct gdb_server *server, struct tracing *tracing)
{
	struct target *target = server->target;
	uint64_t buffer_size = tracing->buffer_size ? tracing->buffer_size : TRACING_BUFFER_DEFAULT;
	struct agent_experiment *experiment;
	struct trail_error *err = check_target(target);
	if (err)
		return err;
	forget_experiment(server, tracing);
	tracing->has_looked_for_saved = true;
	tracing->experiment_size = agent_experiment_size(buffer_size);
	err = target->ops->share_experiment(target, tracing->experiment_size, &experiment);
	if (err)
		return err;
	agent_experiment_init(experiment, buffer_size, tracing->is_circular);
	tracing->experiment = experiment;
	tracing->start_time = tracing_now();
	err = tracing_install(tracing);
	tracing->is_stale = false;
	if (!err)
		agent_experiment_start(experiment);
	if (!err && target->ops->run_experiment)
		err = target->ops->run_experiment(target, &server->client);
	/* Part of a recording must not pass for all of it. */
	if (err)
		forget_experiment(server, tracing);
	return err;
}

static struct trail_error *start(struct gdb_server *server, void *state, struct rsp_scanner *in,
				 struct rsp_buffer *reply)
{
	(void)in;
	struct tracing *tracing = state;
	tracing->stop_notes[0] = '\0';
	struct trail_error *err = run(server, tracing);
	if (!err && server->target->ops->run_experiment)
		client_print(&server->client,
			     "Collected %" PRIu64 " trace frames %s. Use tstop, then tfind.",
			     tracing->experiment->ring.frames,
			     agent_experiment_running(tracing->experiment)
				     ? "from the whole recording"
				     : "and stopped early (tstatus says why)");
	rsp_put(reply, "OK");
	return err;
}

static struct trail_error *finish(struct gdb_server *server, void *state, struct rsp_scanner *in,
				  struct rsp_buffer *reply)
{
	(void)in;
	struct tracing *tracing = state;
	struct trail_error *err = NULL;
	if (tracing->experiment && tracing->is_stale && server->target->ops->run_experiment)
		err = run(server, tracing);
	stop(tracing, AGENT_STOPPED);
	rsp_put(reply, "OK");
	return err;
}

static struct trail_error *set_circular(struct gdb_server *server, void *state,
					struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct tracing *tracing = state;
	bool is_circular = rsp_get_bounded(in, 1);
	if (!rsp_at_end(in))
		return server_malformed();
	tracing->is_circular = is_circular;
	if (tracing->experiment)
		tracing->experiment->ring.circular = is_circular;
	rsp_put(reply, "OK");
	return NULL;
}

static struct trail_error *set_unattended(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	bool is_wanted = rsp_get_bounded(in, 1);
	if (!rsp_at_end(in))
		return server_malformed();
	((struct tracing *)state)->runs_unattended = is_wanted;
	rsp_put(reply, "OK");
	return NULL;
}

/* It takes effect at the next start. */
static struct trail_error *set_size(struct gdb_server *server, void *state, struct rsp_scanner *in,
				    struct rsp_buffer *reply)
{
	(void)server;
	struct tracing *tracing = state;
	bool is_default = rsp_accept(in, "-1");
	uint64_t size = is_default ? 0 : rsp_get_number(in);
	if (!rsp_at_end(in))
		return server_malformed();
	tracing->buffer_size = is_default ? 0 : MAX(MIN(size, TRACING_BUFFER_MAX), 1);
	rsp_put(reply, "OK");
	return NULL;
}

static struct trail_error *set_notes(struct gdb_server *server, void *state, struct rsp_scanner *in,
				     struct rsp_buffer *reply)
{
	(void)server;
	struct tracing *tracing = state;
	while (in->left) {
		char *note = rsp_accept(in, "user:")	? tracing->user
			     : rsp_accept(in, "notes:") ? tracing->notes
			     : rsp_accept(in, "tstop:") ? tracing->stop_notes
							: NULL;
		AUTO_RSP_BUFFER struct rsp_buffer text = {0};
		rsp_get_hex_text(in, &text);
		if (!note || (in->left && !rsp_accept(in, ";")) || in->failed)
			return server_malformed();
		snprintf(note, TRACING_NOTE_MAX + 1, "%s", text.data ? text.data : "");
	}
	rsp_put(reply, "OK");
	return NULL;
}

/* No jump is patched in, so `ftrace` fits any instruction. */
static struct trail_error *least_fast_size(struct gdb_server *server, void *state,
					   struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server, (void)state, (void)in;
	rsp_put(reply, "1");
	return NULL;
}

static void features(struct gdb_server *server, void *state, struct rsp_buffer *reply)
{
	reconnect(server, state);
	if (server->target->abilities & TARGET_KEEPS_TRACING)
		rsp_put(reply, ";DisconnectedTracing+");
	rsp_put(reply, ";ConditionalTracepoints+;TraceStateVariables+;TracepointSource+"
		       ";FastTracepoints+;InstallInTrace+;EnableDisableTracepoints+;QTBuffer:size+"
		       ";tracenz+;qXfer:traceframe-info:read+");
}

static const struct gdb_packet packets[] = {
	{"QTinit", initialize, 0},
	{"QTDP", tracing_define_tracepoint, 0},
	{"QTDPsrc", tracing_define_source, 0},
	{"QTDV", tracing_define_variable, 0},
	{"QTro", tracing_define_constant, 0},
	{"QTEnable", tracing_enable, 0},
	{"QTDisable", tracing_disable, 0},
	{"QTBuffer:circular", set_circular, 0},
	{"QTBuffer:size", set_size, 0},
	{"QTDisconnected", set_unattended, 0},
	{"QTNotes", set_notes, 0},
	{"QTStart", start, PACKET_TAKES_OUTPUT},
	{"QTStop", finish, PACKET_TAKES_OUTPUT},
	{"qTStatus", tracing_status, 0},
	{"qTP", tracing_tracepoint_status, 0},
	{"qTfP", tracing_first_tracepoint, 0},
	{"qTsP", tracing_next_tracepoint, 0},
	{"qTfV", tracing_first_variable, 0},
	{"qTsV", tracing_next_variable, 0},
	{"QTFrame", tracing_find_frame, PACKET_TAKES_OUTPUT},
	{"qTV", tracing_variable_value, 0},
	{"qTBuffer", tracing_upload_frames, PACKET_TAKES_OUTPUT},
	{"QTSave", tracing_save, PACKET_TAKES_OUTPUT},
	{"qTMinFTPILen", least_fast_size, 0},
	{0},
};

static const struct gdb_object objects[] = {
	{"traceframe-info", tracing_frame_contents},
	{0},
};

static const struct gdb_monitor_command commands[] = {
	{"tframe", "", "Show the position where the selected trace frame was collected.",
	 tracing_print_frame},
	{0},
};

const struct gdb_service gdb_service_tracing = {
	.state_size = sizeof(struct tracing),
	.release = disconnect,
	.features = features,
	.packets = packets,
	.objects = objects,
	.commands = commands,
};
