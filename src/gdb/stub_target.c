#include "gdb/stub_target.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/shm.h>

#include "agent/experiment.h"
#include "base/cleanup.h"
#include "gdb/stub_inside.h"
#include "gdb/stub_registers.h"
#include "gdb/tracing.h"

#define READ_BYTES_MAX 0x7f0u /* in hex, within the stub's packet size */

static struct trail_error *stub_is_gone(void)
{
	return error_new(TRAIL_ERROR_SYSTEM, "QEMU has ended");
}

struct trail_error *stub_ask(struct stub_target *self, struct rsp_scanner *reply,
			     const char *format, ...)
{
	char packet[160];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(packet, sizeof(packet), format, arguments);
	va_end(arguments);
	if (self->cpus.are_gone)
		return stub_is_gone();
	rsp_send(&self->stub, packet, strlen(packet));
	return rsp_receive(&self->stub, -1, reply) == RSP_PACKET ? NULL : stub_is_gone();
}

static struct trail_error *read_description(void *context, const char *name, struct rsp_buffer *out)
{
	while (out->size <= STUB_DESCRIPTION_BYTES_MAX && !out->failed) {
		struct rsp_scanner reply;
		struct trail_error *err = stub_ask(context, &reply, "qXfer:features:read:%s:%zx,%x",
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
	struct stub_target *self = stub_of(target);
	struct rsp_scanner reply;
	struct trail_error *err = stub_select_cpu(self, thread);
	err = err ? err : stub_ask(self, &reply, "g");
	bool is_in_g = true;
	for (size_t i = 0; i < self->layout.count && !err; i++) {
		const struct register_slot *slot = &self->layout.slots[i];
		is_in_g = is_in_g && reply.left > 0;
		if (!slot->size || (!is_in_g && (err = stub_ask(self, &reply, "p%zx", i))))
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
		struct trail_error *err = stub_ask(stub_of(target), &reply, "m%" PRIx64 ",%zx",
						   address + *done, piece);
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
	struct shared_experiment *experiment = &stub_of(target)->experiment;
	if (experiment->memory)
		shmdt(experiment->memory);
	experiment->memory = NULL;
	if (!size)
		return NULL;
	const struct stub_owner *owner = stub_of(target)->owner;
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
	stub_of(target)->experiment_is_new = true;
	*out = memory;
	return NULL;
}

void stub_publish_experiment(struct stub_target *self)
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
	struct stub_target *self = stub_of(target);
	target_drop_trail(target);
	trail_close(TAKE(self->trail));
	struct trail_error *err =
		self->owner->open_trail
			? self->owner->open_trail(self->owner->context, &self->trail)
			: NULL;
	target->trail = self->trail;
	return err;
}

void stub_tell_of_lost_frames(const struct stub_target *self, struct gdb_client *client)
{
	if (self->experiment.memory && agent_experiment_running(self->experiment.memory))
		client_print(
			client,
			"The guest ended while tracing, and GDB now leaves its frames. Next time, "
			"stop at a breakpoint first, or give a system QEMU -no-shutdown.");
}

static void destroy(struct target *target)
{
	struct stub_target *self = stub_of(target);
	tracing_release_kept(target);
	trail_error_destroy(share_experiment(target, 0, NULL));
	register_layout_release(&self->layout);
	trail_close(self->trail);
	free(self);
}

struct trail_error *stub_target_create(enum trail_isa isa, const struct stub_owner *owner,
				       struct target **out)
{
	static const struct target_ops ops = {.destroy = destroy,
					      .threads = stub_list_cpus,
					      .read_registers = read_registers,
					      .read_memory = read_memory,
					      .resume = stub_resume_cpus,
					      .share_experiment = share_experiment,
					      .refresh_history = refresh_history,
					      .relay = stub_relay};
	struct stub_target *self = calloc(1, sizeof(*self));
	if (!self)
		return error_no_memory();
	self->target = (struct target){
		.ops = &ops,
		.abilities = TARGET_IS_LIVE |
			     (owner->interrupt ? 0 : TARGET_RUNS_NON_STOP | TARGET_KEEPS_TRACING),
		.layout = &self->layout};
	self->owner = owner;
	self->isa = isa;
	self->is_left_running = owner->starts_running;
	*out = &self->target;
	return NULL;
}

struct trail_error *stub_target_connect(struct target *target, int stub)
{
	struct stub_target *self = stub_of(target);
	target->stop = (struct stop){0};
	self->cpus.are_held = !self->is_left_running;
	self->is_left_running = false;
	rsp_connection_start(&self->stub, RSP_CLIENT, stub, stub);
	if (self->layout.count)
		return NULL;
	return stub_layout_build(read_description, self, self->isa,
				 !self->owner->collects_only_core, &self->layout);
}

void stub_target_disconnect(struct target *target)
{
	stub_release_cpus(stub_of(target));
	rsp_connection_release(&stub_of(target)->stub);
}
