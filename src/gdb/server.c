/* The loop that hands packets to services, and the packets that are about services themselves. */
#include "gdb/server.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/service.h"

struct server {
	struct gdb_server shared;
	void **states;			 /* by service */
	const struct gdb_object *object; /* that was read last */
	struct rsp_buffer object_bytes;
	bool has_acknowledged_enough;
	bool hangs_up;
};

static struct server *whole(struct gdb_server *server)
{
	return (struct server *)server;
}

void *server_state(struct gdb_server *server, const struct gdb_service *service)
{
	for (size_t i = 0; gdb_services[i]; i++)
		if (gdb_services[i] == service)
			return whole(server)->states[i];
	return NULL;
}

struct trail_error *server_malformed(void)
{
	return error_new(TRAIL_ERROR_ARGUMENT, "the packet is malformed");
}

static uint32_t get_thread_part(struct rsp_scanner *in)
{
	return rsp_accept(in, "-1") ? 0 : (uint32_t)rsp_get_bounded(in, UINT32_MAX);
}

struct thread_id server_get_thread(struct rsp_scanner *in)
{
	struct thread_id id = {0};
	bool has_pid = rsp_accept(in, "p");
	if (has_pid)
		id.pid = get_thread_part(in);
	if (!has_pid || rsp_accept(in, "."))
		id.tid = get_thread_part(in);
	return id;
}

void server_put_thread(const struct gdb_server *server, struct rsp_buffer *out,
		       struct thread_id thread)
{
	if (server->client.has_multiprocess)
		rsp_printf(out, "p%x.", thread.pid);
	rsp_printf(out, "%x", thread.tid);
}

struct trail_error *server_go_to(struct gdb_server *server, struct trail_position position,
				 bool reports)
{
	struct target *target = server->target;
	if (!target->ops->go_to)
		return error_new(TRAIL_ERROR_UNSUPPORTED, "this target has no history to go to");
	struct trail_error *err = target->ops->go_to(target, position, &server->client);
	if (err)
		return err;
	server->thread = target->stop.thread;
	/* First that the libraries changed, and then the stop itself. An exec implies the first. */
	server->owed_reports = !reports ? 0 : target->stop.kind == STOP_EXEC ? 1 : 2;
	return NULL;
}

static void note_features(struct gdb_client *client, struct rsp_scanner *in)
{
	const struct {
		const char *name;
		bool *has;
	} known[] = {
		{"multiprocess+", &client->has_multiprocess},
		{"swbreak+", &client->has_swbreak},
		{"hwbreak+", &client->has_hwbreak},
		{"fork-events+", &client->has_fork_events},
		{"vfork-events+", &client->has_vfork_events},
		{"exec-events+", &client->has_exec_events},
		{"no-resumed+", &client->has_no_resumed},
		{"qRelocInsn+", &client->is_gdb_itself},
		{"xmlRegisters=", &client->has_xml},
	};
	while (in->left) {
		struct rsp_scanner feature = rsp_get_field(in, ';');
		for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
			*known[i].has |= rsp_accept(&feature, known[i].name);
	}
}

static struct trail_error *handle_supported(struct gdb_server *server, void *state,
					    struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	note_features(&server->client, in);
	rsp_printf(reply, "PacketSize=%x;QStartNoAckMode+;multiprocess+", RSP_PACKET_MAX);
	for (size_t i = 0; gdb_services[i]; i++)
		if (gdb_services[i]->features)
			gdb_services[i]->features(server, whole(server)->states[i], reply);
	return NULL;
}

static struct trail_error *handle_no_ack(struct gdb_server *server, void *state,
					 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	(void)in;
	whole(server)->has_acknowledged_enough = true;
	rsp_put(reply, "OK");
	return NULL;
}

static const struct gdb_object *find_object(struct rsp_scanner name, size_t *service)
{
	for (*service = 0; gdb_services[*service]; ++*service)
		for (const struct gdb_object *object = gdb_services[*service]->objects;
		     object && object->name; object++)
			if (rsp_is(name, object->name))
				return object;
	return NULL;
}

