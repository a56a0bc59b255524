#include "trail_target.h"

#include <backtrail/clock.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "trail/attachment.h"
#include "trail/cause.h"
#include "trail/event_codec.h"

#define MOVES_MAX 250
#define STREAMS_MAX 8
#define TIME_PARTS 8

#define PROMISE(condition) \
	do { \
		if (!(condition)) { \
			(void)fprintf(stderr, "broken promise: %s\n", #condition); \
			abort(); \
		} \
	} while (0)

/* Reading all that was handed out lets the sanitizers check it. */
static volatile uint64_t touched;

static void touch_event(const struct trail_event *event)
{
	PROMISE(event->kind >= TRAIL_EVENT_START && event->kind <= EVENT_KIND_LAST);
	touched = strlen(event->text);
	for (uint32_t i = 0; event->kind == TRAIL_EVENT_SIGNAL && i < event->signal.register_count;
	     i++)
		touched = event->signal.registers[i];
}

static void touch_run(const struct trail_step *step)
{
	const struct trail_block *block = step->block;
	PROMISE(step->count > 0 && step->first + step->count <= block->count);
	unsigned size = 0;
	for (unsigned i = 0; i < block->count; i++)
		size += block->lengths[i];
	PROMISE(size == block->size && size > 0);
	touched = block->bytes[size - 1];
}

static size_t walk(struct trail_cursor *cursor, const struct trail_stream *stream, bool forwards)
{
	size_t runs = 0;
	for (int move = 0; move < MOVES_MAX; move++) {
		uint64_t before = trail_cursor_position(cursor).index;
		const struct trail_step *step = NULL;
		struct trail_error *err =
			(forwards ? trail_cursor_next : trail_cursor_prev)(cursor, &step);
		if (err) {
			step = trail_cursor_skip(cursor);
			PROMISE(step || trail_error_code(err) != TRAIL_ERROR_CORRUPT);
			trail_error_destroy(err);
		}
		if (!step || step->kind == TRAIL_STEP_END)
			break;

		uint64_t after = trail_cursor_position(cursor).index;
		PROMISE(forwards ? after >= before : after <= before);
		PROMISE(after >= stream->first && after <= stream->end);
		runs += step->kind == TRAIL_STEP_RUN;
		if (step->kind == TRAIL_STEP_RUN)
			touch_run(step);
		else
			touch_event(step->event);
	}
	return runs;
}

static void read_times(const struct trail *trail, const struct trail_stream *stream)
{
	struct trail_clock *clock = NULL;
	PROMISE(!trail_clock_create(trail, &clock));
	for (uint64_t part = 0; part <= TIME_PARTS; part++) {
		uint64_t length = stream->end - stream->first;
		struct trail_position at = {stream->id, stream->end - length / TIME_PARTS * part};
		struct trail_moment moment = {0};
		struct trail_error *err = trail_clock_read(
			clock, at, part % 2 ? TRAIL_BEFORE_EVENTS : TRAIL_AFTER_EVENTS, &moment);
		PROMISE(!err || trail_error_code(err) != TRAIL_ERROR_RANGE);
		PROMISE(moment.time <= INT64_MAX && moment.off_cpu <= INT64_MAX);
		trail_error_destroy(err);
	}
	trail_clock_destroy(clock);
}

static size_t read_stream(const struct trail *trail, const struct trail_stream *stream)
{
	PROMISE(stream->first >= 1 && stream->first <= stream->end);
	PROMISE(stream->instructions <= stream->end - stream->first);
	touched = strlen(stream->name) + strlen(stream->program);
	for (size_t i = 0; i < stream->landmark_count; i++)
		touch_event(trail_landmark_at(stream, i));

	struct trail_cursor *cursor = NULL;
	PROMISE(!trail_cursor_create_at_end(trail, stream->id, &cursor));
	size_t runs = walk(cursor, stream, false) + walk(cursor, stream, true);
	struct trail_position middle = {stream->id,
					stream->first + (stream->end - stream->first) / 2};
	for (int forwards = 0; forwards < 2; forwards++) {
		PROMISE(!trail_cursor_seek(cursor, middle,
					   forwards ? TRAIL_AFTER_EVENTS : TRAIL_BEFORE_EVENTS));
		runs += walk(cursor, stream, forwards);
	}
	trail_cursor_destroy(cursor);
	read_times(trail, stream);
	return runs;
}

static void read_module(const struct trail *trail, const struct trail_module *module)
{
	AUTO_FREE char *bytes = NULL;
	size_t size = 0;
	struct attachment_key key = {module->id, ATTACHMENT_BINARY, NULL};
	trail_error_destroy(attachment_read(trail, key, &bytes, &size));
	PROMISE(!bytes || bytes[size] == '\0');
	touched = strlen(module->path);
}

size_t fuzz_trail(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int descriptor = memfd_create("trail", 0);
	PROMISE(descriptor >= 0 && write(descriptor, data, size) == (ssize_t)size);
	char path[32];
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
	struct trail *trail = NULL;
	trail_error_destroy(trail_open(path, &trail));
	if (!trail)
		return 0;

	const struct trail_info *info = trail_info(trail);
	PROMISE(info->complete || trail_problem_count(trail) > 0);
	touched = strlen(info->source);
	for (const char *const *argument = info->command; *argument; argument++)
		touched = strlen(*argument);
	for (size_t i = 0; i < trail_module_count(trail); i++)
		read_module(trail, trail_module_at(trail, i));
	trail_error_destroy(trail_verify(trail));
	trail_error_destroy(cause_read(trail, &(struct stored_cause){0}));

	size_t runs = 0;
	for (size_t i = 0; i < trail_stream_count(trail) && i < STREAMS_MAX; i++)
		runs += read_stream(trail, trail_stream_at(trail, i));
	trail_close(trail);
	return runs;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_trail(data, size);
	return 0;
}
