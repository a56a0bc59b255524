/* Walks a stream's event chunks ("pages"), merged with the gaps for what the file lacks. */
#include "trail/events.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/event_codec.h"
#include "trail/search.h"
#include "trail/thread_view.h"

/* Just before an event in the file. Past the last page, `offset` is 0. */
struct place {
	size_t page;
	size_t offset;
};

struct trail_events {
	const struct trail *trail;
	const struct stream *stream;
	struct place place;
	size_t loss;		    /* how many of the stream's losses lie behind */
	enum direction blocked;	    /* by damage, in the last move */
	struct thread_events *view; /* does the work in a thread that is a view over CPUs */

	const struct chunk *loaded;
	uint8_t *payload;
	struct trail_event *decoded;
	struct bytes_out decoded_room;
	struct bytes_out registers;
};

static const struct chunk *page_at(const struct stream *stream, size_t page)
{
	return &stream->pages.entries[page].chunk;
}

static bool page_decode(struct trail_events *events, const struct chunk *page)
{
	struct bytes_in in = {events->payload, page->raw_size, false};
	struct event_base base = {.position.stream = page->owner};
	events->registers.size = 0;
	for (size_t i = 0; i < page->count; i++) {
		uint64_t registers[TRAIL_REGISTERS_MAX];
		event_decode(&in, &base, &events->decoded[i], registers);
		put_bytes(&events->registers, registers,
			  event_register_count(&events->decoded[i]) * sizeof(*registers));
	}

	/* Only now have the registers stopped moving. */
	const uint64_t *registers = (const void *)events->registers.data;
	for (size_t i = 0; i < page->count && !events->registers.failed; i++) {
		uint32_t count = event_register_count(&events->decoded[i]);
		if (count) {
			events->decoded[i].signal.registers = registers;
			registers += count;
		}
	}
	return !in.failed && in.left == 0 && events->decoded[0].position.index == page->low &&
	       base.position.index == page->high;
}

static struct trail_error *page_load(struct trail_events *events, const struct chunk *page)
{
	if (events->loaded == page)
		return NULL;
	events->loaded = NULL;
	free(TAKE(events->payload));
	struct trail_error *err = chunk_load(events->trail, page, &events->payload);
	if (err)
		return err;
	events->decoded = (void *)bytes_room(&events->decoded_room,
					     (size_t)page->count * sizeof(*events->decoded));
	if (!events->decoded)
		return error_no_memory();
	if (!page_decode(events, page))
		return chunk_damaged(events->trail, page, "its events don't decode");
	if (events->registers.failed)
		return error_no_memory();
	events->loaded = page;
	return NULL;
}

static struct trail_error *load_for_move(struct trail_events *events, size_t page,
					 enum direction direction)
{
	struct trail_error *err = page_load(events, page_at(events->stream, page));
	if (err && trail_error_code(err) == TRAIL_ERROR_CORRUPT)
		events->blocked = direction;
	return err;
}

static struct trail_error *peek_file(struct trail_events *events, enum direction direction,
				     uint64_t *out)
{
	const struct stream *stream = events->stream;
	struct place place = events->place;
	events->blocked = NOWHERE;
	if (place.offset > 0) {
		struct trail_error *err = load_for_move(events, place.page, direction);
		if (err)
			return err;
		*out = events->decoded[place.offset - (direction == BACKWARDS)].position.index;
	} else if (direction == FORWARDS) {
		*out = place.page < stream->pages.count ? page_at(stream, place.page)->low : 0;
	} else {
		*out = place.page > 0 ? page_at(stream, place.page - 1)->high : 0;
	}
	return NULL;
}

/* The loss that is next, if it is met before the file's event at `rival` (0 for none). A loss
 * comes after the file's events at its position. */
static const struct trail_event *nearer_loss(const struct trail_events *events,
					     enum direction direction, uint64_t rival)
{
	const struct stream *stream = events->stream;
	if (events->loss == (direction == FORWARDS ? stream->loss_count : 0))
		return NULL;
	const struct trail_event *loss = &stream->losses[events->loss - (direction == BACKWARDS)];
	bool earlier = loss->position.index < rival;
	return rival == 0 || earlier == (direction == FORWARDS) ? loss : NULL;
}

struct trail_error *events_peek(struct trail_events *events, enum direction direction,
				uint64_t *out)
{
	if (events->stream->is_view)
		return thread_events_peek(events->view, direction, out);
	uint64_t index = 0;
	struct trail_error *err = peek_file(events, direction, &index);
	if (err)
		return err;
	const struct trail_event *loss = nearer_loss(events, direction, index);
	*out = loss ? loss->position.index : index;
	return NULL;
}

