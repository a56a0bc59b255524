#include "record/log_reader.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/bell.h"
#include "record/log_items.h"

#define RECORD_WORDS_MAX (2 * PATH_BYTES / sizeof(uint32_t))

/* A copy, which the program can't change after it is checked. */
struct record {
	uint32_t unused;
	uint32_t word;
	uint64_t time;
	union {
		struct record_task task;
		struct record_exit exit;
		struct record_syscall syscall;
		struct record_result result;
		struct record_signal signal;
		struct record_map map;
		struct record_gap gap;
		struct record_block_base block_base;
		struct record_clocks clocks;
		struct record_probe probe;
		struct record_control control;
		char bytes[RECORD_WORDS_MAX * sizeof(uint32_t)];
	};
};

static const struct {
	uint16_t size;
	uint8_t event;
} kinds[RECORD_KINDS] = {
	[RECORD_TASK] = {sizeof(struct record_task), TRAIL_EVENT_CONTEXT},
	[RECORD_EXEC] = {0, TRAIL_EVENT_EXEC},
	[RECORD_EXIT] = {sizeof(struct record_exit), TRAIL_EVENT_EXIT},
	[RECORD_SYSCALL] = {sizeof(struct record_syscall), TRAIL_EVENT_SYSCALL},
	[RECORD_RESULT] = {sizeof(struct record_result), TRAIL_EVENT_SYSCALL_RESULT},
	[RECORD_SIGNAL] = {sizeof(struct record_signal), TRAIL_EVENT_SIGNAL},
	[RECORD_SIGNAL_RETURN] = {sizeof(uint64_t), TRAIL_EVENT_SIGNAL_RETURN},
	[RECORD_MAP] = {sizeof(struct record_map), TRAIL_EVENT_MAP},
	[RECORD_UNMAP] = {sizeof(struct record_map), TRAIL_EVENT_UNMAP},
	[RECORD_GAP] = {sizeof(struct record_gap), TRAIL_EVENT_GAP},
	[RECORD_BLOCK_BASE] = {sizeof(struct record_block_base)},
	[RECORD_LOST_CHILD] = {sizeof(struct record_task)},
	[RECORD_CLOCKS] = {sizeof(struct record_clocks)},
	[RECORD_PROBE] = {sizeof(struct record_probe)},
	[RECORD_CONTROL] = {sizeof(struct record_control)},
};

bool log_reader_keeps(const struct log_reader *reader)
{
	return reader->gate.is_open && reader->is_chosen;
}

/* Its time is when the gap ended, so that no estimate spreads the gap over what follows. */
static void restate_context(struct log_reader *reader)
{
	const struct task *task = &reader->task;
	struct trail_event event = {.kind = TRAIL_EVENT_CONTEXT, .text = task->name};
	event.context.pid = task->ids.pid;
	event.context.tid = task->ids.tid;
	event.context.privilege = TRAIL_PRIVILEGE_USER;
	stream_add_event(reader->stream, &event);
}

/* Takes words until one is a record, and returns how many. */
static size_t read_flow(struct log_reader *reader, const uint32_t *words, size_t count)
{
	if (log_reader_keeps(reader)) {
		if (reader->in_filtered_gap)
			restate_context(reader);
		reader->in_filtered_gap = false;
		return stream_add_runs(reader->stream, words, count);
	}
	if (!reader->in_filtered_gap)
		stream_add_gap(reader->stream, TRAIL_GAP_FILTERED,
			       reader->is_chosen ? "recording was off"
						 : "this thread was not chosen");
	reader->in_filtered_gap = true;
	return log_flow_length(words, count);
}

static void note_time(struct log_reader *reader, uint64_t clock)
{
	stream_advance_time(reader->stream, clock > reader->epoch ? clock - reader->epoch : 0);
}

static void note_clocks(struct log_reader *reader, const struct record_clocks *clocks)
{
	if (clocks->time)
		stream_note_clocks(reader->stream, clocks->cycles, clocks->worked);
}

