/* What the extension's record commands ask of the server. A request is `qBacktrail.NAME`, and is
 * about the thread whose id follows. A reply is a JSON object, in hex. Numbers in requests are hex,
 * and the end of a range is left out. */
#include <errno.h>

#include "base/cleanup.h"
#include "gdb/extension.h"
#include "gdb/flow_target.h"
#include "gdb/history_limit.h"
#include "gdb/record_pages.h"
#include "gdb/record_save.h"
#include "gdb/service.h"
#include "gdb/thread_history.h"
#include "isa/isa.h"
#include "trail/chunks.h"
#include "trail/threads.h"

/* Raised when the extension would misread a reply. */
#define RECORD_PROTOCOL 1
/* A few tenths of a second, after which GDB gets its chance to see Ctrl-C. */
#define INSTRUCTIONS_COUNTED_AT_ONCE 500000000u

/* It belongs to one opening of one trail. */
struct record_state {
	const struct trail *trail;
	struct stack_windows *stacks;
	struct function_segments *segments;
	uint32_t segments_stream;
	FILE *saved;
};

struct request {
	struct gdb_server *server;
	struct record_state *state;
	struct rsp_scanner *in;
	struct thread_id thread;
	struct thread_history history;
	struct json_writer json;
};

static void forget_saved(struct record_state *state)
{
	if (state->saved)
		fclose(TAKE(state->saved));
}

static void forget_trail(void *cache)
{
	struct record_state *state = cache;
	forget_saved(state);
	stack_windows_destroy(state->stacks);
	segments_destroy(state->segments);
	*state = (struct record_state){0};
}

static void release(struct gdb_server *server, void *state)
{
	history_limit_lift(server->target);
	server->target->forget_trail = NULL;
	forget_trail(state);
}

static bool is_live(const struct request *request)
{
	return request->server->target->abilities & TARGET_IS_LIVE;
}

static struct trail_error *find_segments(struct request *request, uint64_t budget, bool *is_done)
{
	struct record_state *state = request->state;
	const struct target *target = request->server->target;
	uint32_t stream = request->history.range.stream;
	if (state->segments && state->segments_stream != stream) {
		segments_destroy(state->segments);
		state->segments = NULL;
	}
	state->segments_stream = stream;
	struct trail_error *err = state->segments ? NULL
						  : segments_create(target->trail, target->symbols,
								    stream, &state->segments);
	return err ? err : segments_count(state->segments, budget, is_done);
}

static struct page_sources page_sources(const struct request *request)
{
	struct target *target = request->server->target;
	struct stack_windows *shared = flow_target_stacks(target);
	return (struct page_sources){target->trail, target->symbols,
				     shared ? shared : request->state->stacks,
				     request->state->segments, request->history.range};
}

static uint64_t get_field(struct request *request)
{
	rsp_expect(request->in, ",");
	return rsp_get_number(request->in);
}

static struct trail_error *tell_about(struct request *request)
{
	struct target *target = request->server->target;
	struct json_writer *json = &request->json;
	json_put_unsigned(json, "protocol", RECORD_PROTOCOL);
	json_put_bool(json, "is_live", is_live(request));
	json_put_bool(json, "is_flow", flow_target_stacks(target));
	json_put_bool(json, "has_history", target->ops->go_to);
	json_put_bool(json, "has_xml", request->server->client.has_xml);
	return NULL;
}

/* For a GDB that can't parse the usual list, nor read the loader's from memory. */
static struct trail_error *list_libraries(struct request *request)
{
	struct target *target = request->server->target;
	const struct target_library *libraries = NULL;
	size_t count = 0;
	struct trail_error *err =
		target->ops->libraries
			? target->ops->libraries(target, request->thread.pid, &libraries, &count)
			: NULL;
	json_open_array(&request->json, "rows");
	for (size_t i = 0; i < count; i++) {
		json_open_object(&request->json, NULL);
		json_put_string(&request->json, "path", libraries[i].path);
		json_put_unsigned(&request->json, "bias", libraries[i].bias);
		json_close_object(&request->json);
	}
	json_close_array(&request->json);
	return err;
}

static struct trail_error *list_functions(struct request *request)
{
	struct target *target = request->server->target;
	json_put_string(&request->json, "isa", isa_name(target->layout->isa));
	json_open_array(&request->json, "rows");
	flow_target_put_functions(target, &request->json);
	json_close_array(&request->json);
	return NULL;
}

