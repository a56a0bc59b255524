/* Perfetto's protobuf: a Trace of packets on one sequence, with a track for each thread. */
#include <string.h>

#include "export/ledger.h"
#include "export/timeline.h"

/* The mean of a begin, which has a position, and an end. */
#define ITEM_BYTES 31
#define SEQUENCE 1
#define POSITION_NAME_IID 1

/* The numbers of fields, as MESSAGE_FIELD. */
enum {
	TRACE_PACKET = 1,
	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE_ID = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_INTERNED_DATA = 12,
	PACKET_SEQUENCE_FLAGS = 13,
	PACKET_TRACK_DESCRIPTOR = 60,
	TRACK_UUID = 1,
	TRACK_PROCESS = 3,
	TRACK_THREAD = 4,
	PROCESS_PID = 1,
	PROCESS_NAME = 6,
	THREAD_PID = 1,
	THREAD_TID = 2,
	THREAD_NAME = 5,
	EVENT_ANNOTATION = 4,
	EVENT_TYPE = 9,
	EVENT_NAME_IID = 10,
	EVENT_TRACK_UUID = 11,
	EVENT_NAME = 23,
	ANNOTATION_NAME_IID = 1,
	ANNOTATION_STRING = 6,
	ANNOTATION_NAME = 10,
	INTERNED_EVENT_NAME = 2,
	INTERNED_ANNOTATION_NAME = 3,
	ENTRY_IID = 1,
	ENTRY_NAME = 2,
};

enum sequence_flag {
	STATE_CLEARED = 1,
	NEEDS_STATE = 2,
};

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_BYTES = 2,
};

/* Longer ones are cut. With this, a packet always fits its buffer. */
#define TEXT_BYTES_MAX 16384u
#define VARINT_BYTES_MAX 10

struct perfetto_writer {
	FILE *out;
	struct ledger texts;	  /* a protobuf's strings must be UTF-8 */
	struct pair_map interned; /* functions */
	size_t size;
	uint8_t packet[3 * TEXT_BYTES_MAX];
};

static size_t encode(uint8_t *out, uint64_t value)
{
	size_t size = 0;
	for (; value >= 0x80; value >>= 7)
		out[size++] = (uint8_t)(value | 0x80);
	out[size] = (uint8_t)value;
	return size + 1;
}

static void put_field(struct perfetto_writer *writer, uint64_t field, enum wire_type type,
		      uint64_t value)
{
	writer->size += encode(writer->packet + writer->size, field << 3 | type);
	writer->size += encode(writer->packet + writer->size, value);
}

static void put_number(struct perfetto_writer *writer, uint64_t field, uint64_t value)
{
	put_field(writer, field, WIRE_VARINT, value);
}

static void put_plain(struct perfetto_writer *writer, uint64_t field, const char *text)
{
	size_t size = strnlen(text, TEXT_BYTES_MAX);
	while ((text[size] & 0xc0) == 0x80)
		size--;
	put_field(writer, field, WIRE_BYTES, size);
	memcpy(writer->packet + writer->size, text, size);
	writer->size += size;
}

static void put_text(struct perfetto_writer *writer, uint64_t field, const char *text)
{
	put_plain(writer, field, ledger_text(&writer->texts, text, ""));
}

/* Gives where its contents start, after one byte for their length. */
static size_t open_message(struct perfetto_writer *writer, uint64_t field)
{
	put_field(writer, field, WIRE_BYTES, 0);
	return writer->size;
}

static void close_message(struct perfetto_writer *writer, size_t start)
{
	uint8_t length[VARINT_BYTES_MAX];
	size_t size = writer->size - start;
	size_t more = encode(length, size) - 1;
	if (more)
		memmove(writer->packet + start + more, writer->packet + start, size);
	memcpy(writer->packet + start - 1, length, more + 1);
	writer->size += more;
}

static size_t open_packet(struct perfetto_writer *writer, enum sequence_flag flag)
{
	size_t packet = open_message(writer, TRACE_PACKET);
	put_number(writer, PACKET_SEQUENCE_ID, SEQUENCE);
	put_number(writer, PACKET_SEQUENCE_FLAGS, flag);
	return packet;
}

static void close_packet(struct perfetto_writer *writer, size_t packet)
{
	close_message(writer, packet);
	fwrite(writer->packet, 1, writer->size, writer->out);
	writer->size = 0;
	/* Paths in system calls may never repeat. */
	if (writer->texts.text_count > UINT8_MAX && !writer->texts.out_of_memory) {
		ledger_release(&writer->texts);
		writer->texts = (struct ledger){0};
	}
}

