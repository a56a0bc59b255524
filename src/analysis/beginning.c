#include "analysis/beginning.h"

static bool has_exec_by(const struct trail_stream *stream, uint64_t index)
{
	const struct trail_event *event;
	for (size_t i = 0; (event = trail_landmark_at(stream, i)) && event->position.index <= index;
	     i++)
		if (event->kind == TRAIL_EVENT_EXEC && !event->exec.restated)
			return true;
	return false;
}

bool beginning_is_missing(const struct trail *trail, struct trail_position at)
{
	for (;;) {
		const struct trail_stream *stream = trail_stream_find(trail, at.stream);
		if (!stream || at.index < stream->first || at.index > stream->end)
			return true;
		if (has_exec_by(stream, at.index))
			return false;
		if (stream->first > 1)
			return true;
		if (stream->origin != TRAIL_ORIGIN_FORK || stream->parent.stream >= stream->id)
			return false;
		at = stream->parent;
	}
}
