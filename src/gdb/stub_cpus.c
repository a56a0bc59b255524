/* Non-stop mode for a machine, whose CPUs are GDB's threads. QEMU's stub has no such mode, and
 * stops the machine at any byte that it is sent. So the CPUs run only between GDB's packets. */
#include <poll.h>
#include <signal.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "gdb/signals.h"
#include "gdb/stub_inside.h"

/* A CPU that is asleep ends no step until another has woken it. */
#define TURN_MILLISECONDS 50

struct trail_error *stub_list_cpus(struct target *target, const struct target_thread **out,
				   size_t *count)
{
	struct stub_target *self = stub_of(target);
	struct stub_cpus *cpus = &self->cpus;
	const char *question = cpus->count || cpus->are_gone ? NULL : "qfThreadInfo";
	while (question) {
		struct rsp_scanner reply;
		struct trail_error *err = stub_ask(self, &reply, "%s", question);
		if (err)
			return err;
		question = rsp_accept(&reply, "m") ? "qsThreadInfo" : NULL;
		for (bool has_more = question; has_more; has_more = rsp_accept(&reply, ",")) {
			if (!ARRAY_RESERVE(cpus->items, cpus->capacity, cpus->count + 1))
				return error_no_memory();
			struct thread_id id = server_get_thread(&reply);
			id.pid = id.pid ? id.pid : 1;
			/* GDB 13 fails an assertion if it finds more than one thread stopped. So
			 * the others are said to run, though they wait for the first. */
			cpus->items[cpus->count] = (struct target_thread){
				.id = id, .is_found_running = cpus->count || !cpus->are_held};
			cpus->count++;
		}
	}
	*out = cpus->items;
	*count = cpus->are_gone ? 0 : cpus->count;
	return NULL;
}

struct trail_error *stub_select_cpu(struct stub_target *self, struct thread_id cpu)
{
	struct stub_cpus *cpus = &self->cpus;
	struct rsp_scanner reply;
	if (!cpu.tid && !cpus->selects_another)
		return NULL;
	cpus->selects_another = cpu.tid;
	cpu = cpu.tid ? cpu : cpus->selected;
	return cpu.tid ? stub_ask(self, &reply, "Hgp%x.%x", cpu.pid ? cpu.pid : 1, cpu.tid) : NULL;
}

struct stop stub_read_stop(struct rsp_scanner in)
{
	static const char *const watches[] = {
		[POINT_WRITE] = "watch:", [POINT_READ] = "rwatch:", [POINT_ACCESS] = "awatch:"};
	uint8_t number = 0;
	rsp_get_hex(&in, &number, 1);
	int signal = signal_from_gdb(number);
	struct stop stop = {signal == SIGTRAP ? STOP_STEPPED : STOP_SIGNAL, .number = signal};
	while (in.left) {
		struct rsp_scanner field = rsp_get_field(&in, ';');
		if (rsp_accept(&field, "thread:"))
			stop.thread = server_get_thread(&field);
		for (enum point_kind kind = POINT_WRITE; kind <= POINT_ACCESS; kind++) {
			if (!rsp_accept(&field, watches[kind]))
				continue;
			stop.kind = STOP_WATCHPOINT;
			stop.point_kind = kind;
			stop.address = rsp_get_number(&field);
		}
	}
	stop.thread.pid = stop.thread.pid ? stop.thread.pid : 1;
	return stop;
}

static void note_end(struct stub_target *self, enum stop_kind kind, int number)
{
	struct stub_cpus *cpus = &self->cpus;
	if (!cpus->are_gone)
		self->target.stop =
			(struct stop){kind, .number = number,
				      .thread.pid = cpus->count ? cpus->items->id.pid : 1};
	cpus->are_gone = true;
}

/* Returns whether the packet tells of a stop. */
static bool note_stop(struct stub_target *self, struct rsp_scanner packet)
{
	if (rsp_accept(&packet, "W")) {
		note_end(self, STOP_EXITED, (int)rsp_get_bounded(&packet, UINT8_MAX));
	} else if (rsp_accept(&packet, "T")) {
		self->target.stop = stub_read_stop(packet);
		self->cpus.selects_another = true;
	} else {
		return false;
	}
	return true;
}

/* A machine that is stopped already ignores Ctrl-C, so the answer to a question ends the wait. */
static bool interrupt(struct stub_target *self)
{
	static const char question[] = "qAttached";
	bool awaits_file_call = false;
	rsp_send_interrupt(&self->stub);
	rsp_send(&self->stub, question, sizeof(question) - 1);
	struct rsp_scanner packet;
	while (rsp_receive(&self->stub, -1, &packet) == RSP_PACKET) {
		if (rsp_is(packet, "1"))
			return awaits_file_call;
		awaits_file_call |= !note_stop(self, packet) && rsp_accept(&packet, "F");
	}
	note_end(self, STOP_KILLED, SIGKILL);
	return false;
}

/* GDB serves no files in non-stop mode. The reply sets the machine going. */
static void refuse_file_call(struct stub_target *self)
{
	static const char failure[] = "F-1,270f";
	rsp_send(&self->stub, failure, sizeof(failure) - 1);
	self->cpus.refused_file_calls++;
}