static void describe_signal(const struct record_signal *signal, struct trail_event *event)
{
	event->signal.number = signal->number;
	event->signal.code = signal->code;
	event->signal.address = signal->address;
	event->signal.pc = signal->pc;
	event->signal.handler = signal->handler;
	event->signal.registers = signal->registers;
	/* The flags always have a bit set. */
	event->signal.register_count =
		signal->registers[RECORD_REGISTERS - 1] ? RECORD_REGISTERS : 0;
}

static void describe_call(struct log_reader *reader, const struct record *record,
			  struct trail_event *event)
{
	if (event->kind == TRAIL_EVENT_SYSCALL) {
		reader->call = record->syscall;
		reader->keeps_call = log_reader_keeps(reader);
		read_flow(reader, &reader->call.run, 1);
		note_clocks(reader, &reader->call.clocks);
		memcpy(event->syscall.arguments, reader->call.arguments,
		       sizeof(reader->call.arguments));
	} else {
		event->syscall.result = record->result.result;
	}
	event->syscall.isa = reader->call.isa;
	event->syscall.number = (uint32_t)reader->call.number;
}

static void note_task(struct log_reader *reader, struct record_task ids, const char *name)
{
	struct task *task = &reader->task;
	task->ids = ids;
	snprintf(task->name, sizeof(task->name), "%.*s", TASK_NAME_BYTES - 1, name);
	if (ids.tid == ids.pid)
		memcpy(task->process_name, task->name, sizeof(task->name));
	reader->is_chosen = task_filter_chooses(reader->filter, task);
}

static void describe(struct log_reader *reader, const struct record *record,
		     struct trail_event *event)
{
	switch (event->kind) {
	case TRAIL_EVENT_CONTEXT:
		space_set_process(reader->stream->space, record->task.pid);
		note_task(reader, record->task, event->text);
		event->context.pid = record->task.pid;
		event->context.tid = record->task.tid;
		event->context.privilege = TRAIL_PRIVILEGE_USER;
		break;
	case TRAIL_EVENT_EXIT:
		reader->has_exited = true;
		reader->exit = record->exit;
		event->exit.process = record->exit.process;
		event->exit.code = record->exit.code;
		event->exit.signal = record->exit.signal;
		break;
	case TRAIL_EVENT_SYSCALL:
	case TRAIL_EVENT_SYSCALL_RESULT:
		describe_call(reader, record, event);
		break;
	case TRAIL_EVENT_SIGNAL:
		describe_signal(&record->signal, event);
		break;
	case TRAIL_EVENT_SIGNAL_RETURN:
		event->signal.pc = record->signal.pc;
		break;
	case TRAIL_EVENT_MAP:
	case TRAIL_EVENT_UNMAP:
		event->map.address = record->map.address;
		event->map.size = record->map.size;
		event->map.offset = record->map.offset;
		event->map.module = (uint32_t)record->map.module;
		break;
	case TRAIL_EVENT_GAP:
		event->gap.reason = record->gap.reason;
		break;
	default:
		break;
	}
}

/* What describes the process is kept even where its instructions are not. */
static bool keeps_event(const struct log_reader *reader, const struct trail_event *event)
{
	switch (event->kind) {
	case TRAIL_EVENT_SYSCALL:
	case TRAIL_EVENT_SYSCALL_RESULT:
		return reader->keeps_call;
	case TRAIL_EVENT_SIGNAL:
		return log_reader_keeps(reader) || !event->signal.handler;
	case TRAIL_EVENT_SIGNAL_RETURN:
		return log_reader_keeps(reader);
	default:
		return true;
	}
}

