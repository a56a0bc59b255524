/* Telling GDB the status and the definitions. Its packets and a tfile's header use the same
 * syntax, so both come from one description, which is also what a trail saves. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "analysis/tfile.h"
#include "base/cleanup.h"
#include "gdb/tracing.h"

#define CLOCK_NAME "trace_timestamp"

uint64_t tracing_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

bool tracing_shows_saved(struct gdb_server *server, struct tracing *tracing)
{
	const struct target *target = server->target;
	if (!tracing->has_looked_for_saved && target->trail &&
	    !(target->abilities & TARGET_IS_LIVE)) {
		struct trail_error *err = saved_frames_describe(target->trail, &tracing->saved);
		if (err)
			client_print(&server->client, "%s", trail_error_message(err));
		trail_error_destroy(err);
	}
	tracing->has_looked_for_saved = true;
	return tracing->saved.lines;
}

static void put_text(struct rsp_buffer *out, const char *name, const char *text)
{
	rsp_put(out, name);
	rsp_put_hex(out, text, strlen(text));
}

static void put_reason(struct rsp_buffer *out, const struct tracing *tracing, uint32_t status)
{
	const struct agent_experiment *experiment = tracing->experiment;
	uint32_t number = 0;
	if (status == AGENT_NOT_RUN) {
		rsp_put(out, "tnotrun");
	} else if (status == AGENT_RUNNING) {
		rsp_put(out, "tunknown");
	} else if (status == AGENT_STOPPED) {
		put_text(out, "tstop:", tracing->stop_notes);
	} else if (status == AGENT_BUFFER_FULL) {
		rsp_put(out, "tfull");
	} else if (status == AGENT_DISCONNECTED) {
		rsp_put(out, "tdisconnected");
	} else if (status == AGENT_PASS_COUNT) {
		rsp_put(out, "tpasscount");
		number = experiment->stopping_tracepoint;
	} else {
		enum agent_error error =
			status == AGENT_FAILED ? experiment->error : AGENT_ERROR_DAMAGED;
		put_text(out, "terror:", agent_error_text(error));
		number = experiment->stopping_tracepoint;
	}
	rsp_printf(out, ":%" PRIx32, number);
}

/* All but the number of frames. */
static void put_status(struct rsp_buffer *out, struct tracing *tracing, bool may_be_running)
{
	const struct agent_experiment *experiment = tracing->experiment;
	uint32_t status = experiment ? experiment->status : AGENT_NOT_RUN;
	if (experiment && status != AGENT_RUNNING && !tracing->stop_time)
		tracing->stop_time = tracing_now();
	if (status == AGENT_RUNNING && !may_be_running)
		status = AGENT_STOPPED;
	uint64_t size = tracing->buffer_size ? tracing->buffer_size : TRACING_BUFFER_DEFAULT;
	struct agent_bytes runs[2] = {0};
	if (experiment) {
		size = tracing->experiment_size - sizeof(*experiment);
		if (!agent_frame_runs(experiment, tracing->experiment_size, runs))
			status = UINT32_MAX;
	}
	rsp_printf(out, "%d;", status == AGENT_RUNNING);
	put_reason(out, tracing, status);
	rsp_printf(out,
		   ";tcreated:%" PRIx64 ";tfree:%" PRIx64 ";tsize:%" PRIx64
		   ";circular:%d;starttime:%" PRIx64 ";stoptime:%" PRIx64,
		   experiment ? experiment->ring.created : 0, size - runs[0].size - runs[1].size,
		   size, tracing->is_circular, tracing->start_time, tracing->stop_time);
	if (tracing->runs_unattended)
		rsp_put(out, ";disconn:1");
	put_text(out, ";username:", tracing->user);
	put_text(out, ";notes:", tracing->notes);
}

/* A location that was replaced counts towards the one that took its place. */
static void put_usage(struct rsp_buffer *out, const struct tracing *tracing,
		      const struct tracepoint *tracepoint)
{
	uint64_t hits = 0, bytes = 0;
	for (size_t i = 0; tracing->experiment && i < tracing->installed; i++) {
		const struct tracepoint *other = &tracing->definitions.tracepoints[i];
		if (other->number == tracepoint->number && other->address == tracepoint->address) {
			hits += tracing->experiment->tracepoints[i].hits;
			bytes += tracing->experiment->tracepoints[i].bytes;
		}
	}
	rsp_printf(out, "%" PRIx64 ":%" PRIx64, hits, bytes);
}

static void put_tracepoint(struct rsp_buffer *out, const struct tracing *tracing,
			   const struct tracepoint *tracepoint)
{
	size_t start = out->size;
	const struct rsp_buffer *condition = &tracepoint->condition;
	rsp_printf(out, "tp T%" PRIx32 ":%" PRIx64 ":%c:%" PRIx64 ":%" PRIx64, tracepoint->number,
		   tracepoint->address, tracepoint->is_enabled ? 'E' : 'D', tracepoint->step_count,
		   tracepoint->pass_count);
	if (tracepoint->fast_size)
		rsp_printf(out, ":F%" PRIx64, tracepoint->fast_size);
	/* GDB goes by the condition's source, so long bytecode can be left out. */
	if (condition->size &&
	    out->size - start + strlen(":Xffff,") + 2 * condition->size <= TFILE_LINE_MAX) {
		rsp_printf(out, ":X%zx,", condition->size);
		rsp_put_hex(out, condition->data, condition->size);
	}
	rsp_put(out, "\n");
	if (tracepoint->sources.size)
		rsp_put(out, tracepoint->sources.data);
	rsp_printf(out, "tp V%" PRIx32 ":%" PRIx64 ":", tracepoint->number, tracepoint->address);
	put_usage(out, tracing, tracepoint);
	rsp_put(out, "\n");
}