static struct trail_error *tell_history(struct request *request)
{
	const struct trail *trail = request->server->target->trail;
	const struct thread_history *history = &request->history;
	struct selection_range range = history->range;
	struct gap_counts gaps = {0};
	struct trail_error *err =
		range.from < range.to
			? trail_count_gaps(trail, (struct trail_position){range.stream, range.from},
					   range.to, &gaps)
			: NULL;
	struct json_writer *json = &request->json;
	AUTO_FREE char *path = realpath(trail_info(trail)->path, NULL);
	json_put_string(json, "path", path ? path : trail_info(trail)->path);
	json_put_bool(json, "has_state", trail_info(trail)->parts & TRAIL_PART_STATE);
	json_put_unsigned(json, "first", range.from);
	json_put_unsigned(json, "end", range.to);
	json_put_unsigned(json, "last", history->last);
	json_put_unsigned(json, "now", history->now);
	json_put_position(
		json, "position",
		trail_position_on_cpu(trail, (struct trail_position){range.stream, history->now}));
	json_put_unsigned(json, "gaps", gaps.all);
	json_put_bool(json, "is_paused", history->is_paused);
	return err;
}

static struct trail_error *count_calls(struct request *request)
{
	struct selection_range range = request->history.range;
	bool is_done = true;
	uint64_t first = 1;
	uint64_t last = 0;
	uint64_t now = 0;
	struct trail_error *err = NULL;
	if (range.from < range.to &&
	    !(err = find_segments(request, INSTRUCTIONS_COUNTED_AT_ONCE, &is_done)) && is_done) {
		struct function_segments *segments = request->state->segments;
		/* The stream's first segment needs no reading. */
		if (range.from > trail_stream_find(request->state->trail, range.stream)->first)
			err = segments_through(segments, range.from, &first);
		err = err ? err : segments_through(segments, range.to - 1, &last);
		err = err ? err : segments_through(segments, request->history.now, &now);
	}
	json_put_bool(&request->json, "is_done", is_done);
	json_put_unsigned(&request->json, "first", first);
	json_put_unsigned(&request->json, "end", last + 1);
	json_put_unsigned(&request->json, "now", now);
	return err;
}

static bool is_inside(const struct request *request, uint64_t from, uint64_t to)
{
	return request->history.range.from <= from && from < to && to <= request->history.range.to;
}

static struct trail_error *list_instructions(struct request *request)
{
	uint64_t from = get_field(request);
	uint64_t to = get_field(request);
	if (!rsp_at_end(request->in) || !is_inside(request, from, to) || to - from > PAGE_ROWS_MAX)
		return server_malformed();
	struct page_sources sources = page_sources(request);
	return page_instructions(&sources, from, to, &request->json);
}

static struct trail_error *list_lines(struct request *request)
{
	uint64_t from = get_field(request);
	uint64_t to = get_field(request);
	uint64_t count = get_field(request);
	bool backwards = get_field(request);
	if (!rsp_at_end(request->in) || !is_inside(request, from, to) || count - 1 >= PAGE_ROWS_MAX)
		return server_malformed();
	struct page_sources sources = page_sources(request);
	return page_lines(&sources, from, to, count, backwards, &request->json);
}

static struct trail_error *list_calls(struct request *request)
{
	struct target *target = request->server->target;
	struct record_state *state = request->state;
	struct selection_range range = request->history.range;
	uint64_t from = get_field(request);
	uint64_t to = get_field(request);
	bool with_lines = get_field(request);
	if (!rsp_at_end(request->in) || range.from == range.to || to - from - 1 >= PAGE_ROWS_MAX)
		return server_malformed();

	bool is_done = false;
	uint64_t first = 0;
	uint64_t last = 0;
	struct trail_error *err = find_segments(request, UINT64_MAX, &is_done);
	if (!err && range.from > trail_stream_find(target->trail, range.stream)->first)
		err = segments_through(state->segments, range.from, &first);
	if (err || (err = segments_through(state->segments, range.to - 1, &last)))
		return err;
	if (!from || from < first || from > last || to > last + 1)
		return server_malformed();
	if (!state->stacks && !flow_target_stacks(target) &&
	    (err = stack_windows_create(target->trail, target->symbols, &state->stacks)))
		return err;
	struct page_sources sources = page_sources(request);
	return page_calls(&sources, from, to, with_lines, &request->json);
}

/* Stream 0 is the thread's own. */
static struct trail_error *go_to(struct request *request)
{
	const struct trail *trail = request->server->target->trail;
	uint64_t stream = get_field(request);
	uint64_t index = get_field(request);
	if (!rsp_at_end(request->in) || stream > UINT32_MAX)
		return server_malformed();
	struct trail_position at = {stream ? (uint32_t)stream : request->history.range.stream,
				    index};
	struct trail_error *err = trail_position_check(trail, at);
	if (!err &&
	    !(err = server_go_to(request->server, trail_position_in_thread(trail, at), false)))
		json_put_unsigned(&request->json, "tid", request->server->thread.tid);
	return err;
}

static struct trail_error *delete_rest(struct request *request)
{
	struct target *target = request->server->target;
	if (is_live(request))
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "the program itself stands at the end of this history, and can't "
				 "go back; `record save` it, and delete from that");
	return history_limit_set(target, request->thread, flow_target_stacks(target));
}

