/* Sorting GDB's packets into those for QEMU's stub, for our services, and for the owner. */
#include <poll.h>
#include <string.h>

#include "base/array.h"
#include "gdb/stub_inside.h"
#include "gdb/tracing.h"

static bool starts_with_any(struct rsp_scanner packet, const char *const *prefixes)
{
	for (; *prefixes; prefixes++) {
		if (rsp_accept(&packet, *prefixes))
			return true;
	}
	return false;
}

#define STARTS_WITH(packet, ...) starts_with_any(packet, (const char *const[]){__VA_ARGS__, NULL})

/* Waits for the stub's reply, and meanwhile passes on its output and GDB's Ctrl-C. */
static void forward(struct stub_target *self, struct gdb_server *server, struct rsp_scanner packet,
		    struct rsp_buffer *reply)
{
	struct rsp_connection *gdb = &server->client.connection;
	bool resumes = STARTS_WITH(packet, "vCont;", "c", "C", "s", "S", "F", "bc", "bs");
	stub_publish_experiment(self);
	rsp_send(&self->stub, packet.next, packet.left);
	server->sends_no_reply = rsp_is(packet, "k");
	while (!server->sends_no_reply) {
		struct rsp_scanner answer;
		enum rsp_item item = rsp_receive(&self->stub, resumes ? 0 : -1, &answer);
		if (item == RSP_PACKET && STARTS_WITH(answer, "O") && !rsp_is(answer, "OK")) {
			rsp_send(gdb, answer.next, answer.left);
		} else if (item == RSP_PACKET) {
			rsp_put_bytes(reply, answer.next, answer.left);
			server->client.takes_output = true;
			if (resumes && STARTS_WITH(answer, "W", "X"))
				stub_tell_of_lost_frames(self, &server->client);
			server->client.takes_output = false;
			return;
		} else if (item != RSP_NOTHING) {
			rsp_put(reply, resumes			      ? "X09"
				       : STARTS_WITH(packet, "vKill") ? "OK"
								      : "E01");
			return;
		} else if (gdb->is_closed) {
			server->sends_no_reply = self->is_left_running = true;
		} else if (rsp_take_interrupt(gdb)) {
			if (!gdb->is_closed && self->owner->interrupt)
				self->owner->interrupt(self->owner->context);
			else if (!gdb->is_closed)
				rsp_send_interrupt(&self->stub);
		} else {
			poll((struct pollfd[]){{self->stub.input, POLLIN, 0},
					       {gdb->input, POLLIN, 0}},
			     2, -1);
		}
	}
}

static void forward_step(struct stub_target *self, struct gdb_server *server,
			 struct rsp_scanner packet, struct thread_id cpu, struct rsp_buffer *reply)
{
	AUTO_STUB_STEP struct stub_step step = {0};
	stub_step_begin(self, cpu, &step);
	self->cpus.selects_another = false; /* GDB expects a stop to select its CPU */
	for (bool is_owed = true; is_owed;) {
		rsp_buffer_clear(reply);
		forward(self, server, packet, reply);
		struct rsp_scanner answer = {reply->data, reply->size, false};
		struct stop stop = rsp_accept(&answer, "T") ? stub_read_stop(answer)
							    : (struct stop){.kind = STOP_EXITED};
		is_owed = stub_step_is_owed(self, &step, &stop);
	}
}

/* Returns false if the command is the stub's. */
static bool run_own_command(struct stub_target *self, struct gdb_server *server, const char *line,
			    struct rsp_buffer *reply)
{
	struct rsp_scanner name = {line, strcspn(line, " \t"), false};
	const char *arguments = line + name.left + strspn(line + name.left, " \t");
	const struct gdb_monitor_command *tables[] = {self->owner->commands,
						      gdb_service_tracing.commands};
	void *states[] = {self->owner->context, server_state(server, &gdb_service_tracing)};
	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++) {
		for (const struct gdb_monitor_command *command = tables[i]; command->name;
		     command++) {
			if (rsp_is(rsp_scan(line), "help"))
				client_print(&server->client, "%s %s -- %s", command->name,
					     command->usage, command->help);
			if (!rsp_is(name, command->name))
				continue;
			struct trail_error *err = command->run(server, states[i], arguments);
			if (err)
				client_print(&server->client, "%s", trail_error_message(err));
			rsp_put(reply, err ? "E01" : "OK");
			trail_error_destroy(err);
			return true;
		}
	}
	return false;
}

