#include "symbols/loaded.h"

#include <backtrail/cursor.h>

#include "base/array.h"
#include "base/error.h"
#include "trail/threads.h"

struct change {
	uint64_t time;
	size_t order;
	enum trail_event_kind kind;
	struct loaded_module range;
};

struct changes {
	struct change *items;
	size_t count;
	size_t capacity;
	bool has_exec;
};

/* The times of a stream's events on either side of a position. */
struct moment {
	struct trail_position at;
	uint64_t after;
	uint64_t before;
};

static bool note(struct changes *changes, const struct trail_event *event)
{
	if (event->kind != TRAIL_EVENT_MAP && event->kind != TRAIL_EVENT_UNMAP &&
	    event->kind != TRAIL_EVENT_EXEC)
		return true;
	if (!ARRAY_RESERVE(changes->items, changes->capacity, changes->count + 1))
		return false;
	struct change change = {.time = event->time, .order = changes->count, .kind = event->kind};
	if (event->kind == TRAIL_EVENT_EXEC)
		changes->has_exec = true;
	else
		change.range = (struct loaded_module){event->map.module, event->map.address,
						      event->map.size, event->map.offset};
	changes->items[changes->count++] = change;
	return true;
}

/* The moment's own stream must be read first, since that sets its times. */
static struct trail_error *read_stream(const struct trail *trail, const struct trail_stream *stream,
				       struct moment *moment, struct changes *changes)
{
	struct trail_events *events = NULL;
	const struct trail_event *event = NULL;
	struct trail_position first = {stream->id, stream->first};
	bool is_own = stream->id == moment->at.stream;
	struct trail_error *err = trail_events_create(trail, first, TRAIL_BEFORE_EVENTS, &events);
	while (!err && !(err = trail_events_next(events, &event)) && event) {
		if (is_own && event->position.index > moment->at.index)
			moment->before = event->time;
		if (is_own ? event->position.index > moment->at.index
			   : event->time > moment->before)
			break;
		if (is_own)
			moment->after = event->time;
		if ((event->time <= moment->after || event->kind == TRAIL_EVENT_MAP) &&
		    !note(changes, event))
			err = error_no_memory();
	}
	trail_events_destroy(events);
	return err;
}

/* Moves `*at` to where the process was forked, or to stream 0. */
static struct trail_error *read_process(const struct trail *trail, struct trail_position *at,
					struct changes *changes)
{
	const struct trail_stream *own = trail_stream_find(trail, at->stream);
	struct moment moment = {.at = *at, .before = UINT64_MAX};
	*at = (struct trail_position){0};
	struct trail_error *err = own ? read_stream(trail, own, &moment, changes) : NULL;
	const struct trail_stream *stream;
	for (size_t i = 0; own && !err && (stream = trail_thread_at(trail, i)); i++) {
		if (stream->pid != own->pid)
			continue;
		if (stream != own)
			err = read_stream(trail, stream, &moment, changes);
		if (stream->origin == TRAIL_ORIGIN_FORK && stream->parent.stream < stream->id &&
		    stream->id <= own->id)
			*at = stream->parent;
	}
	return err;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left;
	const struct change *b = right;
	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->order, b->order);
}

static bool apply(struct loaded_modules *loaded, const struct change *change)
{
	size_t kept = 0;
	for (size_t i = 0; change->kind != TRAIL_EVENT_EXEC && i < loaded->count; i++) {
		const struct loaded_module *old = &loaded->items[i];
		/* Patching a page of code unmaps that page, and leaves the module where it was. */
		if (old->address < change->range.address ||
		    old->address + old->size > change->range.address + change->range.size)
			loaded->items[kept++] = *old;
	}
	loaded->count = kept;
	if (change->kind != TRAIL_EVENT_MAP || !change->range.module)
		return true;
	if (!ARRAY_RESERVE(loaded->items, loaded->capacity, loaded->count + 1))
		return false;
	loaded->items[loaded->count++] = change->range;
	return true;
}

struct trail_error *loaded_modules_at(const struct trail *trail, struct trail_position at,
				      struct loaded_modules *out)
{
	struct changes changes = {0};
	struct loaded_modules loaded = {0};
	struct trail_error *err = trail_position_check(trail, at);
	at = trail_position_in_thread(trail, at);
	while (!err && at.stream && !changes.has_exec)
		err = read_process(trail, &at, &changes);
	if (changes.count)
		qsort(changes.items, changes.count, sizeof(*changes.items), compare_changes);
	for (size_t i = 0; !err && i < changes.count; i++)
		if (!apply(&loaded, &changes.items[i]))
			err = error_no_memory();
	free(changes.items);
	if (err)
		free(loaded.items);
	else
		*out = loaded;
	return err;
}
