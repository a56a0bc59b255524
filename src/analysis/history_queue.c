#include "analysis/history_queue.h"

#include <stdlib.h>
#include <string.h>

struct queued_item {
	struct history_item item;
	bool waits;
};

struct event_copy {
	struct trail_event event;
	uint64_t registers[TRAIL_REGISTERS_MAX];
	char text[];
};

static struct trail_event *copy_event(const struct trail_event *event)
{
	size_t text_size = strlen(event->text) + 1;
	struct event_copy *copy = malloc(sizeof(*copy) + text_size);
	if (!copy)
		return NULL;
	copy->event = *event;
	copy->event.text = memcpy(copy->text, event->text, text_size);
	if (event->kind == TRAIL_EVENT_SIGNAL && event->signal.register_count)
		copy->event.signal.registers =
			memcpy(copy->registers, event->signal.registers,
			       event->signal.register_count * sizeof(*copy->registers));
	return &copy->event;
}

static struct queued_item *slot_of(const struct history_queue *queue, uint64_t number)
{
	return &queue->items[number % HISTORY_QUEUE_ITEMS];
}

static void release(struct history_item *item)
{
	values_release(&item->arguments);
	values_release(&item->returned);
	free((void *)item->event);
}

static void show_oldest(struct history_queue *queue)
{
	struct history_item *item = &slot_of(queue, queue->shown++)->item;
	if (!queue->stopped)
		queue->stopped = !queue->query->item(queue->query->context, item);
	release(item);
}

static void show_ready(struct history_queue *queue)
{
	while (queue->shown < queue->added && !slot_of(queue, queue->shown)->waits)
		show_oldest(queue);
}

uint64_t history_queue_add(struct history_queue *queue, const struct history_item *item, bool waits)
{
	struct queued_item queued = {*item, waits};
	queued.item.event = item->event ? copy_event(item->event) : NULL;
	if (!queue->items)
		queue->items = calloc(HISTORY_QUEUE_ITEMS, sizeof(*queue->items));
	if (!queue->items || (item->event && !queued.item.event)) {
		release(&queued.item);
		return 0;
	}
	if (queue->added - queue->shown == HISTORY_QUEUE_ITEMS)
		show_oldest(queue);
	*slot_of(queue, queue->added++) = queued;
	show_ready(queue);
	return queue->added;
}

bool history_queue_complete(struct history_queue *queue, uint64_t ticket,
			    const struct history_item *end)
{
	if (ticket <= queue->shown)
		return false;
	struct queued_item *queued = slot_of(queue, ticket - 1);
	queued->item.has_duration = end->has_duration;
	queued->item.duration = end->duration;
	queued->item.finished = end->finished;
	queued->item.returned = end->returned;
	queued->waits = false;
	show_ready(queue);
	return true;
}

void history_queue_finish(struct history_queue *queue)
{
	while (queue->shown < queue->added)
		show_oldest(queue);
	free(queue->items);
	queue->items = NULL;
}