static struct trail_error *save(struct request *request)
{
	forget_saved(request->state);
	bool is_cut = false;
	struct trail_error *err =
		record_save(request->server->target, &request->state->saved, &is_cut);
	json_put_bool(&request->json, "is_cut", is_cut);
	return err;
}

/* `qBacktrailSaved:OFFSET` gives "D" and some of the bytes in hex; none at the end. */
static struct trail_error *read_saved(struct gdb_server *server, void *context,
				      struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)server;
	struct record_state *state = context;
	off_t offset = (off_t)rsp_get_bounded(in, INT64_MAX);
	if (!rsp_at_end(in) || !state->saved)
		return server_malformed();
	char bytes[RSP_PACKET_MAX / 2 - 1];
	ssize_t size = pread(fileno(state->saved), bytes, sizeof(bytes), offset);
	if (size < 0)
		return error_system(errno, "can't read the copy of the trail");
	rsp_put(reply, "D");
	rsp_put_hex(reply, bytes, (size_t)size);
	if (size == 0)
		forget_saved(state);
	return NULL;
}

static struct trail_error *set_recording(struct request *request)
{
	struct target *target = request->server->target;
	bool is_on = get_field(request);
	bool is_for_all = get_field(request);
	if (!rsp_at_end(request->in))
		return server_malformed();
	if (!target->ops->set_recording)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "this trail is finished, so there is no recording to %s",
				 is_on ? "start" : "stop");
	struct thread_id thread = {request->thread.pid, is_for_all ? 0 : request->thread.tid};
	return target->ops->set_recording(target, thread, is_on);
}

static struct trail_error *find_history(struct request *request)
{
	struct target *target = request->server->target;
	struct record_state *state = request->state;
	struct trail_error *err = thread_history_find(target, request->thread, &request->history);
	if (err)
		return err;
	if (state->trail != target->trail)
		forget_trail(state);
	state->trail = target->trail;
	target->forget_trail = forget_trail;
	target->trail_cache = state;
	return NULL;
}

static const struct request_kind {
	const char *name;
	struct trail_error *(*answer)(struct request *request);
	bool needs_history;
} request_kinds[] = {
	{"about", tell_about, false},
	{"functions", list_functions, false},
	{"libraries", list_libraries, false},
	{"history", tell_history, true},
	{"count", count_calls, true},
	{"instructions", list_instructions, true},
	{"lines", list_lines, true},
	{"calls", list_calls, true},
	{"goto", go_to, true},
	{"delete", delete_rest, true},
	{"save", save, true},
	{"recording", set_recording, false},
	{0},
};

static struct trail_error *answer(struct gdb_server *server, void *state, struct rsp_scanner *in,
				  struct rsp_buffer *reply)
{
	struct rsp_scanner name = rsp_get_field(in, ':');
	const struct request_kind *kind = request_kinds;
	while (kind->name && !rsp_is(name, kind->name))
		kind++;
	struct request request = {server, state, in, .thread = server_get_thread(in)};
	if (!kind->name || in->failed)
		return server_malformed();
	if (!request.thread.pid)
		request.thread.pid = server->thread.pid;
	struct trail_error *err = kind->needs_history ? find_history(&request) : NULL;
	if (err)
		return err;

	AUTO_FREE char *text = NULL;
	size_t size = 0;
	if (!(request.json.out = open_memstream(&text, &size)))
		return error_no_memory();
	json_open_object(&request.json, NULL);
	err = kind->answer(&request);
	json_close_object(&request.json);
	if (fclose(request.json.out) != 0 && !err)
		return error_no_memory();
	rsp_put_hex(reply, text, size);
	return err;
}

/* GDB shows memory as <unavailable> only while a trace frame is selected, and refuses to move only
 * while that frame's number is 0 or more. So the extension selects frame -2. */
static struct trail_error *select_flow_frame(struct gdb_server *server, void *state,
					     struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	(void)in;
	rsp_put(reply, flow_target_stacks(server->target) ? "F-2" : "F-1");
	return NULL;
}

static struct trail_error *name_extension(struct gdb_server *server, void *state,
					  const char *arguments)
{
	(void)state;
	(void)arguments;
	AUTO_FREE char *path = NULL;
	struct trail_error *err = extension_find(&path);
	if (!err)
		client_print(&server->client, "source %s", path);
	return err;
}

const struct gdb_service gdb_service_record = {
	.state_size = sizeof(struct record_state),
	.release = release,
	.packets = (const struct gdb_packet[]){{"qBacktrail.", answer, 0},
					       {"qBacktrailSaved", read_saved, 0},
					       {"QTFrame:pc:e1000000", select_flow_frame, 0},
					       {"QTFrame:fffffffe", select_flow_frame, 0},
					       {0}},
	.commands =
		(const struct gdb_monitor_command[]){
			{"extension", "", "Print the command that loads the record commands.",
			 name_extension},
			{0}},
};
