/* Listing and selecting threads, and what GDB asks about their process. */
#include <inttypes.h>

#include "gdb/service.h"

#define THREADS_PER_REPLY 2048

struct listing {
	size_t next_thread;
};

static struct trail_error *handle_select(struct gdb_server *server, void *state,
					 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	bool is_runner = rsp_accept(in, "c");
	if (!is_runner)
		rsp_expect(in, "g");
	struct thread_id id = server_get_thread(in);
	if (!rsp_at_end(in))
		return server_malformed();
	rsp_put(reply, "OK");
	if (is_runner) {
		server->runner = id;
		return NULL;
	}
	if (!id.tid && (!id.pid || id.pid == server->thread.pid))
		return NULL;
	struct target_thread thread;
	struct trail_error *err = target_find_thread(server->target, id, &thread);
	/* GDB ignores a failure, and must not then be given another thread's values. */
	if (!err || id.tid)
		server->thread =
			err ? (struct thread_id){id.pid ? id.pid : server->thread.pid, id.tid}
			    : thread.id;
	return err;
}

static struct trail_error *handle_alive(struct gdb_server *server, void *state,
					struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	struct thread_id id = server_get_thread(in);
	struct target_thread thread;
	rsp_put(reply, "OK");
	return rsp_at_end(in) ? target_find_thread(server->target, id, &thread)
			      : server_malformed();
}

static struct trail_error *handle_current(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	(void)in;
	rsp_put(reply, "QC");
	server_put_thread(server, reply, server->thread);
	return NULL;
}

static struct trail_error *handle_more_threads(struct gdb_server *server, void *state,
					       struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)in;
	struct listing *listing = state;
	const struct target_thread *threads;
	size_t count;
	struct trail_error *err = server->target->ops->threads(server->target, &threads, &count);
	if (err)
		return err;
	for (size_t i = 0; i < THREADS_PER_REPLY && listing->next_thread < count; i++) {
		rsp_put(reply, i ? "," : "m");
		server_put_thread(server, reply, threads[listing->next_thread++].id);
	}
	rsp_put(reply, reply->size ? "" : "l");
	return NULL;
}

static struct trail_error *handle_first_threads(struct gdb_server *server, void *state,
						struct rsp_scanner *in, struct rsp_buffer *reply)
{
	((struct listing *)state)->next_thread = 0;
	return handle_more_threads(server, state, in, reply);
}

static struct trail_error *read_threads(struct gdb_server *server, void *state, const char *annex,
					struct rsp_buffer *out)
{
	(void)state;
	(void)annex;
	const struct target_thread *threads;
	size_t count;
	struct trail_error *err = server->target->ops->threads(server->target, &threads, &count);
	if (err)
		return err;
	rsp_put(out, "<threads>\n");
	for (size_t i = 0; i < count; i++) {
		rsp_put(out, "<thread id=\"");
		server_put_thread(server, out, threads[i].id);
		if (threads[i].name && threads[i].name[0]) {
			rsp_put(out, "\" name=\"");
			rsp_put_xml(out, threads[i].name);
		}
		rsp_put(out, "\"/>\n");
	}
	rsp_put(out, "</threads>\n");
	return NULL;
}

static struct trail_error *lacks(const char *what)
{
	return error_new(TRAIL_ERROR_UNSUPPORTED, "this target can't give %s", what);
}

static struct trail_error *read_program(struct gdb_server *server, void *state, const char *annex,
					struct rsp_buffer *out)
{
	(void)state;
	struct target *target = server->target;
	struct rsp_scanner in = rsp_scan(annex);
	uint32_t pid = in.left ? (uint32_t)rsp_get_bounded(&in, UINT32_MAX) : server->thread.pid;
	if (!rsp_at_end(&in))
		return server_malformed();
	const char *path = "";
	struct trail_error *err = target->ops->program ? target->ops->program(target, pid, &path)
						       : lacks("its program");
	rsp_put(out, path);
	return err;
}

static struct trail_error *read_auxv(struct gdb_server *server, void *state, const char *annex,
				     struct rsp_buffer *out)
{
	(void)state;
	(void)annex;
	struct target *target = server->target;
	return target->ops->auxv ? target->ops->auxv(target, server->thread.pid, out)
				 : lacks("an auxiliary vector");
}

static struct trail_error *read_signal(struct gdb_server *server, void *state, const char *annex,
				       struct rsp_buffer *out)
{
	(void)state;
	(void)annex;
	struct target *target = server->target;
	return target->ops->signal_info ? target->ops->signal_info(target, server->thread, out)
					: lacks("a signal's details");
}

static struct trail_error *read_libraries(struct gdb_server *server, void *state, const char *annex,
					  struct rsp_buffer *out)
{
	(void)state;
	(void)annex;
	struct target *target = server->target;
	const struct target_library *libraries = NULL;
	size_t count = 0;
	struct trail_error *err =
		target->ops->libraries
			? target->ops->libraries(target, server->thread.pid, &libraries, &count)
			: lacks("its libraries");
	if (err)
		return err;
	rsp_put(out, "<library-list-svr4 version=\"1.0\">\n");
	for (size_t i = 0; i < count; i++) {
		rsp_put(out, "<library name=\"");
		rsp_put_xml(out, libraries[i].path);
		rsp_printf(out,
			   "\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x%" PRIx64
			   "\" lmid=\"0x0\"/>\n",
			   libraries[i].link_map, libraries[i].bias, libraries[i].dynamic);
	}
	rsp_put(out, "</library-list-svr4>\n");
	return NULL;
}

static void put_features(struct gdb_server *server, void *state, struct rsp_buffer *reply)
{
	(void)state;
	const struct target_ops *ops = server->target->ops;
	rsp_put(reply, ";qXfer:threads:read+");
	rsp_put(reply, ops->program ? ";qXfer:exec-file:read+" : "");
	rsp_put(reply, ops->auxv ? ";qXfer:auxv:read+" : "");
	rsp_put(reply, ops->signal_info ? ";qXfer:siginfo:read+" : "");
	rsp_put(reply, ops->libraries ? ";qXfer:libraries-svr4:read+" : "");
}

const struct gdb_service gdb_service_process = {
	.state_size = sizeof(struct listing),
	.features = put_features,
	.packets =
		(const struct gdb_packet[]){
			{"H", handle_select, PACKET_NUMERIC_ERRORS},
			{"T", handle_alive, PACKET_NUMERIC_ERRORS},
			{"qC", handle_current, 0},
			{"qfThreadInfo", handle_first_threads, 0},
			{"qsThreadInfo", handle_more_threads, 0},
			{0},
		},
	.objects =
		(const struct gdb_object[]){
			{"threads", read_threads},
			{"exec-file", read_program},
			{"auxv", read_auxv},
			{"siginfo", read_signal},
			{"libraries-svr4", read_libraries},
			{0},
		},
};
