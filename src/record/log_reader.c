#include "record/log_reader.h"

#include <string.h>
#include <sys/mman.h>

#include "engine/bell.h"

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
};

static bool is_run(uint32_t word)
{
	return word & 0xff;
}

static void note_time(struct log_reader *reader, uint64_t clock)
{
	stream_advance_time(reader->stream, clock > reader->epoch ? clock - reader->epoch : 0);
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
		stream_add_runs(reader->stream, &reader->call.run, 1);
		memcpy(event->syscall.arguments, reader->call.arguments,
		       sizeof(reader->call.arguments));
	} else {
		event->syscall.result = record->result.result;
	}
	event->syscall.isa = reader->call.isa;
	event->syscall.number = (uint32_t)reader->call.number;
}

static void describe(struct log_reader *reader, const struct record *record,
		     struct trail_event *event)
{
	switch (event->kind) {
	case TRAIL_EVENT_CONTEXT:
		reader->task = record->task;
		space_set_process(reader->stream->space, record->task.pid);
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

/* Returns its length in words, or 0 if it is no record. */
static size_t read_record(struct log_reader *reader, const uint32_t *words, size_t available)
{
	uint32_t word = SHARED_LOAD(words[0]);
	size_t length = RECORD_WORDS(word);
	uint32_t kind = RECORD_KIND(word);
	if (kind == 0 || kind >= RECORD_KINDS || length > available || length > RECORD_WORDS_MAX ||
	    length <= RECORD_HEADER_WORDS + kinds[kind].size / sizeof(word))
		return 0;
	struct record record;
	memcpy((char *)&record + offsetof(struct record, word), words, length * sizeof(word));
	record.bytes[(length - RECORD_HEADER_WORDS) * sizeof(word) - 1] = '\0';

	note_time(reader, record.time);
	if (reader->start.kind) {
		reader->stream->start_time = reader->stream->time;
		stream_add_event(reader->stream, &reader->start);
		reader->start.kind = 0;
	}
	reader->ends_in_gap = kind == RECORD_GAP;
	if (kind == RECORD_BLOCK_BASE) {
		stream_set_block_base(reader->stream, record.block_base.base);
	} else if (kind == RECORD_LOST_CHILD) {
		reader->lost_child(reader, record.task);
	} else {
		struct trail_event event = {.kind = kinds[kind].event,
					    .text = record.bytes + kinds[kind].size};
		describe(reader, &record, &event);
		stream_add_event(reader->stream, &event);
	}
	return length;
}

static void fail_overwritten(struct log_reader *reader)
{
	store_fail(reader->stream->store,
		   error_new(TRAIL_ERROR_CORRUPT, "thread %u overwrote the recorder's log",
			     reader->task.tid));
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
		size_t taken = is_run(word) ? stream_add_runs(reader->stream, item, available)
					    : read_record(reader, item, available);
		if (!taken) {
			fail_overwritten(reader);
			return;
		}
		reader->offset += taken;
	}
}

/* Where the next item starts, if this one is final because another follows it; otherwise 0. A
 * record that replaces it writes its body first, so the item is read again afterwards. */
static size_t skip_final_item(const uint32_t *words, size_t at)
{
	uint32_t word = at < LOG_BUFFER_WORDS ? SHARED_LOAD(words[at]) : 0;
	size_t next = at + (is_run(word) ? 1 : RECORD_WORDS(word));
	bool final = next > at && next < LOG_BUFFER_WORDS && SHARED_LOAD(words[next]) &&
		     SHARED_LOAD(words[at]) == word && SHARED_LOAD(words[next]);
	return final ? next : 0;
}

static size_t trusted_limit(const uint32_t *words, size_t at, enum log_end end)
{
	if (end == LOG_END_FINAL)
		return LOG_BUFFER_WORDS;
	for (size_t next; (next = skip_final_item(words, at));)
		at = next;
	bool ends_in_record = at < LOG_BUFFER_WORDS && !is_run(SHARED_LOAD(words[at]));
	return end == LOG_END_KILLED && ends_in_record ? LOG_BUFFER_WORDS : at;
}

static void drain_full_buffer(struct log_reader *reader)
{
	struct channel *channel = reader->channel;
	uint32_t *words = channel_buffer(channel, reader->buffers_drained);
	if (reader->discards)
		reader->offset = LOG_BUFFER_WORDS;
	read_items(reader, words, LOG_BUFFER_WORDS);
	/* A buffer is handed over early only for a record that does not fit. */
	if (reader->offset + RECORD_WORDS_MAX < LOG_BUFFER_WORDS)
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
	return skip_final_item(channel_buffer(reader->channel, reader->buffers_drained),
			       reader->offset);
}
