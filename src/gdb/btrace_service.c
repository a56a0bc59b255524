/* The packets behind GDB's own `record btrace`, which needs no extension and no hardware. GDB loads
 * and decodes all that it is given, slowly, so it gets the window that its buffer size asks for.
 *
 * A live thread's window starts where tracing was enabled, as on hardware. On a trail it reaches
 * back from where the thread stands. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "gdb/btrace_blocks.h"
#include "gdb/service.h"
#include "gdb/thread_history.h"

#define BTS_RECORD_BYTES 24u
#define BUFFER_BYTES_MIN 4096u
#define BUFFER_BYTES_MAX (16u << 20)
#define BUFFER_BYTES_DEFAULT 65536u

struct traced_thread {
	struct thread_id id;
	uint32_t buffer_bytes;
	uint64_t first;	  /* the earliest position that GDB is given */
	uint64_t read_at; /* the position at GDB's last reading; 0 before the first */
	uint64_t read_pc;
};

struct traced_threads {
	size_t count;
	struct traced_thread items[];
};

struct btrace_state {
	uint32_t buffer_bytes; /* for the next thread; 0 for the default */
};

static void release(struct gdb_server *server, void *state)
{
	(void)state;
	if (!(server->target->abilities & TARGET_IS_LIVE))
		free(TAKE(server->target->traced));
}

static void add_features(struct gdb_server *server, void *state, struct rsp_buffer *reply)
{
	(void)state;
	if (server->target->ops->go_to)
		rsp_put(reply, ";Qbtrace:bts+;Qbtrace:off+;Qbtrace-conf:bts:size+"
			       ";qXfer:btrace:read+;qXfer:btrace-conf:read+");
}

/* The selected one. */
static struct traced_thread *find_traced(const struct gdb_server *server)
{
	struct traced_threads *threads = server->target->traced;
	for (size_t i = 0; threads && i < threads->count; i++)
		if (thread_id_equal(threads->items[i].id, server->thread))
			return &threads->items[i];
	return NULL;
}

static bool add_traced(struct target *target, struct traced_thread traced)
{
	size_t count = target->traced ? target->traced->count : 0;
	struct traced_threads *threads =
		realloc(target->traced, sizeof(*threads) + (count + 1) * sizeof(traced));
	if (!threads)
		return false;
	threads->items[count] = traced;
	threads->count = count + 1;
	target->traced = threads;
	return true;
}

static struct trail_error *not_traced(void)
{
	return error_new(TRAIL_ERROR_ARGUMENT, "branch tracing is not enabled for this thread");
}

static struct trail_error *find_present(struct gdb_server *server, struct thread_history *history,
					uint64_t *pc)
{
	struct target *target = server->target;
	struct register_values values = {0};
	struct trail_error *err = thread_history_find(target, server->thread, history);
	if (!err && !(err = target->ops->read_registers(target, server->thread, &values)))
		*pc = register_get(target->layout, &values, target->layout->pc);
	return err;
}

static struct trail_error *enable(struct gdb_server *server, void *context, struct rsp_scanner *in,
				  struct rsp_buffer *reply)
{
	struct btrace_state *state = context;
	struct thread_history history;
	struct traced_thread traced = {server->thread,
				       .buffer_bytes = state->buffer_bytes ? state->buffer_bytes
									   : BUFFER_BYTES_DEFAULT};
	if (!rsp_at_end(in))
		return server_malformed();
	if (find_traced(server))
		return error_new(TRAIL_ERROR_ARGUMENT, "it is enabled already");
	struct trail_error *err = find_present(server, &history, &traced.read_pc);
	if (err)
		return err;
	if (server->target->abilities & TARGET_IS_LIVE)
		traced.first = traced.read_at = history.now;
	if (!add_traced(server->target, traced))
		return error_no_memory();
	rsp_put(reply, "OK");
	return NULL;
}

static struct trail_error *disable(struct gdb_server *server, void *state, struct rsp_scanner *in,
				   struct rsp_buffer *reply)
{
	(void)state;
	struct traced_threads *threads = server->target->traced;
	struct traced_thread *traced = find_traced(server);
	if (!rsp_at_end(in) || !traced)
		return traced ? server_malformed() : not_traced();
	*traced = threads->items[--threads->count];
	rsp_put(reply, "OK");
	return NULL;
}

static struct trail_error *set_size(struct gdb_server *server, void *context,
				    struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct btrace_state *state = context;
	rsp_accept(in, "0x");
	uint64_t wanted = rsp_get_number(in);
	if (!rsp_at_end(in))
		return server_malformed();
	for (state->buffer_bytes = BUFFER_BYTES_MIN;
	     state->buffer_bytes < MIN(wanted, BUFFER_BYTES_MAX);)
		state->buffer_bytes *= 2;
	rsp_put(reply, "OK");
	return NULL;
}

/* GDB asks on connecting, and one without XML hangs up on any document. An error it takes for off.
 */
static struct trail_error *read_configuration(struct gdb_server *server, void *state,
					      const char *annex, struct rsp_buffer *out)
{
	(void)state;
	const struct traced_thread *traced = find_traced(server);
	if (annex[0] || !traced)
		return not_traced();
	rsp_printf(out,
		   "<btrace-conf version=\"1.0\"><bts size=\"0x%" PRIx32 "\"/></btrace-conf>\n",
		   traced->buffer_bytes);
	return NULL;
}

static struct trail_error *read_blocks(struct gdb_server *server, void *state, const char *annex,
				       struct rsp_buffer *out)
{
	(void)state;
	struct traced_thread *traced = find_traced(server);
	bool is_delta = strcmp(annex, "delta") == 0;
	bool is_news = strcmp(annex, "new") == 0;
	if (!traced)
		return not_traced();
	if (!is_delta && !is_news && strcmp(annex, "all") != 0)
		return server_malformed();
	struct thread_history history;
	struct btrace_window window = {.blocks_max = traced->buffer_bytes / BTS_RECORD_BYTES,
				       .is_delta = is_delta,
				       .earlier_pc = traced->read_pc};
	struct trail_error *err = find_present(server, &history, &window.pc);
	if (err)
		return err;

	if (is_news && history.now == traced->read_at && window.pc == traced->read_pc) {
		rsp_put(out, "<btrace version=\"1.0\"/>\n");
		return NULL;
	}
	uint64_t first = MAX(traced->first, history.range.from);
	if (is_delta && (traced->read_at < first || traced->read_at > history.now))
		return error_new(TRAIL_ERROR_RANGE, "GDB must read the whole trace");
	window.range = (struct selection_range){history.range.stream,
						is_delta ? traced->read_at : first, history.now};
	if ((err = btrace_write(server->target->trail, &window, out)))
		return err;
	traced->read_at = history.now;
	traced->read_pc = window.pc;
	return NULL;
}

const struct gdb_service gdb_service_btrace = {
	.state_size = sizeof(struct btrace_state),
	.release = release,
	.features = add_features,
	.packets = (const struct gdb_packet[]){{"Qbtrace:bts", enable, 0},
					       {"Qbtrace:off", disable, 0},
					       {"Qbtrace-conf:bts:size=", set_size, 0},
					       {0}},
	.objects = (const struct gdb_object[]){{"btrace", read_blocks},
					       {"btrace-conf", read_configuration},
					       {0}},
};
