/* Finding a frame, and showing it to GDB in place of the target. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "agent/changes.h"
#include "base/array.h"
#include "gdb/flow_target.h"
#include "gdb/tracing.h"

/* GDB's frame numbers are ints, sent as 32 bits. */
#define NO_FRAME UINT32_MAX

static struct trail_error *overwritten(void)
{
	return error_new(TRAIL_ERROR_CORRUPT, "%s", agent_error_text(AGENT_ERROR_DAMAGED));
}

void tracing_forget_frames(struct gdb_server *server, struct tracing *tracing)
{
	if (server->view == &tracing->view.target)
		server->view = NULL;
	free(tracing->frames.items);
	bytes_release(&tracing->frames.saved);
	bytes_release(&tracing->upload.frame);
	tracing->frames = (struct frame_list){0};
	tracing->upload = (struct frame_upload){0};
}

static struct trail_error *list_run(struct frame_list *frames, struct agent_bytes run)
{
	while (run.size) {
		struct agent_frame header;
		if (!ARRAY_RESERVE(frames->items, frames->capacity, frames->count + 1))
			return error_no_memory();
		if (!agent_take_sound_frame(&run, &header, &frames->items[frames->count]))
			return overwritten();
		frames->count++;
	}
	return NULL;
}

static struct trail_error *keep_frame(void *context, struct agent_bytes frame)
{
	struct bytes_out *saved = context;
	put_bytes(saved, frame.start, frame.size);
	return saved->failed ? error_no_memory() : NULL;
}

struct trail_error *tracing_list_frames(struct gdb_server *server, struct tracing *tracing)
{
	struct frame_list *frames = &tracing->frames;
	const struct agent_experiment *experiment = tracing->experiment;
	uint64_t created = experiment ? experiment->ring.created : 0;
	if (frames->is_built && frames->created == created)
		return NULL;
	tracing_forget_frames(server, tracing);
	struct agent_bytes runs[2] = {0};
	struct trail_error *err = NULL;
	if (tracing_shows_saved(server, tracing)) {
		err = saved_frames_visit(server->target->trail, NULL, keep_frame, &frames->saved);
		runs[0] = (struct agent_bytes){frames->saved.data, frames->saved.size};
	} else if (experiment && !agent_frame_runs(experiment, tracing->experiment_size, runs)) {
		err = overwritten();
	}
	for (size_t i = 0; i < ARRAY_LENGTH(runs) && !err; i++)
		err = list_run(frames, runs[i]);
	frames->is_built = !err;
	frames->created = created;
	return err;
}

/* Both stay empty if the program has overwritten it since it was listed. */
static struct agent_frame open_frame(const struct tracing *tracing, size_t number,
				     struct agent_bytes *blocks)
{
	struct agent_bytes whole = tracing->frames.items[number];
	struct agent_frame header;
	*blocks = (struct agent_bytes){0};
	return agent_take_frame(&whole, &header, blocks) ? header : (struct agent_frame){0};
}

static bool has_selection(const struct gdb_server *server, const struct tracing *tracing)
{
	return server->view == &tracing->view.target;
}

/* Finds the next block of that kind. */
static bool take_block(struct agent_bytes *blocks, enum agent_block_kind kind, uint64_t *key,
		       struct agent_bytes *data)
{
	struct agent_block block;
	while (agent_take_block(blocks, &block, &data->start))
		if (block.kind == kind) {
			*key = block.key;
			data->size = block.size;
			return true;
		}
	return false;
}

struct trail_error *tracing_unpack_registers(const struct gdb_server *server,
					     const struct tracing *tracing, uint64_t key,
					     struct agent_bytes block, struct register_values *out)
{
	struct target *target = server->target;
	const struct register_layout *layout = target->layout;
	uint64_t room[AGENT_CHANGES_BYTES_MAX / 8];
	if (tracing->experiment && !agent_registers_restore(tracing->experiment, key, &block, room))
		return overwritten();
	if (!tracing->saved.lines && target->ops->unpack_registers)
		return target->ops->unpack_registers(target, block.start, block.size, out)
			       ? NULL
			       : overwritten();
	/* An ISA's layouts agree at least as far as the pc. */
	bool is_foreign = tracing->saved.lines && tracing->saved.register_size != layout->size;
	for (size_t i = 0; i < (is_foreign ? layout->pc + 1 : layout->count); i++) {
		const struct register_slot *slot = &layout->slots[i];
		out->is_known[i] = (uint64_t)slot->offset + slot->size <= block.size;
		if (out->is_known[i])
			memcpy(out->bytes + slot->offset, block.start + slot->offset, slot->size);
	}
	return NULL;
}