static void intern(struct perfetto_writer *writer, uint64_t table, uint64_t iid, const char *name)
{
	size_t data = open_message(writer, PACKET_INTERNED_DATA);
	size_t entry = open_message(writer, table);
	put_number(writer, ENTRY_IID, iid);
	put_text(writer, ENTRY_NAME, name);
	close_message(writer, entry);
	close_message(writer, data);
}

static void put_track(struct perfetto_writer *writer, const struct timeline_thread *thread,
		      bool is_process)
{
	size_t packet = open_packet(writer, NEEDS_STATE);
	size_t track = open_message(writer, PACKET_TRACK_DESCRIPTOR);
	put_number(writer, TRACK_UUID, is_process ? UINT64_C(1) << 32 | thread->pid : thread->id);
	size_t task = open_message(writer, is_process ? TRACK_PROCESS : TRACK_THREAD);
	if (is_process) {
		put_number(writer, PROCESS_PID, thread->pid);
		put_text(writer, PROCESS_NAME, thread->process_name);
	} else {
		put_number(writer, THREAD_PID, thread->pid);
		put_number(writer, THREAD_TID, thread->tid);
		put_text(writer, THREAD_NAME, thread->name);
	}
	close_message(writer, task);
	close_message(writer, track);
	close_packet(writer, packet);
}

static void put_thread(void *context, const struct timeline_thread *thread)
{
	if (thread->process_name)
		put_track(context, thread, true);
	put_track(context, thread, false);
}

static void put_annotations(struct perfetto_writer *writer, const struct timeline_item *item)
{
	if (item->position.stream) {
		char text[TRAIL_POSITION_TEXT_SIZE];
		size_t annotation = open_message(writer, EVENT_ANNOTATION);
		put_number(writer, ANNOTATION_NAME_IID, POSITION_NAME_IID);
		put_plain(writer, ANNOTATION_STRING, trail_position_format(item->position, text));
		close_message(writer, annotation);
	}
	if (item->detail) {
		size_t annotation = open_message(writer, EVENT_ANNOTATION);
		put_plain(writer, ANNOTATION_NAME,
			  item->phase == TIMELINE_END ? "result" : "detail");
		put_text(writer, ANNOTATION_STRING, item->detail);
		close_message(writer, annotation);
	}
}

static void put_item(void *context, const struct timeline_item *item)
{
	static const uint8_t types[] = {
		[TIMELINE_BEGIN] = 1, [TIMELINE_END] = 2, [TIMELINE_INSTANT] = 3};
	struct perfetto_writer *writer = context;
	size_t packet = open_packet(writer, NEEDS_STATE);
	put_number(writer, PACKET_TIMESTAMP, item->time);
	struct pair key = {item->function, 0};
	if (item->function && !pair_map_get(&writer->interned, key)) {
		writer->texts.out_of_memory |= !pair_map_add(&writer->interned, key, 1);
		intern(writer, INTERNED_EVENT_NAME, item->function, item->name);
	}
	size_t event = open_message(writer, PACKET_TRACK_EVENT);
	put_number(writer, EVENT_TYPE, types[item->phase]);
	put_number(writer, EVENT_TRACK_UUID, item->thread->id);
	if (item->phase != TIMELINE_END && item->function)
		put_number(writer, EVENT_NAME_IID, item->function);
	else if (item->phase != TIMELINE_END)
		put_plain(writer, EVENT_NAME, item->name);
	put_annotations(writer, item);
	close_message(writer, event);
	close_packet(writer, packet);
}

struct trail_error *export_perfetto(struct export_job *job)
{
	struct perfetto_writer writer = {.out = job->out};
	size_t packet = open_packet(&writer, STATE_CLEARED);
	intern(&writer, INTERNED_ANNOTATION_NAME, POSITION_NAME_IID, "position");
	close_packet(&writer, packet);
	struct trail_error *err =
		timeline_write(job, &(struct timeline_writer){&writer, put_thread, put_item});
	if (!err && writer.texts.out_of_memory)
		err = error_no_memory();
	ledger_release(&writer.texts);
	pair_map_release(&writer.interned);
	return err;
}

struct trail_error *export_perfetto_size(const struct export_job *job, uint64_t *out)
{
	return timeline_measure(job, ITEM_BYTES, false, out);
}
