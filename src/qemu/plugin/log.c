#include "qemu/plugin/log.h"

#include <string.h>
#include <unistd.h>

/* The time is logged, and the recorder may be woken, once in so many words. */
#define LAP_WORDS (SHARED_LOG_WORDS / 16)
#define PATIENCE_MICROSECONDS 100000
#define CLAIM_ATTEMPTS 200
#define CLAIM_PAUSE_MICROSECONDS 1000

bool log_is_abandoned(void)
{
	return SHARED_LOAD(plugin.arena->dismissed);
}

static void check_on_recorder(void)
{
	if (shared_life_has_ended(&plugin.arena->recorder_alive))
		SHARED_STORE(plugin.arena->dismissed, 1);
}

struct shared_log *log_claim(void)
{
	for (unsigned attempt = 0; attempt < CLAIM_ATTEMPTS && !log_is_abandoned(); attempt++) {
		for (uint32_t i = 0; i < plugin.arena->log_count; i++) {
			struct shared_log *log = &plugin.arena->logs[i];
			if (SHARED_LOAD(log->state) == SHARED_LOG_FREE &&
			    shared_log_change_state(log, SHARED_LOG_FREE, SHARED_LOG_CLAIMED))
				return log;
		}
		/* Some may have ended, and only wait to be drained. */
		log_wake_recorder();
		usleep(CLAIM_PAUSE_MICROSECONDS);
		check_on_recorder();
	}
	return NULL;
}

void log_end(struct shared_log *log)
{
	log_settle(log);
	SHARED_STORE(log->state, SHARED_LOG_ENDED);
	log_wake_recorder();
}

static uint64_t room_in(const struct shared_log *log)
{
	return SHARED_LOG_WORDS - (log->written - SHARED_LOAD(log->drained));
}

static void await_room(struct shared_log *log, uint64_t words)
{
	if (room_in(log) < SHARED_LOG_WORDS / 2)
		log_wake_recorder();
	while (!log_is_abandoned()) {
		uint32_t seen = bell_read(&log->room);
		if (room_in(log) >= words)
			return;
		if (!bell_wait(&log->room, seen, PATIENCE_MICROSECONDS))
			check_on_recorder();
	}
}

/* Returns the offset after them. */
static size_t put_bytes(struct shared_log *log, size_t offset, const void *bytes, size_t size)
{
	offset %= sizeof(log->words);
	size_t first = size < sizeof(log->words) - offset ? size : sizeof(log->words) - offset;
	if (size) {
		memcpy((char *)log->words + offset, bytes, first);
		memcpy(log->words, (const char *)bytes + first, size - first);
	}
	return offset + size;
}

void log_record(struct shared_log *log, unsigned kind, const void *head, size_t head_size,
		const void *tail, size_t tail_size)
{
	static const uint32_t padding;
	size_t size = head_size + tail_size;
	size_t words = 1 + (size + sizeof(padding) - 1) / sizeof(padding);
	uint32_t first = SHARED_RECORD(kind, words);
	await_room(log, words);

	size_t offset = put_bytes(log, log->written * sizeof(first), &first, sizeof(first));
	offset = put_bytes(log, offset, head, head_size);
	offset = put_bytes(log, offset, tail, tail_size);
	put_bytes(log, offset, &padding, -size % sizeof(padding));
	/* In this order, or the recorder would stop inside the record. */
	SHARED_PUBLISH(log->settled, log->written + words);
	SHARED_PUBLISH(log->written, log->written + words);
}

void log_make_room(struct shared_log *log)
{
	if (log->written >= log->lap_end) {
		uint64_t now = plugin_now();
		log_record(log, SHARED_TIME, &now, sizeof(now), NULL, 0);
		await_room(log, LAP_WORDS);
		log->lap_end = (log->written + LAP_WORDS) / SHARED_PAGE_WORDS * SHARED_PAGE_WORDS;
	}
	log->limit = log->lap_end;
}

void log_event(struct shared_log *log, const struct trail_event *event)
{
	struct {
		struct trail_event event;
		uint64_t registers[TRAIL_REGISTERS_MAX];
	} head;
	size_t register_bytes = event->kind == TRAIL_EVENT_SIGNAL
					? event->signal.register_count * sizeof(uint64_t)
					: 0;
	head.event = *event;
	if (!event->time)
		head.event.time = plugin_now();
	if (register_bytes)
		memcpy(head.registers, event->signal.registers, register_bytes);
	size_t text_size =
		event->text ? strnlen(event->text, SHARED_RECORD_BYTES_MAX - sizeof(head)) : 0;
	log_record(log, SHARED_EVENT, &head, sizeof(head.event) + register_bytes, event->text,
		   text_size);
}