static struct trail_error *read_registers(struct target *target, struct thread_id thread,
					  struct register_values *out)
{
	(void)thread;
	struct frame_view *view = (struct frame_view *)target;
	struct agent_bytes blocks, data;
	struct agent_frame header = open_frame(view->tracing, view->selected, &blocks);
	uint64_t key;
	if (take_block(&blocks, AGENT_BLOCK_REGISTERS, &key, &data))
		return tracing_unpack_registers(view->server, view->tracing, key, data, out);
	register_set(target->layout, out, target->layout->pc, header.place.pc);
	return NULL;
}

static size_t read_collected(const struct frame_view *view, uint64_t address, uint8_t *to,
			     size_t size)
{
	struct agent_bytes blocks, data;
	uint64_t start;
	open_frame(view->tracing, view->selected, &blocks);
	while (take_block(&blocks, AGENT_BLOCK_MEMORY, &start, &data))
		if (address - start < data.size) {
			size = MIN(size, data.size - (address - start));
			memcpy(to, data.start + (address - start), size);
			return size;
		}
	return 0;
}

/* How many of these bytes never change, so that the target can give them for any frame. */
static size_t constant_size(const struct frame_view *view, uint64_t address, size_t size)
{
	/* Then GDB asks for other memory only in read-only sections. That serves better than its
	 * QTro, which leaves out libraries and is not relocated. */
	if (view->is_listed)
		return size;
	const struct definitions *definitions = &view->tracing->definitions;
	for (size_t i = 0; i < definitions->constant_count; i++) {
		struct address_range range = definitions->constant[i];
		if (address >= range.start && address < range.end)
			return MIN(size, range.end - address);
	}
	return 0;
}

static struct trail_error *read_memory(struct target *target, struct thread_id thread,
				       uint64_t address, void *bytes, size_t size, size_t *done)
{
	const struct frame_view *view = (struct frame_view *)target;
	size_t read = 0;
	for (size_t more = 1; more && read < size; read += more)
		more = read_collected(view, address + read, (uint8_t *)bytes + read, size - read);
	struct target *real = view->server->target;
	size_t constant = read ? 0 : constant_size(view, address, size);
	if (constant)
		return real->ops->read_memory(real, thread, address, bytes, constant, done);
	*done = read;
	return NULL;
}

static const struct target_ops view_ops = {
	.read_registers = read_registers,
	.read_memory = read_memory,
};

struct frame_query {
	enum {
		BY_NUMBER,
		BY_TRACEPOINT,
		INSIDE,
		OUTSIDE
	} kind;
	uint64_t low, high; /* both are in the range */
};

static struct frame_query get_query(struct rsp_scanner *in)
{
	struct frame_query query = {0};
	bool is_range = false;
	if (rsp_accept(in, "tdp:"))
		query.kind = BY_TRACEPOINT;
	else if (rsp_accept(in, "pc:") || (is_range = rsp_accept(in, "range:")))
		query.kind = INSIDE;
	else if ((is_range = rsp_accept(in, "outside:")))
		query.kind = OUTSIDE;
	query.low = query.high = rsp_get_number(in);
	if (is_range) {
		rsp_expect(in, ":");
		query.high = rsp_get_number(in);
	}
	return query;
}

static bool matches(struct frame_query query, struct agent_frame frame)
{
	if (query.kind == BY_TRACEPOINT)
		return frame.tracepoint == query.low;
	bool is_inside = frame.place.pc >= query.low && frame.place.pc <= query.high;
	return query.kind == BY_NUMBER || is_inside == (query.kind == INSIDE);
}

