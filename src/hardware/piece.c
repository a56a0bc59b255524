#include "hardware/piece.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "hardware/builder_inside.h"
#include "trail/event_codec.h"
#include "trail/search.h"

#define POINTS_PER_CHUNK (1u << 18)

void piece_clear(struct piece *piece)
{
	piece->flows.size = piece->payloads.size = 0;
	piece->events.size = piece->texts.size = piece->points.size = 0;
}

void piece_release(struct piece *piece)
{
	bytes_release(&piece->flows);
	bytes_release(&piece->payloads);
	bytes_release(&piece->events);
	bytes_release(&piece->texts);
	bytes_release(&piece->points);
}

static bool has_failed(const struct piece *piece)
{
	return piece->flows.failed || piece->payloads.failed || piece->events.failed ||
	       piece->texts.failed || piece->points.failed;
}

void piece_writer_release(struct piece_writer *writer)
{
	bytes_release(&writer->events);
	bytes_release(&writer->room);
	for (unsigned i = 0; i < TIME_COLUMNS; i++)
		bytes_release(&writer->columns[i]);
}

struct points {
	struct piece_point *items;
	size_t count;
};

/* Gives them the stream's positions, and times that never go back. */
static struct points place_points(const struct piece_writer *writer, struct piece *piece)
{
	struct points points = {(void *)piece->points.data,
				piece->points.size / sizeof(struct piece_point)};
	uint64_t first = writer->totals.instructions + 1;
	uint64_t time = writer->point.time;
	for (size_t i = 0; i < points.count; i++) {
		time = MIN(MAX(time, points.items[i].time), TIME_MAX - 1);
		points.items[i] = (struct piece_point){first + points.items[i].position, time};
	}
	return points;
}

static uint64_t time_at(const struct piece_writer *writer, struct points points, uint64_t position)
{
	size_t reached = COUNT_LEADING(points.count, points.items[i].position <= position);
	if (reached)
		return points.items[reached - 1].time;
	return writer->point.position || !points.count ? writer->point.time : points.items[0].time;
}

static struct trail_error *write_flows(struct piece_writer *writer, const struct piece *piece,
				       struct points points)
{
	const struct piece_flow *flows = (const void *)piece->flows.data;
	size_t count = piece->flows.size / sizeof(*flows);
	struct writer_flow where = {.first.stream = writer->stream};
	struct trail_error *err =
		count ? code_store_write(writer->builder->code, &where.space) : NULL;
	const uint8_t *bytes = piece->payloads.data;
	for (size_t i = 0; i < count && !err; bytes += flows[i++].size) {
		struct flow_payload payload = {bytes, flows[i].size, flows[i].instructions, 0};
		where.first.index = writer->totals.instructions + 1;
		where.start_time = time_at(writer, points, where.first.index);
		where.end_time = time_at(writer, points, where.first.index + payload.instructions);
		err = writer_add_flow(writer->builder->writer, &where, &payload);
		writer->totals.instructions += err ? 0 : payload.instructions;
	}
	return err;
}

static bool is_new_context(struct piece_writer *writer, const struct trail_event *event)
{
	struct task task = {
		.pid = event->context.pid,
		.tid = event->context.tid,
		.privilege = event->context.privilege,
		.cpu = event->context.cpu,
		.address_space = event->context.address_space,
		.guest = event->context.guest,
	};
	snprintf(task.name, sizeof(task.name), "%s", event->text);
	bool is_new = !writer->has_task || !task_equals(&task, &writer->task);
	writer->task = task;
	writer->has_task = true;
	return is_new;
}

static bool is_new_gap(struct piece_writer *writer, const struct trail_event *event)
{
	const struct trail_event *latest = &writer->latest;
	if (latest->kind == TRAIL_EVENT_GAP && latest->gap.reason == event->gap.reason &&
	    latest->position.index == event->position.index)
		return false;
	writer->totals.lost_gaps += event->gap.reason == TRAIL_GAP_LOST;
	writer->totals.missing_code_gaps += event->gap.reason == TRAIL_GAP_CODE_MISSING;
	return true;
}

static void put_event(struct piece_writer *writer, const struct trail_event *event)
{
	put_bytes(&writer->events, event, sizeof(*event));
	writer->latest = *event;
	writer->latest.text = NULL;
}