static bool answer_monitor(struct stub_target *self, struct gdb_server *server,
			   struct rsp_scanner packet, struct rsp_buffer *reply)
{
	AUTO_RSP_BUFFER struct rsp_buffer line = {0};
	if (!rsp_accept(&packet, "qRcmd,"))
		return false;
	rsp_get_hex_text(&packet, &line);
	server->client.takes_output = true;
	bool is_ours = line.data && run_own_command(self, server, line.data, reply);
	server->client.takes_output = false;
	return is_ours;
}

static bool is_for_services(const struct gdb_server *server, struct rsp_scanner packet)
{
	if (STARTS_WITH(packet, "qTh", "QTh"))
		return false;
	return STARTS_WITH(packet, "QT", "qT", "QStartNoAckMode", "QNonStop",
			   "qXfer:traceframe-info:", "qXfer:features:") ||
	       rsp_is(packet, "g") ||
	       (server->view && STARTS_WITH(packet, "m", "M", "X", "G", "p", "P")) ||
	       (server->is_non_stop && STARTS_WITH(packet, "?", "vCont;", "vStopped", "vCtrlC"));
}

static bool mentions(const char *text, size_t size, const char *feature)
{
	return size && memmem(text, size, feature, strlen(feature));
}

static void add_features(struct stub_target *self, struct gdb_server *server,
			 struct rsp_scanner packet, struct rsp_buffer *reply)
{
	server->client.has_multiprocess = mentions(packet.next, packet.left, "multiprocess+") &&
					  mentions(reply->data, reply->size, "multiprocess+");
	rsp_put(reply, ";QStartNoAckMode+");
	if (self->target.abilities & TARGET_RUNS_NON_STOP)
		rsp_put(reply, ";QNonStop+");
	gdb_service_tracing.features(server, server_state(server, &gdb_service_tracing), reply);
}

/* What the stub's own state can't tell, since it believes in all-stop mode. */
static void follow_non_stop(struct stub_cpus *cpus, struct rsp_scanner packet,
			    struct rsp_buffer *reply)
{
	if (rsp_is(packet, "vCont?"))
		rsp_put(reply, ";t");
	else if (rsp_accept(&packet, "Hg"))
		cpus->selected = server_get_thread(&packet);
	else if (STARTS_WITH(packet, "D", "k", "vKill"))
		cpus->are_gone = true;
}

bool stub_relay(struct target *target, struct gdb_server *server, struct rsp_scanner packet,
		struct rsp_buffer *reply)
{
	struct stub_target *self = stub_of(target);
	if (STARTS_WITH(packet, "vCont;c", "vCont;C", "vCont;s", "vCont;S"))
		self->cpus.is_machine_stopped = self->cpus.are_held = false;
	trail_error_destroy(stub_select_cpu(self, (struct thread_id){0}));
	if (is_for_services(server, packet))
		return false;
	if (answer_monitor(self, server, packet, reply))
		return true;
	if (self->cpus.are_gone) {
		rsp_put(reply, "E01");
		return true;
	}
	bool is_machine = target->abilities & TARGET_RUNS_NON_STOP;
	struct rsp_scanner step = packet;
	if (is_machine && rsp_accept(&step, "vCont;s:"))
		forward_step(self, server, packet, server_get_thread(&step), reply);
	else
		forward(self, server, packet, reply);
	if (STARTS_WITH(packet, "qSupported"))
		add_features(self, server, packet, reply);
	self->is_left_running |= STARTS_WITH(packet, "D");
	if (server->is_non_stop)
		follow_non_stop(&self->cpus, packet, reply);
	/* After the monitor's `cont`, the stub would drop the next packet. */
	if (STARTS_WITH(packet, "qRcmd") && is_machine)
		stub_keep_stopped(self);
	return true;
}
