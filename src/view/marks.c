/* The events that the chart shows. */
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "view/tracks.h"

#define EVENTS_LISTED_MAX 500u

struct finder {
	const struct view_source *source;
	struct trail_clock *clock;
	struct grid grid;
	const char *wanted; /* if not NULL, none is merged, and only those with this are kept */
	size_t room;
	struct mark_list *list;

	/* A system call that waits for its result. */
	struct trail_event pending;
	char path[1024];
};

static enum mark_kind kind_of(const struct trail_event *event)
{
	switch (event->kind) {
	case TRAIL_EVENT_SYSCALL:
		return MARK_SYSCALL;
	case TRAIL_EVENT_SIGNAL:
		return MARK_SIGNAL;
	case TRAIL_EVENT_GAP:
		/* Code in modules that were left out has frames of its own. */
		return event->gap.passage ? MARK_KINDS : MARK_GAP;
	case TRAIL_EVENT_EXCEPTION:
		return MARK_EXCEPTION;
	case TRAIL_EVENT_EXEC:
	case TRAIL_EVENT_EXIT:
	case TRAIL_EVENT_MARK:
		return MARK_NOTE;
	default:
		return MARK_KINDS;
	}
}

static bool merge(struct mark_list *list, const struct mark *mark, struct grid grid)
{
	if (!list->latest[mark->kind])
		return false;
	struct mark *last = &list->items[list->latest[mark->kind] - 1];
	struct extent both = {last->extent.from, mark->extent.to, last->extent.start_time,
			      mark->extent.end_time};
	if (grid_is_crossed(grid, &both) || last->extent.from == mark->extent.from)
		return false;
	last->count += mark->count;
	return true;
}

/* Takes the text, which is NULL if memory ran out. */
static struct trail_error *add(struct mark_list *list, struct mark mark, char *text)
{
	if (!text || !ARRAY_RESERVE(list->items, list->capacity, list->count + 1)) {
		free(text);
		return error_no_memory();
	}
	mark.text = text;
	list->items[list->count++] = mark;
	list->latest[mark.kind] = list->count;
	return NULL;
}

static struct trail_error *offer(struct finder *finder, const struct trail_event *event,
				 uint64_t end_time, const int64_t *result)
{
	uint64_t at = event->position.index;
	struct mark mark = {{at, at, event->time, MAX(end_time, event->time)},
			    .count = 1,
			    .kind = kind_of(event)};
	if (!finder->wanted && merge(finder->list, &mark, finder->grid))
		return NULL;

	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		return error_no_memory();
	finder->source->describe(out, event, result);
	if (fclose(out))
		return error_no_memory();
	if (finder->wanted && !strcasestr(text, finder->wanted))
		return NULL;
	return add(finder->list, mark, TAKE(text));
}

/* `next` is the event that follows, or NULL. */
static struct trail_error *finish_syscall(struct finder *finder, const struct trail_event *next)
{
	struct trail_event call = finder->pending;
	finder->pending.kind = 0;
	if (!call.kind)
		return NULL;
	if (next && next->kind == TRAIL_EVENT_SYSCALL_RESULT)
		return offer(finder, &call, next->time, &next->syscall.result);
	bool waited = next && next->position.index == call.position.index;
	return offer(finder, &call, waited ? next->time : call.time, NULL);
}

static struct trail_error *take_event(struct finder *finder, const struct trail_event *event)
{
	enum mark_kind kind = kind_of(event);
	if (kind == MARK_KINDS && event->kind != TRAIL_EVENT_SYSCALL_RESULT)
		return NULL;
	struct trail_error *error = finish_syscall(finder, event);
	if (error || kind == MARK_KINDS)
		return error;
	if (kind == MARK_SYSCALL) {
		finder->pending = *event;
		finder->pending.text = finder->path;
		*(char *)mempcpy(finder->path, event->text,
				 strnlen(event->text, sizeof(finder->path) - 1)) = '\0';
		return NULL;
	}
	struct trail_moment end = {.time = event->time};
	if (kind == MARK_GAP)
		trail_error_destroy(
			trail_clock_read(finder->clock, event->position, TRAIL_AFTER_EVENTS, &end));
	return offer(finder, event, end.time, NULL);
}

/* The pass over the calls reports damage. */
static struct trail_error *find(struct finder *finder, struct selection_range range)
{
	struct trail_events *events = NULL;
	struct trail_error *error = trail_events_create(
		finder->source->trail, (struct trail_position){range.stream, range.from},
		TRAIL_BEFORE_EVENTS, &events);
	while (!error && finder->list->count < finder->room) {
		const struct trail_event *event;
		if ((error = trail_events_next(events, &event))) {
			if (trail_events_skip(events))
				trail_error_destroy(TAKE(error));
		} else if (!event || event->position.index > range.to) {
			break;
		} else {
			error = take_event(finder, event);
		}
	}
	trail_events_destroy(events);
	return error ? error : finish_syscall(finder, NULL);
}

struct trail_error *marks_find(struct view *view, struct selection_range range, struct grid grid,
			       struct mark_list *out)
{
	struct finder finder = {&view->source, view->clock, grid, .room = SIZE_MAX, .list = out};
	return find(&finder, range);
}

struct trail_error *marks_coarsen(const struct view_track *track, struct selection_range range,
				  struct grid grid, struct mark_list *out)
{
	struct trail_error *error = NULL;
	for (size_t i = 0; i < track->marks.count && !error; i++) {
		const struct mark *mark = &track->marks.items[i];
		if (mark->extent.from >= range.from && mark->extent.from <= range.to &&
		    !merge(out, mark, grid))
			error = add(out, *mark, strdup(mark->text));
	}
	return error;
}

void marks_put(const struct mark_list *list, struct json_writer *json)
{
	static const char *const kinds[] = {"syscall", "signal", "gap", "exception", "note"};
	json_open_array(json, "marks");
	for (const struct mark *mark = list->items; mark != list->items + list->count; mark++) {
		json_open_object(json, NULL);
		json_put_string(json, "kind", kinds[mark->kind]);
		json_put_unsigned(json, "at", mark->extent.from);
		json_put_unsigned(json, "start", mark->extent.start_time);
		json_put_unsigned(json, "end", mark->extent.end_time);
		json_put_unsigned(json, "count", mark->count);
		json_put_string(json, "text", mark->text);
		json_close_object(json);
	}
	json_close_array(json);
}

void marks_release(struct mark_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i].text);
	free(list->items);
	*list = (struct mark_list){0};
}

struct trail_error *view_put_events(struct view *view, const char *text, struct json_writer *json)
{
	struct mark_list list = {0};
	struct finder finder = {&view->source, .wanted = text, .room = EVENTS_LISTED_MAX,
				.list = &list};
	struct trail_error *error = trail_clock_create(view->source.trail, &finder.clock);
	json_open_object(json, NULL);
	json_open_array(json, "tracks");
	for (size_t i = 0; i < view->track_count && !view->is_sampled && !error && finder.room;
	     i++) {
		error = find(&finder, view->tracks[i].range);
		json_open_object(json, NULL);
		marks_put(&list, json);
		json_close_object(json);
		finder.room -= MIN(list.count, finder.room);
		marks_release(&list);
	}
	json_close_array(json);
	json_put_bool(json, "more", !finder.room);
	json_close_object(json);
	trail_clock_destroy(finder.clock);
	return error;
}