static void put_variables(struct rsp_buffer *out, const struct gdb_server *server,
			  const struct definitions *definitions)
{
	for (size_t i = 0; i < definitions->variable_count; i++) {
		const struct state_variable *variable = &definitions->variables[i];
		rsp_printf(out, "tsv %" PRIx32 ":%" PRIx64 ":%" PRIx32 ":%s\n",
			   variable->initial.number, variable->initial.value,
			   variable->initial.is_clock, variable->name);
	}
	/* This is how a GDB that has just connected learns of it. */
	if (!definitions->variable_count && server->target->abilities & TARGET_IS_LIVE) {
		put_text(out, "tsv 1:0:1:", CLOCK_NAME);
		rsp_put(out, "\n");
	}
}

static void put_definitions(struct rsp_buffer *out, struct gdb_server *server,
			    struct tracing *tracing)
{
	const struct definitions *definitions = &tracing->definitions;
	if (tracing_shows_saved(server, tracing)) {
		rsp_put(out, tracing->saved.lines);
		return;
	}
	rsp_put(out, "status ");
	put_status(out, tracing, false);
	rsp_put(out, "\n");
	put_variables(out, server, definitions);
	for (size_t i = 0; i < definitions->tracepoint_count; i++)
		if (!definitions->tracepoints[i].is_replaced)
			put_tracepoint(out, tracing, &definitions->tracepoints[i]);
}

struct trail_error *tracing_describe(struct gdb_server *server, struct tracing *tracing,
				     struct frames_description *out)
{
	const struct register_layout *layout = server->target->layout;
	AUTO_RSP_BUFFER struct rsp_buffer lines = {0};
	struct frames_description description = {.register_size = (uint32_t)layout->size,
						 .is_big_endian = layout->is_big_endian};
	put_definitions(&lines, server, tracing);
	if (tracing->saved.lines)
		description = tracing->saved;
	for (const char *line = layout->xml; !tracing->saved.lines && line && *line;) {
		size_t length = strcspn(line, "\n");
		rsp_printf(&lines, "tdesc %.*s\n", (int)length, line);
		line += length + (line[length] == '\n');
	}
	if (lines.failed)
		return error_no_memory();
	description.lines = TAKE(lines.data);
	*out = description;
	return NULL;
}

/* Puts the rest of the next line that starts with `prefix`, and moves past it. */
static bool put_next_line(struct rsp_buffer *out, const char *lines, size_t *at, const char *prefix)
{
	while (lines && lines[*at]) {
		const char *line = lines + *at;
		size_t length = strcspn(line, "\n"), skipped = strlen(prefix);
		*at += length + (line[length] == '\n');
		if (strncmp(line, prefix, skipped) == 0) {
			rsp_put_bytes(out, line + skipped, length - skipped);
			return true;
		}
	}
	return false;
}

struct trail_error *tracing_status(struct gdb_server *server, void *state, struct rsp_scanner *in,
				   struct rsp_buffer *reply)
{
	(void)in;
	struct tracing *tracing = state;
	uint64_t frames = tracing->experiment ? tracing->experiment->ring.frames : 0;
	rsp_put(reply, "T");
	if (tracing_shows_saved(server, tracing) &&
	    put_next_line(reply, tracing->saved.lines, &(size_t){0}, "status "))
		frames = tracing->saved.frame_count;
	else
		put_status(reply, tracing, true);
	rsp_printf(reply, ";tframes:%" PRIx64, frames);
	return NULL;
}

struct trail_error *tracing_tracepoint_status(struct gdb_server *server, void *state,
					      struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct tracing *tracing = state;
	struct tracepoint wanted = {.number = (uint32_t)rsp_get_bounded(in, UINT32_MAX)};
	rsp_expect(in, ":");
	wanted.address = rsp_get_number(in);
	if (!rsp_at_end(in))
		return server_malformed();
	char prefix[48];
	snprintf(prefix, sizeof(prefix), "tp V%" PRIx32 ":%" PRIx64 ":", wanted.number,
		 wanted.address);
	rsp_put(reply, "V");
	if (!tracing_shows_saved(server, tracing) ||
	    !put_next_line(reply, tracing->saved.lines, &(size_t){0}, prefix))
		put_usage(reply, tracing, &wanted);
	return NULL;
}

static struct trail_error *send_line(struct gdb_server *server, struct tracing *tracing,
				     bool is_first, const char *prefix, struct rsp_buffer *reply)
{
	if (is_first) {
		rsp_buffer_clear(&tracing->lines);
		put_definitions(&tracing->lines, server, tracing);
		tracing->lines_sent = 0;
	}
	if (tracing->lines.failed)
		return error_no_memory();
	if (!put_next_line(reply, tracing->lines.data, &tracing->lines_sent, prefix))
		rsp_put(reply, "l");
	else if (tracing->uploads > 1 && !reply->failed)
		reply->size = tfile_drop_string_option(reply->data, reply->size);
	return NULL;
}

struct trail_error *tracing_first_tracepoint(struct gdb_server *server, void *state,
					     struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)in;
	((struct tracing *)state)->uploads++;
	return send_line(server, state, true, "tp ", reply);
}

struct trail_error *tracing_next_tracepoint(struct gdb_server *server, void *state,
					    struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)in;
	return send_line(server, state, false, "tp ", reply);
}

struct trail_error *tracing_first_variable(struct gdb_server *server, void *state,
					   struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)in;
	return send_line(server, state, true, "tsv ", reply);
}

struct trail_error *tracing_next_variable(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)in;
	return send_line(server, state, false, "tsv ", reply);
}
