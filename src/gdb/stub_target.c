#include "gdb/stub_target.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/shm.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/stub_registers.h"
#include "gdb/tracing.h"

#define READ_BYTES_MAX 0x7f0u /* in hex, within the stub's packet size */

struct stub_target {
	struct target target;
	const struct stub_owner *owner;
	struct rsp_connection stub;
	struct register_layout layout;
	struct shared_experiment experiment;
	bool experiment_is_new;
	uint32_t published_generation;
	struct trail *trail;
};

static struct stub_target *whole(struct target *target)
{
	return (struct stub_target *)target;
}

static struct trail_error *stub_is_gone(void)
{
	return error_new(TRAIL_ERROR_SYSTEM, "QEMU has ended");
}

/* `*reply` lasts until the next. */
static PRINTF_LIKE(3, 4) struct trail_error *ask(struct stub_target *self,
						 struct rsp_scanner *reply, const char *format, ...)
{
	char packet[160];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(packet, sizeof(packet), format, arguments);
	va_end(arguments);
	rsp_send(&self->stub, packet, strlen(packet));
	return rsp_receive(&self->stub, -1, reply) == RSP_PACKET ? NULL : stub_is_gone();
}

static struct trail_error *read_description(void *context, const char *name, struct rsp_buffer *out)
{
	while (out->size <= STUB_DESCRIPTION_BYTES_MAX && !out->failed) {
		struct rsp_scanner reply;
		struct trail_error *err = ask(context, &reply, "qXfer:features:read:%s:%zx,%x",
					      name, out->size, READ_BYTES_MAX);
		if (err)
			return err;
		bool is_last = rsp_accept(&reply, "l");
		if (!is_last && (!rsp_accept(&reply, "m") || !reply.left))
			break;
		rsp_get_binary(&reply, out);
		if (is_last)
			return NULL;
	}
	return error_new(TRAIL_ERROR_FOREIGN, "QEMU does not describe its registers in %s", name);
}

/* The stub's own `g` has only the core registers. A trace frame holds what `g` does. */
static struct trail_error *read_registers(struct target *target, struct thread_id thread,
					  struct register_values *out)
{
	(void)thread;
	struct stub_target *self = whole(target);
	struct rsp_scanner reply;
	struct trail_error *err = ask(self, &reply, "g");
	bool is_in_g = true;
	for (size_t i = 0; i < self->layout.count && !err; i++) {
		const struct register_slot *slot = &self->layout.slots[i];
		is_in_g = is_in_g && reply.left > 0;
		if (!slot->size || (!is_in_g && (err = ask(self, &reply, "p%zx", i))))
			continue;
		rsp_get_hex(&reply, out->bytes + slot->offset, slot->size);
		out->is_known[i] = !reply.failed;
	}
	return err;
}

static struct trail_error *read_memory(struct target *target, struct thread_id thread,
				       uint64_t address, void *bytes, size_t size, size_t *done)
{
	(void)thread;
	for (*done = 0; *done < size;) {
		size_t piece = size - *done < READ_BYTES_MAX ? size - *done : READ_BYTES_MAX;
		struct rsp_scanner reply;
		struct trail_error *err =
			ask(whole(target), &reply, "m%" PRIx64 ",%zx", address + *done, piece);
		if (err || reply.left != 2 * piece)
			return err;
		rsp_get_hex(&reply, (char *)bytes + *done, piece);
		*done += piece;
	}
	return NULL;
}

static struct trail_error *share_experiment(struct target *target, size_t size,
					    struct agent_experiment **out)
{
	struct shared_experiment *experiment = &whole(target)->experiment;
	if (experiment->memory)
		shmdt(experiment->memory);
	experiment->memory = NULL;
	if (!size)
		return NULL;
	const struct stub_owner *owner = whole(target)->owner;
	struct trail_error *err =
		owner->check_tracing ? owner->check_tracing(owner->context) : NULL;
	if (err)
		return err;
	int id = shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600);
	void *memory = shmat(id, NULL, 0);
	int failure = errno;
	shmctl(id, IPC_RMID, NULL);
	if ((intptr_t)memory == -1)
		return error_system(failure, "can't share a trace buffer of %zu MB with QEMU",
				    size >> 20);
	*experiment = (struct shared_experiment){memory, id, target->layout};
	whole(target)->experiment_is_new = true;
	*out = memory;
	return NULL;
}

static void publish_experiment(struct stub_target *self)
{
	const struct agent_experiment *memory = self->experiment.memory;
	if (!memory ||
	    (!self->experiment_is_new && memory->generation == self->published_generation))
		return;
	self->published_generation = memory->generation;
	self->owner->publish(self->owner->context, &self->experiment, self->experiment_is_new);
	self->experiment_is_new = false;
}