static struct trail_error *handle_transfer(struct gdb_server *server, void *state,
					   struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	size_t service;
	const struct gdb_object *object = find_object(rsp_get_field(in, ':'), &service);
	if (!object || !rsp_accept(in, "read:"))
		return NULL;
	struct rsp_scanner annex = rsp_get_field(in, ':');
	uint64_t offset = rsp_get_number(in);
	rsp_expect(in, ",");
	uint64_t size = rsp_get_number(in);
	if (!rsp_at_end(in))
		return server_malformed();

	struct rsp_buffer *bytes = &whole(server)->object_bytes;
	if (offset == 0 || object != whole(server)->object) {
		AUTO_FREE char *name = strndup(annex.next, annex.left);
		whole(server)->object = NULL;
		rsp_buffer_clear(bytes);
		rsp_put(bytes, "");
		struct trail_error *err =
			name ? object->read(server, whole(server)->states[service], name, bytes)
			     : error_no_memory();
		if (err || bytes->failed)
			return err ? err : error_no_memory();
		whole(server)->object = object;
	}
	offset = offset < bytes->size ? offset : bytes->size;
	size = size < RSP_PACKET_MAX / 2 ? size : RSP_PACKET_MAX / 2 - 1;
	size = size < bytes->size - offset ? size : bytes->size - offset;
	rsp_put(reply, offset + size < bytes->size ? "m" : "l");
	rsp_put_binary(reply, bytes->data + offset, size);
	return NULL;
}

static struct trail_error *run_help(struct gdb_server *server, void *state, const char *arguments)
{
	(void)state;
	(void)arguments;
	for (size_t i = 0; gdb_services[i]; i++)
		for (const struct gdb_monitor_command *command = gdb_services[i]->commands;
		     command && command->name; command++) {
			client_print(&server->client, "monitor %s %s", command->name,
				     command->usage ? command->usage : "");
			client_print(&server->client, "    %s", command->help ? command->help : "");
		}
	return NULL;
}

static struct trail_error *run_exit(struct gdb_server *server, void *state, const char *arguments)
{
	(void)state;
	(void)arguments;
	whole(server)->hangs_up = server->is_over = true;
	return NULL;
}

static struct trail_error *run_command(struct gdb_server *server, const char *line)
{
	size_t length = strcspn(line, " \t");
	const char *arguments = line + length + strspn(line + length, " \t");
	struct rsp_scanner name =
		length ? (struct rsp_scanner){line, length, false} : rsp_scan("help");
	for (size_t i = 0; gdb_services[i]; i++)
		for (const struct gdb_monitor_command *command = gdb_services[i]->commands;
		     command && command->name; command++)
			if (rsp_is(name, command->name))
				return command->run(server, whole(server)->states[i], arguments);

	struct target *target = server->target;
	bool is_known = false;
	struct trail_error *err =
		target->ops->monitor
			? target->ops->monitor(target, line, &server->client, &is_known)
			: NULL;
	return err || is_known
		       ? err
		       : error_new(TRAIL_ERROR_ARGUMENT,
				   "there is no monitor command '%.100s'; try `monitor help`",
				   line);
}

static struct trail_error *handle_monitor(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	AUTO_RSP_BUFFER struct rsp_buffer line = {0};
	rsp_get_hex_text(in, &line);
	if (!rsp_at_end(in))
		return server_malformed();
	while (line.size && isspace((unsigned char)line.data[line.size - 1]))
		line.data[--line.size] = '\0';
	rsp_put(reply, "OK");
	return run_command(server, line.data + strspn(line.data, " \t"));
}

const struct gdb_service gdb_service_core = {
	.packets =
		(const struct gdb_packet[]){
			{"qSupported", handle_supported, 0},
			{"QStartNoAckMode", handle_no_ack, 0},
			{"qXfer", handle_transfer, 0},
			{"qRcmd", handle_monitor,
			 PACKET_NUMERIC_ERRORS | PACKET_PRINTS_ERRORS | PACKET_TAKES_OUTPUT},
			{0},
		},
	.commands =
		(const struct gdb_monitor_command[]){
			{"help", "", "List these commands.", run_help},
			{"exit", "", "End the server.", run_exit},
			{0},
		},
};

static bool accept_name(struct rsp_scanner *in, const char *name)
{
	size_t length = strlen(name);
	if (!rsp_accept(in, name))
		return false;
	return length == 1 || ispunct((unsigned char)name[length - 1]) || !in->left ||
	       rsp_accept(in, ":") || rsp_accept(in, ";") || rsp_accept(in, ",");
}

static size_t precedence(const struct gdb_packet *packet)
{
	return 2 * strlen(packet->name) + (packet->flags & PACKET_NON_STOP ? 1 : 0);
}

/* Leaves `in` after the packet's name. */
static const struct gdb_packet *find_packet(bool is_non_stop, struct rsp_scanner *in,
					    size_t *service)
{
	const struct gdb_packet *best = NULL;
	const struct rsp_scanner start = *in;
	for (size_t i = 0; start.left && gdb_services[i]; i++)
		for (const struct gdb_packet *packet = gdb_services[i]->packets;
		     packet && packet->name; packet++) {
			struct rsp_scanner rest = start;
			if (packet->name[0] != start.next[0] || !accept_name(&rest, packet->name) ||
			    (packet->flags & PACKET_NON_STOP && !is_non_stop) ||
			    (best && precedence(best) >= precedence(packet)))
				continue;
			best = packet;
			*in = rest;
			*service = i;
		}
	return best;
}