/* `target.stop` is STOP_INTERRUPTED unless the machine stopped by itself. */
static void halt(struct stub_target *self)
{
	struct stop *stop = &self->target.stop;
	*stop = (struct stop){.kind = STOP_INTERRUPTED};
	while (interrupt(self))
		refuse_file_call(self);
	if (stop->kind == STOP_SIGNAL && stop->number == SIGINT)
		stop->kind = STOP_INTERRUPTED;
}

void stub_keep_stopped(struct stub_target *self)
{
	halt(self);
	self->cpus.are_gone = false; /* the next resumption tells GDB of that */
}

/* Until a stop, a packet from `client`, which may be NULL, or the end of a turn. */
static void run(struct stub_target *self, const struct rsp_buffer *actions,
		struct gdb_client *client, bool takes_turns)
{
	if (!self->cpus.are_held)
		rsp_send(&self->stub, actions->data, actions->size);
	for (bool is_due = false; !is_due;) {
		struct rsp_scanner packet;
		enum rsp_item item = rsp_receive(&self->stub, 0, &packet);
		if (item == RSP_PACKET && note_stop(self, packet))
			return;
		if (item == RSP_PACKET && rsp_accept(&packet, "F"))
			refuse_file_call(self);
		struct pollfd inputs[] = {{self->stub.input, POLLIN, 0},
					  {client_descriptor(client), POLLIN, 0}};
		is_due = item != RSP_NOTHING || client_interrupted(client) ||
			 poll(inputs, 2, takes_turns ? TURN_MILLISECONDS : -1) == 0;
	}
	halt(self);
}

/* QEMU reports one stop at a time, and would lose a step that ended with another CPU's stop. */
static struct trail_error *step_alone(struct stub_target *self, struct thread_id cpu)
{
	AUTO_RSP_BUFFER struct rsp_buffer actions = {0};
	struct rsp_scanner reply;
	rsp_printf(&actions, "vCont;s:p%x.%x", cpu.pid, cpu.tid);
	/* A stop ends the stepping of only the CPU that this names. */
	struct trail_error *err = actions.failed
					  ? error_no_memory()
					  : stub_ask(self, &reply, "Hcp%x.%x", cpu.pid, cpu.tid);
	if (err)
		return err;
	AUTO_STUB_STEP struct stub_step step = {0};
	stub_step_begin(self, cpu, &step);
	do
		run(self, &actions, NULL, true);
	while (stub_step_is_owed(self, &step, &self->target.stop));
	return NULL;
}

static struct trail_error *continue_others(struct stub_target *self, const struct resumption *how,
					   struct gdb_client *client)
{
	AUTO_RSP_BUFFER struct rsp_buffer actions = {0};
	size_t count = 0;
	rsp_put(&actions, "vCont");
	for (size_t i = 0; i < how->action_count; i++) {
		const struct thread_action *action = &how->actions[i];
		if (action->stays || action->steps)
			continue;
		rsp_printf(&actions, ";c:p%x.%x", action->thread.pid, action->thread.tid);
		count++;
	}
	if (count == how->action_count) {
		rsp_buffer_clear(&actions);
		rsp_put(&actions, "vCont;c");
	}
	if (actions.failed)
		return error_no_memory();
	if (count)
		run(self, &actions, client, how->steps);
	return NULL;
}

struct trail_error *stub_resume_cpus(struct target *target, const struct resumption *how,
				     struct gdb_client *client)
{
	struct stub_target *self = stub_of(target);
	struct stub_cpus *cpus = &self->cpus;
	struct stop *stop = &target->stop;
	bool stays = cpus->is_machine_stopped || cpus->are_gone;
	*stop = (struct stop){stays && !cpus->are_gone ? STOP_SIGNAL : STOP_INTERRUPTED,
			      .thread = how->thread};
	if (stays)
		return NULL;

	unsigned refused_before = cpus->refused_file_calls;
	stub_publish_experiment(self);
	struct trail_error *err = how->steps ? step_alone(self, how->thread) : NULL;
	if (!err && stop->kind == STOP_INTERRUPTED)
		err = continue_others(self, how, client);
	/* It was paused or shut down, which holds for each CPU in turn. */
	if (stop->kind == STOP_SIGNAL) {
		cpus->is_machine_stopped = true;
		stop->thread = how->thread;
	}
	if (cpus->are_gone)
		stub_tell_of_lost_frames(self, client);
	if (!refused_before && cpus->refused_file_calls)
		client_print(client, "in non-stop mode GDB serves no semihosting calls, so they "
				     "fail; give QEMU -semihosting-config target=native");
	return err;
}

void stub_release_cpus(struct stub_target *self)
{
	struct stub_cpus *cpus = &self->cpus;
	struct rsp_scanner reply;
	if (cpus->count && !cpus->are_gone) {
		self->is_left_running = true;
		stub_publish_experiment(self);
		trail_error_destroy(stub_ask(self, &reply, "D;%x", cpus->items->id.pid));
	}
	free(cpus->items);
	*cpus = (struct stub_cpus){0};
}
