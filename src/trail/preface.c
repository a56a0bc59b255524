#include "trail/preface.h"

#include "trail/event_codec.h"

bool preface_note(struct preface *preface, const struct trail_event *event)
{
	static const enum trail_event_kind kinds[PREFACE_SLOTS] = {
		[PREFACE_START] = TRAIL_EVENT_START, [PREFACE_CONTEXT] = TRAIL_EVENT_CONTEXT,
		[PREFACE_EXEC] = TRAIL_EVENT_EXEC,   [PREFACE_GAP] = TRAIL_EVENT_GAP,
		[PREFACE_EXIT] = TRAIL_EVENT_EXIT,   [PREFACE_FATAL_SIGNAL] = TRAIL_EVENT_SIGNAL,
	};
	if (!event_is_landmark(event))
		return false;
	for (unsigned slot = 0; slot < PREFACE_SLOTS; slot++) {
		if (kinds[slot] == event->kind) {
			preface->latest[slot] = event;
			return true;
		}
	}
	return false;
}

struct trail_error *preface_write(const struct preface *preface, struct trail_position at,
				  uint64_t time, struct trail_writer *writer)
{
	struct trail_event events[PREFACE_SLOTS];
	size_t count = 0;
	for (unsigned slot = 0; slot < PREFACE_SLOTS; slot++) {
		const struct trail_event *latest = preface->latest[slot];
		if (!latest || (slot > PREFACE_EXEC && latest->position.index != at.index))
			continue;
		struct trail_event *event = &events[count++];
		*event = *latest;
		event->position = at;
		event->time = time;
		if (slot == PREFACE_EXEC)
			event->exec.restated = true;
	}
	return count ? writer_add_events(writer, events, count) : NULL;
}
