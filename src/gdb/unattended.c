/* Disconnected tracing: running a live program between one GDB and the next. */
#include "gdb/server.h"
#include "gdb/stop_points.h"

struct trail_error *gdb_run_unattended(struct target *target, int listener, gdb_notice_fn *notice,
				       bool *is_over)
{
	if (!target->runs_unattended)
		return NULL;
	target->runs_unattended = false;
	struct gdb_client next = {
		.connection.input = listener, .notice = notice, .is_awaited = true};
	struct stop_points points = {.passed_signals = UINT64_MAX, .catches_syscalls = true};
	points.syscalls[X86_64_EXIT_GROUP] = true;
	client_print(&next, "the program runs on and is traced, until a GDB connects");
	const struct stop *stop = &target->stop;
	do {
		struct resumption how = {.thread = stop->thread, .points = &points};
		how.signal = stop->kind == STOP_SIGNAL ? stop->number : 0;
		struct trail_error *err = target->ops->resume(target, &how, &next);
		if (err)
			return err;
		*is_over = stop->kind == STOP_EXITED || stop->kind == STOP_KILLED;
	} while (!*is_over && stop->kind != STOP_SYSCALL && !client_interrupted(&next));
	if (stop->kind == STOP_SYSCALL)
		client_print(&next, "the program is about to exit, and waits for a GDB to read its "
				    "trace frames");
	return NULL;
}