struct trail_error *events_take(struct trail_events *events, enum direction direction,
				const struct trail_event **out)
{
	if (events->stream->is_view)
		return thread_events_take(events->view, direction, out);
	uint64_t index = 0;
	struct trail_error *err = peek_file(events, direction, &index);
	if (err)
		return err;
	const struct trail_event *loss = nearer_loss(events, direction, index);
	if (loss)
		events->loss += (size_t)direction;
	if (loss || index == 0) {
		*out = loss;
		return NULL;
	}

	struct place place = events->place;
	if (direction == BACKWARDS) {
		if (place.offset == 0)
			place.offset = (size_t)page_at(events->stream, --place.page)->count;
		place.offset--;
	}
	err = load_for_move(events, place.page, direction);
	if (err)
		return err;
	*out = &events->decoded[place.offset];
	if (direction == FORWARDS && ++place.offset == page_at(events->stream, place.page)->count)
		place = (struct place){place.page + 1, 0};
	events->place = place;
	return NULL;
}

static struct trail_error *take_known(struct trail_events *events, enum direction direction,
				      const struct trail_event **out)
{
	const struct trail_event *event = NULL;
	do {
		struct trail_error *err = events_take(events, direction, &event);
		if (err)
			return err;
	} while (event && event->kind == EVENT_UNKNOWN);
	*out = event;
	return NULL;
}

struct trail_error *trail_events_next(struct trail_events *events, const struct trail_event **out)
{
	return take_known(events, FORWARDS, out);
}

struct trail_error *trail_events_prev(struct trail_events *events, const struct trail_event **out)
{
	return take_known(events, BACKWARDS, out);
}

bool trail_events_skip(struct trail_events *events)
{
	if (events->stream->is_view)
		return thread_events_skip(events->view);
	if (events->blocked == NOWHERE)
		return false;
	if (events->blocked == FORWARDS)
		events->place.page++;
	else if (events->place.offset == 0)
		events->place.page--;
	events->place.offset = 0;
	events->blocked = NOWHERE;
	return true;
}

struct trail_error *trail_events_seek(struct trail_events *events, struct trail_position at,
				      enum trail_side side)
{
	struct trail_error *err = trail_position_check(events->trail, at);
	if (err)
		return err;
	const struct stream *stream = reader_stream(events->trail, at.stream);
	if (stream->is_view) {
		err = thread_events_seek(&events->view, events->trail, at, side);
		events->stream = err ? events->stream : stream;
		return err;
	}
	uint64_t bound = at.index + (side == TRAIL_AFTER_EVENTS);

	struct place place = {COUNT_LEADING(stream->pages.count, page_at(stream, i)->high < bound),
			      0};
	if (place.page < stream->pages.count && page_at(stream, place.page)->low < bound) {
		const struct chunk *page = page_at(stream, place.page);
		err = page_load(events, page);
		if (err && trail_error_code(err) != TRAIL_ERROR_CORRUPT)
			return err;
		/* Anywhere inside a damaged page will do: a move either way then reports it. */
		place.offset = err ? 1
				   : COUNT_LEADING((size_t)page->count,
						   events->decoded[i].position.index < bound);
		trail_error_destroy(err);
	}
	events->stream = stream;
	events->place = place;
	events->loss = COUNT_LEADING(stream->loss_count, stream->losses[i].position.index < bound);
	events->blocked = NOWHERE;
	return NULL;
}

struct events_mark events_mark(const struct trail_events *events)
{
	return (struct events_mark){events->place.page, events->place.offset, events->loss};
}

void events_go_to(struct trail_events *events, struct events_mark mark)
{
	events->place = (struct place){mark.page, mark.offset};
	events->loss = mark.loss;
	events->blocked = NOWHERE;
}

int events_compare_marks(struct events_mark a, struct events_mark b)
{
	if (a.page != b.page)
		return COMPARE(a.page, b.page);
	return a.offset != b.offset ? COMPARE(a.offset, b.offset) : COMPARE(a.loss, b.loss);
}

struct trail_error *trail_events_create(const struct trail *trail, struct trail_position at,
					enum trail_side side, struct trail_events **out)
{
	struct trail_events *events = calloc(1, sizeof(*events));
	if (!events)
		return error_no_memory();
	events->trail = trail;
	struct trail_error *err = trail_events_seek(events, at, side);
	if (err) {
		trail_events_destroy(events);
		return err;
	}
	*out = events;
	return NULL;
}

void trail_events_destroy(struct trail_events *events)
{
	if (!events)
		return;
	thread_events_destroy(events->view);
	free(events->payload);
	bytes_release(&events->decoded_room);
	bytes_release(&events->registers);
	free(events);
}