static void act_on(struct log_reader *reader, uint32_t kind, const struct record *record)
{
	struct trail_event event = {.kind = kinds[kind].event,
				    .text = record->bytes + kinds[kind].size};
	switch (kind) {
	case RECORD_BLOCK_BASE:
		stream_set_block_base(reader->stream, record->block_base.base);
		break;
	case RECORD_LOST_CHILD:
		reader->listener->lost_child(reader, record->task);
		break;
	case RECORD_CLOCKS:
		note_clocks(reader, &record->clocks);
		break;
	case RECORD_PROBE:
		reader->listener->probe(reader, record->probe);
		break;
	case RECORD_CONTROL:
		reader->listener->control(reader, record->control.action, event.text);
		break;
	default:
		describe(reader, record, &event);
		if (keeps_event(reader, &event))
			stream_add_event(reader->stream, &event);
		reader->listener->event(reader, &event);
	}
}

static void note_end_of_state(struct log_reader *reader, const uint8_t *body, size_t size)
{
	char text[256];
	int prefix = snprintf(text, sizeof(text), "the state ends here: ");
	snprintf(text + prefix, sizeof(text) - (size_t)prefix, "%.*s", (int)size - 2, body + 2);
	stream_add_event(reader->stream,
			 &(struct trail_event){.kind = TRAIL_EVENT_MARK, .text = text});
	reader->listener->end_of_state(reader, text + prefix);
}

static size_t read_bulk(struct log_reader *reader, const uint32_t *words, size_t available)
{
	struct record_bulk bulk = {0};
	if (available >= sizeof(bulk) / sizeof(*words))
		memcpy(&bulk, words, sizeof(bulk));
	const uint8_t *bytes = (const uint8_t *)words + sizeof(bulk);
	size_t length = RECORD_WORDS(bulk.word);
	if (!reader->files || bulk.size > RECORD_BULK_BYTES_MAX || length > available ||
	    sizeof(bulk) + bulk.size > length * sizeof(*words))
		return 0;
	if (RECORD_KIND(bulk.word) == RECORD_FILE) {
		kept_files_add(reader->files, reader->stream->store, &reader->file_part, bulk,
			       bytes);
		return length;
	}
	if (bulk.size < 2)
		return 0;
	file_part_flush(&reader->file_part, reader->stream->store);
	if (bytes[0] == STATE_END)
		note_end_of_state(reader, bytes, bulk.size);
	stream_add_state(reader->stream, bytes, bulk.size);
	return length;
}

/* Returns its length in words, or 0 if it is no record. */
static size_t read_record(struct log_reader *reader, const uint32_t *words, size_t available)
{
	uint32_t word = SHARED_LOAD(words[0]);
	size_t length = RECORD_WORDS(word);
	uint32_t kind = RECORD_KIND(word);
	if (kind == RECORD_STATE || kind == RECORD_FILE)
		return read_bulk(reader, words, available);
	if (kind == 0 || kind >= RECORD_KINDS || length > available || length > RECORD_WORDS_MAX ||
	    length <= RECORD_HEADER_WORDS + kinds[kind].size / sizeof(word))
		return 0;
	struct record record;
	memcpy((char *)&record + offsetof(struct record, word), words, length * sizeof(word));
	record.bytes[(length - RECORD_HEADER_WORDS) * sizeof(word) - 1] = '\0';

	if ((kind == RECORD_CLOCKS || kind == RECORD_SYSCALL) && record.clocks.time)
		record.time = record.clocks.time;
	note_time(reader, record.time);
	reader->first_time = reader->first_time ? reader->first_time : record.time;
	reader->latest_time = record.time;
	if (reader->start.kind) {
		reader->stream->start_time = reader->stream->time;
		stream_add_event(reader->stream, &reader->start);
		reader->start.kind = 0;
	}
	reader->ends_in_gap = kind == RECORD_GAP;
	act_on(reader, kind, &record);
	return length;
}

static void fail_overwritten(struct log_reader *reader)
{
	store_fail(reader->stream->store,
		   error_new(TRAIL_ERROR_CORRUPT, "thread %u overwrote the recorder's log",
			     reader->task.ids.tid));
}