struct trail_error *tracing_find_frame(struct gdb_server *server, void *state,
				       struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct tracing *tracing = state;
	struct frame_query query = get_query(in);
	if (!rsp_at_end(in))
		return server_malformed();
	if (query.kind == BY_NUMBER && query.low == NO_FRAME) {
		if (has_selection(server, tracing))
			server->view = NULL;
		rsp_put(reply, "OK");
		return NULL;
	}
	struct trail_error *err = tracing_list_frames(server, tracing);
	if (err)
		return err;
	tracing->frames_seen = tracing->frames.created;
	size_t at = query.kind == BY_NUMBER	     ? query.low
		    : has_selection(server, tracing) ? tracing->view.selected + 1
						     : 0;
	for (; at < tracing->frames.count; at++) {
		struct agent_frame frame = open_frame(tracing, at, &(struct agent_bytes){0});
		if (!matches(query, frame))
			continue;
		struct target view = {.ops = &view_ops, .layout = server->target->layout};
		tracing->view = (struct frame_view){view, server, tracing, at, false};
		server->view = &tracing->view.target;
		rsp_printf(reply, "F%zxT%x", at, frame.tracepoint);
		return NULL;
	}
	rsp_put(reply, "F-1");
	return NULL;
}

/* The last that the frame collected, which a `teval` before it may have changed. */
static bool find_collected_value(const struct tracing *tracing, uint64_t number, uint64_t *value)
{
	struct agent_bytes blocks, data;
	bool is_found = false;
	uint64_t key;
	open_frame(tracing, tracing->view.selected, &blocks);
	while (take_block(&blocks, AGENT_BLOCK_VARIABLE, &key, &data))
		if (key == number) {
			memcpy(value, data.start, sizeof(*value));
			is_found = true;
		}
	return is_found;
}

struct trail_error *tracing_variable_value(struct gdb_server *server, void *state,
					   struct rsp_scanner *in, struct rsp_buffer *reply)
{
	struct tracing *tracing = state;
	unsigned number = (unsigned)rsp_get_bounded(in, UINT32_MAX);
	if (!rsp_at_end(in))
		return server_malformed();
	const struct agent_variable *variable =
		tracing->experiment ? agent_experiment_variable(tracing->experiment, number) : NULL;
	uint64_t value = variable ? variable->value : 0;
	if (has_selection(server, tracing) ? find_collected_value(tracing, number, &value)
					   : variable != NULL)
		rsp_printf(reply, "V%" PRIx64, value);
	else
		rsp_put(reply, "U");
	return NULL;
}

/* With no frame selected, it serves the pseudo frame of a flow trail. */
struct trail_error *tracing_frame_contents(struct gdb_server *server, void *state,
					   const char *annex, struct rsp_buffer *out)
{
	(void)annex;
	struct tracing *tracing = state;
	struct agent_bytes blocks = {0};
	tracing->view.is_listed = server->has_description; /* or else it has no XML parser */
	rsp_put(out, "<traceframe-info>\n");
	if (has_selection(server, tracing))
		open_frame(tracing, tracing->view.selected, &blocks);
	else
		flow_target_list_memory(server->target, out);
	struct agent_block block;
	for (const uint8_t *data; agent_take_block(&blocks, &block, &data);) {
		if (block.kind == AGENT_BLOCK_MEMORY)
			rsp_printf(out,
				   "<memory start=\"0x%" PRIx64 "\" length=\"0x%" PRIx32 "\"/>\n",
				   block.key, block.size);
		else if (block.kind == AGENT_BLOCK_VARIABLE)
			rsp_printf(out, "<tvar id=\"%" PRIu64 "\"/>\n", block.key);
	}
	rsp_put(out, "</traceframe-info>\n");
	return NULL;
}

struct trail_error *tracing_print_frame(struct gdb_server *server, void *state,
					const char *arguments)
{
	(void)arguments;
	struct tracing *tracing = state;
	if (!has_selection(server, tracing))
		return error_new(TRAIL_ERROR_ARGUMENT, "no trace frame is selected; use `tfind`");
	size_t number = tracing->view.selected;
	struct agent_place place = open_frame(tracing, number, &(struct agent_bytes){0}).place;
	if (!place.stream)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "a frame that was collected live has no position");
	client_print(&server->client, "Trace frame %zu is at %" PRIu64 ":%" PRIu64 ".", number,
		     place.stream, place.instruction);
	return NULL;
}