/* Only for saving frames in a copy of it. */
static struct trail_error *refresh_history(struct target *target)
{
	struct stub_target *self = whole(target);
	trail_close(TAKE(self->trail));
	struct trail_error *err =
		self->owner->open_trail
			? self->owner->open_trail(self->owner->context, &self->trail)
			: NULL;
	target->trail = self->trail;
	return err;
}

static bool starts_with_any(struct rsp_scanner packet, const char *const *prefixes)
{
	for (; *prefixes; prefixes++) {
		if (rsp_accept(&packet, *prefixes))
			return true;
	}
	return false;
}

#define STARTS_WITH(packet, ...) starts_with_any(packet, (const char *const[]){__VA_ARGS__, NULL})

static void tell_of_lost_frames(const struct stub_target *self, struct gdb_server *server)
{
	if (!self->experiment.memory || !agent_experiment_running(self->experiment.memory))
		return;
	server->client.takes_output = true;
	client_print(&server->client,
		     "The guest ended while tracing, and GDB now leaves its frames. Next time, "
		     "stop at a breakpoint first, or give a system QEMU -no-shutdown.");
	server->client.takes_output = false;
}

/* Waits for the stub's reply, and meanwhile passes on its output and GDB's Ctrl-C. */
static void forward(struct stub_target *self, struct gdb_server *server, struct rsp_scanner packet,
		    struct rsp_buffer *reply)
{
	struct rsp_connection *gdb = &server->client.connection;
	bool resumes = STARTS_WITH(packet, "vCont;", "c", "C", "s", "S", "F", "bc", "bs");
	publish_experiment(self);
	rsp_send(&self->stub, packet.next, packet.left);
	server->sends_no_reply = rsp_is(packet, "k");
	while (!server->sends_no_reply) {
		struct rsp_scanner answer;
		enum rsp_item item = rsp_receive(&self->stub, resumes ? 0 : -1, &answer);
		if (item == RSP_PACKET && STARTS_WITH(answer, "O") && !rsp_is(answer, "OK")) {
			rsp_send(gdb, answer.next, answer.left);
		} else if (item == RSP_PACKET) {
			rsp_put_bytes(reply, answer.next, answer.left);
			if (resumes && STARTS_WITH(answer, "W", "X"))
				tell_of_lost_frames(self, server);
			return;
		} else if (item != RSP_NOTHING) {
			rsp_put(reply, resumes			      ? "X09"
				       : STARTS_WITH(packet, "vKill") ? "OK"
								      : "E01");
			return;
		} else if (gdb->is_closed) {
			server->sends_no_reply = true;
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

static bool relay(struct target *target, struct gdb_server *server, struct rsp_scanner packet,
		  struct rsp_buffer *reply)
{
	struct stub_target *self = whole(target);
	if ((STARTS_WITH(packet, "QT", "qT", "QStartNoAckMode",
			 "qXfer:traceframe-info:", "qXfer:features:") &&
	     !STARTS_WITH(packet, "qTh", "QTh")) ||
	    rsp_is(packet, "g") ||
	    (server->view && STARTS_WITH(packet, "m", "M", "X", "G", "p", "P")))
		return false;
	if (!answer_monitor(self, server, packet, reply))
		forward(self, server, packet, reply);
	if (STARTS_WITH(packet, "qSupported")) {
		rsp_put(reply, ";QStartNoAckMode+");
		gdb_service_tracing.features(server, server_state(server, &gdb_service_tracing),
					     reply);
	}
	return true;
}

static void destroy(struct target *target)
{
	struct stub_target *self = whole(target);
	trail_error_destroy(share_experiment(target, 0, NULL));
	rsp_connection_release(&self->stub);
	register_layout_release(&self->layout);
	trail_close(self->trail);
	free(self);
}

struct trail_error *stub_target_create(int stub, enum trail_isa isa, const struct stub_owner *owner,
				       struct target **out)
{
	static const struct target_ops ops = {.destroy = destroy,
					      .read_registers = read_registers,
					      .read_memory = read_memory,
					      .share_experiment = share_experiment,
					      .refresh_history = refresh_history,
					      .relay = relay};
	struct stub_target *self = calloc(1, sizeof(*self));
	if (!self)
		return error_no_memory();
	self->target =
		(struct target){.ops = &ops, .abilities = TARGET_IS_LIVE, .layout = &self->layout};
	self->owner = owner;
	rsp_connection_start(&self->stub, RSP_CLIENT, stub, stub);
	struct trail_error *err = stub_layout_build(read_description, self, isa,
						    !owner->collects_only_core, &self->layout);
	if (err)
		destroy(&self->target);
	else
		*out = &self->target;
	return err;
}
