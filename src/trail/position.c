#include <backtrail/trail.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

char *trail_position_format(struct trail_position position, char text[TRAIL_POSITION_TEXT_SIZE])
{
	(void)snprintf(text, TRAIL_POSITION_TEXT_SIZE, "%" PRIu32 ":%" PRIu64, position.stream,
		       position.index);
	return text;
}

struct trail_error *trail_position_parse(const char *text, struct trail_position *out)
{
	char prefix[TRAIL_POSITION_TEXT_SIZE] = "";
	size_t length = strcspn(text, ":");
	if (length < sizeof(prefix))
		memcpy(prefix, text, length);

	uint64_t stream = 0;
	uint64_t index = 0;
	if (text[length] != ':' || !text_to_number(prefix, &stream) ||
	    !text_to_number(text + length + 1, &index) || stream == 0 || stream > UINT32_MAX ||
	    index == 0)
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"'%s' is not a position; write STREAM:N, both from 1, as in 1:5000", text);
	*out = (struct trail_position){(uint32_t)stream, index};
	return NULL;
}

struct trail_error *trail_position_check(const struct trail *trail, struct trail_position position)
{
	const char *path = trail_info(trail)->path;
	const struct trail_stream *stream = trail_stream_find(trail, position.stream);
	if (!stream)
		return error_new(TRAIL_ERROR_RANGE,
				 "%s has no stream %" PRIu32 "; `backtrail info` lists its streams",
				 path, position.stream);
	if (position.index >= stream->first && position.index <= stream->end)
		return NULL;

	char text[3][TRAIL_POSITION_TEXT_SIZE];
	return error_new(
		TRAIL_ERROR_RANGE, "%s has no position %s; that stream runs from %s to %s", path,
		trail_position_format(position, text[0]),
		trail_position_format((struct trail_position){stream->id, stream->first}, text[1]),
		trail_position_format((struct trail_position){stream->id, stream->end}, text[2]));
}