static struct trail_error *write_events(struct piece_writer *writer, const struct piece *piece,
					uint64_t first)
{
	const struct piece_event *events = (const void *)piece->events.data;
	writer->events.size = 0;
	for (size_t i = 0; i < piece->events.size / sizeof(*events); i++) {
		struct trail_event event = events[i].event;
		event.text = (const char *)piece->texts.data + events[i].text;
		event.position =
			(struct trail_position){writer->stream, first + event.position.index};
		event.time = MIN(MAX(event.time, writer->latest.time), TIME_MAX - 1);
		if (!writer->has_started)
			put_event(writer, &(struct trail_event){.kind = TRAIL_EVENT_START,
								.position = event.position,
								.time = event.time});
		writer->has_started = true;
		if ((event.kind != TRAIL_EVENT_CONTEXT || is_new_context(writer, &event)) &&
		    (event.kind != TRAIL_EVENT_GAP || is_new_gap(writer, &event)))
			put_event(writer, &event);
	}
	if (writer->events.failed)
		return error_no_memory();
	return writer_add_events(writer->builder->writer, (const void *)writer->events.data,
				 writer->events.size / sizeof(struct trail_event));
}

static inline uint8_t short_form(uint64_t value, struct bytes_out *long_column)
{
	if (value < TIME_ESCAPE)
		return (uint8_t)value;
	put_varint(long_column, value);
	return TIME_ESCAPE;
}

/* One chunk, from the writer's latest point. Its ticks are nanoseconds. */
static struct trail_error *write_time_chunk(struct piece_writer *writer,
					    const struct piece_point *points, size_t count)
{
	struct bytes_out *columns = writer->columns;
	for (unsigned i = 0; i < TIME_COLUMNS; i++)
		columns[i].size = 0;
	uint8_t *instructions = bytes_room(&columns[TIME_COLUMN_INSTRUCTIONS], count);
	uint8_t *ticks = bytes_room(&columns[TIME_COLUMN_TICKS], count);
	if (!instructions || !ticks)
		return error_no_memory();
	columns[TIME_COLUMN_INSTRUCTIONS].size = columns[TIME_COLUMN_TICKS].size = count;

	struct time_point first = {writer->point.position, writer->point.time, 0};
	struct piece_point last = writer->point;
	for (size_t i = 0; i < count; last = points[i++]) {
		instructions[i] = short_form(points[i].position - last.position,
					     &columns[TIME_COLUMN_LONG_INSTRUCTIONS]);
		ticks[i] = short_form(points[i].time - last.time, &columns[TIME_COLUMN_LONG_TICKS]);
	}
	writer->point = last;

	struct time_totals totals = {.instructions = last.position - first.position,
				     .ticks = last.time - first.time,
				     .elapsed = last.time - first.time};
	struct bytes_in filled[TIME_COLUMNS];
	for (unsigned i = 0; i < TIME_COLUMNS; i++)
		filled[i] = (struct bytes_in){columns[i].data, columns[i].size, columns[i].failed};
	struct time_payload payload;
	struct trail_error *err = time_encode(first, &totals, filled, &writer->room, &payload);
	return err ? err : writer_add_times(writer->builder->writer, writer->stream, &payload);
}

static struct trail_error *write_points(struct piece_writer *writer, struct points points)
{
	if (!writer->has_started)
		return NULL;
	size_t done = 0;
	if (points.count && !writer->point.position)
		writer->point = points.items[done++];
	struct trail_error *err = NULL;
	for (; done < points.count && !err; done += POINTS_PER_CHUNK)
		err = write_time_chunk(writer, points.items + done,
				       MIN(points.count - done, POINTS_PER_CHUNK));
	return err;
}

/* Better a trail that ends early than one that no reader opens. Few filtered gaps are landmarks, so
 * they are left to the margin. */
static bool has_room_for_landmarks(struct builder *builder, const struct piece *piece)
{
	const struct piece_event *events = (const void *)piece->events.data;
	uint64_t bytes = 0;
	for (size_t i = 0; i < piece->events.size / sizeof(*events); i++)
		if (event_is_landmark(&events[i].event) && !event_is_filtered_gap(&events[i].event))
			bytes += sizeof(struct trail_event) + 1 +
				 strlen((const char *)piece->texts.data + events[i].text);
	return atomic_fetch_add(&builder->landmark_bytes, bytes) + bytes <=
	       LANDMARK_BYTES_MAX / 8 * 7;
}

struct trail_error *piece_write(struct piece_writer *writer, struct piece *piece)
{
	if (has_failed(piece))
		return error_no_memory();
	if (!has_room_for_landmarks(writer->builder, piece))
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"the trail ends here, as it can hold no more context switches and gaps; "
			"import fewer CPUs or a shorter capture, or give the missing code");
	uint64_t first = writer->totals.instructions + 1;
	struct points points = place_points(writer, piece);
	struct trail_error *err = write_flows(writer, piece, points);
	if (!err)
		err = write_events(writer, piece, first);
	return err ? err : write_points(writer, points);
}