static void put_error(struct rsp_buffer *reply, const char *message, unsigned flags)
{
	rsp_buffer_clear(reply);
	rsp_put(reply, flags & PACKET_NUMERIC_ERRORS ? "E01" : "E.");
	rsp_put_plain(reply, flags & PACKET_NUMERIC_ERRORS ? "" : message);
}

static void answer(struct server *server, struct rsp_scanner in, struct rsp_buffer *reply)
{
	struct gdb_client *client = &server->shared.client;
	struct target *target = server->shared.target;
	if (target->ops->relay && target->ops->relay(target, &server->shared, in, reply))
		return;
	size_t service = 0;
	const struct gdb_packet *packet = find_packet(server->shared.is_non_stop, &in, &service);
	if (!packet)
		return;
	client->has_interrupted = false;
	client->takes_output = packet->flags & PACKET_TAKES_OUTPUT;
	struct trail_error *err =
		packet->handle(&server->shared, server->states[service], &in, reply);
	if (!err && reply->failed)
		err = error_no_memory();
	if (err && packet->flags & PACKET_PRINTS_ERRORS)
		client_explain(client, trail_error_message(err));
	if (err)
		put_error(reply, trail_error_message(err), packet->flags);
	trail_error_destroy(err);
	server->shared.sends_no_reply |= !client_still_waits(client);
	client->takes_output = client->is_probed = false;
}

static enum rsp_item next_item(struct server *server, struct rsp_scanner *packet)
{
	for (size_t i = 0; gdb_services[i]; i++)
		if (gdb_services[i]->idle)
			gdb_services[i]->idle(&server->shared, server->states[i]);
	return rsp_receive(&server->shared.client.connection, -1, packet);
}

static void serve_packets(struct server *server)
{
	struct rsp_connection *connection = &server->shared.client.connection;
	AUTO_RSP_BUFFER struct rsp_buffer reply = {0};
	struct rsp_scanner packet;
	for (enum rsp_item item;
	     !server->hangs_up && (item = next_item(server, &packet)) != RSP_CLOSED;) {
		server->shared.owes_interrupt |= item == RSP_INTERRUPT;
		if (item == RSP_INTERRUPT)
			continue;
		rsp_buffer_clear(&reply);
		server->shared.sends_no_reply = false;
		if (item == RSP_PACKET)
			answer(server, packet, &reply);
		else
			put_error(&reply, "", PACKET_NUMERIC_ERRORS);
		if (!server->shared.sends_no_reply)
			rsp_send(connection, reply.data, reply.size);
		connection->acknowledges = !server->has_acknowledged_enough;
	}
}

static void release(struct server *server, size_t service_count)
{
	for (size_t i = 0; i < service_count; i++)
		if (server->states[i] && gdb_services[i]->release)
			gdb_services[i]->release(&server->shared, server->states[i]);
	for (size_t i = 0; i < service_count; i++)
		free(server->states[i]);
	rsp_buffer_release(&server->object_bytes);
	rsp_connection_release(&server->shared.client.connection);
}

static struct trail_error *serve(struct target *target, int input, int output,
				 gdb_notice_fn *notice, bool sees_notices, bool *is_over)
{
	size_t count = 0;
	while (gdb_services[count])
		count++;
	AUTO_FREE void **states = calloc(count + 1, sizeof(*states));
	if (!states)
		return error_no_memory();
	struct server server = {
		.shared = {.target = target,
			   .client = {.notice = notice, .sees_notices = sees_notices},
			   .thread = target->stop.thread},
		.states = states};
	bool is_ready = true;
	for (size_t i = 0; i < count; i++) {
		states[i] = calloc(1, gdb_services[i]->state_size + 1);
		is_ready &= states[i] != NULL;
	}
	rsp_connection_start(&server.shared.client.connection, RSP_SERVER, input, output);
	if (is_ready)
		serve_packets(&server);
	release(&server, count);
	*is_over = server.shared.is_over;
	return is_ready ? NULL : error_no_memory();
}

struct trail_error *gdb_serve(struct target *target, int input, int output, gdb_notice_fn *notice,
			      bool *is_over)
{
	return serve(target, input, output, notice, false, is_over);
}

struct trail_error *gdb_serve_beside(struct target *target, int input, int output,
				     gdb_notice_fn *notice, bool *is_over)
{
	return serve(target, input, output, notice, true, is_over);
}