/* Flow stops short at a switch, but never inside a stamp. */
static size_t flow_allowance(struct log_reader *reader, uint32_t word, size_t available)
{
	uint64_t place = reader->buffers_drained * LOG_BUFFER_WORDS + reader->offset;
	if ((word & 0xff) == STAMP_SECOND)
		return 1;
	uint64_t to_switch = gate_advance(&reader->gate, place) - place;
	if (reader->snapshot_follows_run)
		return 1;
	return to_switch < available ? to_switch : available;
}

/* Reads on to `limit` or the first zero word. */
static void read_items(struct log_reader *reader, const uint32_t *words, size_t limit)
{
	while (reader->offset < limit) {
		const uint32_t *item = words + reader->offset;
		size_t available = limit - reader->offset;
		uint32_t word = SHARED_LOAD(*item);
		if (!word)
			return;
		size_t allowance = flow_allowance(reader, word, available);
		size_t taken = log_is_flow(word) ? read_flow(reader, item, allowance)
						 : read_record(reader, item, available);
		if (!taken) {
			fail_overwritten(reader);
			return;
		}
		reader->offset += taken;
		if (reader->snapshot_follows_run &&
		    (log_is_flow(word) || RECORD_KIND(word) == RECORD_SYSCALL))
			reader->listener->snapshot(reader);
	}
}

static size_t trusted_limit(const uint32_t *words, size_t at, enum log_end end)
{
	if (end == LOG_END_FINAL)
		return LOG_BUFFER_WORDS;
	at = log_last_item(words, at);
	uint32_t last = at < LOG_BUFFER_WORDS ? SHARED_LOAD(words[at]) : 0;
	if (log_is_flow(last))
		return at;
	/* A request for a snapshot is never taken back, and nothing may follow it for long. */
	if (RECORD_KIND(last) == RECORD_CONTROL && at + RECORD_WORDS(last) <= LOG_BUFFER_WORDS)
		return at + RECORD_WORDS(last);
	return end == LOG_END_KILLED ? LOG_BUFFER_WORDS : at;
}

static void drain_full_buffer(struct log_reader *reader)
{
	struct channel *channel = reader->channel;
	uint32_t *words = channel_buffer(channel, reader->buffers_drained);
	if (reader->discards)
		reader->offset = LOG_BUFFER_WORDS;
	read_items(reader, words, LOG_BUFFER_WORDS);
	/* A buffer is handed over early only for a record that does not fit. */
	if (reader->offset + RECORD_BULK_BYTES_MAX / 2 < LOG_BUFFER_WORDS)
		fail_overwritten(reader);
	note_time(reader, channel->filled_at[reader->buffers_drained % LOG_BUFFERS]);
	if (!reader->returns_memory || madvise(words, LOG_BUFFER_BYTES, MADV_REMOVE) < 0)
		memset(words, 0, LOG_BUFFER_BYTES);
	reader->offset = 0;
	SHARED_STORE(channel->buffers_drained, ++reader->buffers_drained);
	bell_ring(&channel->runtime_bell);
}

void log_reader_drain(struct log_reader *reader, enum log_end end)
{
	uint64_t full = SHARED_LOAD(reader->channel->buffers_filled) - reader->buffers_drained;
	if (full > LOG_BUFFERS) {
		fail_overwritten(reader);
		return;
	}
	while (full--)
		drain_full_buffer(reader);
	if (end == LOG_END_UNREAD)
		return;
	const uint32_t *words = channel_buffer(reader->channel, reader->buffers_drained);
	read_items(reader, words, trusted_limit(words, reader->offset, end));
}

bool log_reader_has_news(const struct log_reader *reader)
{
	const uint32_t *words = channel_buffer(reader->channel, reader->buffers_drained);
	return log_last_item(words, reader->offset) > reader->offset;
}
