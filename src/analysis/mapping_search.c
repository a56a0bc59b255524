#include "analysis/mapping_search.h"

/* About a tenth of a second's worth. */
#define EVENTS_MAX 2000000u

struct search {
	struct stack_place found;
	uint32_t events_left;
	bool ended;
};

static void take_event(struct search *search, const struct trail_event *event)
{
	uint64_t inside = search->found.address - event->map.address;
	bool is_map = event->kind == TRAIL_EVENT_MAP;
	bool covers = (is_map || event->kind == TRAIL_EVENT_UNMAP) && inside < event->map.size;
	if (covers && is_map && event->map.module) {
		search->found.module = event->map.module;
		search->found.offset = event->map.offset + inside;
	}
	bool may_hide_maps =
		event->kind == TRAIL_EVENT_GAP && event->gap.reason != TRAIL_GAP_FILTERED;
	search->ended = covers || may_hide_maps || event->kind == TRAIL_EVENT_EXEC ||
			--search->events_left == 0;
}

struct stack_place mapping_search(const struct trail *trail, struct trail_position at,
				  uint64_t address)
{
	struct search search = {{address, address, 0}, EVENTS_MAX, false};
	while (!search.ended) {
		struct trail_events *events = NULL;
		const struct trail_event *event = NULL;
		struct trail_error *err =
			trail_events_create(trail, at, TRAIL_AFTER_EVENTS, &events);
		while (!err && !search.ended && !(err = trail_events_prev(events, &event)) && event)
			take_event(&search, event);
		trail_events_destroy(events);

		const struct trail_stream *stream = trail_stream_find(trail, at.stream);
		search.ended |= err || stream->first > 1 || stream->parent.stream >= at.stream;
		if (!search.ended)
			at = stream->parent;
		trail_error_destroy(err);
	}
	return search.found;
}
