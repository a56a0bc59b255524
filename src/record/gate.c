#include "record/gate.h"

#include <string.h>

#include "base/array.h"
#include "engine/bell.h"
#include "record/log_items.h"
#include "trail/lock.h"

void gate_init(struct gate *gate, bool is_open)
{
	*gate = (struct gate){is_open, GATE_NO_SWITCH, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void gate_release(struct gate *gate)
{
	free(gate->switches);
}

/* A run that is under way is kept, whichever way the switch goes. */
static uint64_t find_log_end(struct gate *gate, struct channel *channel, bool opens)
{
	uint64_t buffer = SHARED_LOAD(channel->buffers_filled);
	uint64_t start = buffer * LOG_BUFFER_WORDS;
	/* The thread waits for room, and its next buffer still holds an earlier one's words. */
	if (buffer - SHARED_LOAD(channel->buffers_drained) >= LOG_BUFFERS)
		return start;
	const uint32_t *words = channel_buffer(channel, buffer);
	size_t last = log_last_item(
		words, gate->scanned - start < LOG_BUFFER_WORDS ? gate->scanned - start : 0);
	uint32_t word = SHARED_LOAD(words[last]);

	/* If it has moved on, the reader may have been clearing what we read. */
	uint64_t now = SHARED_LOAD(channel->buffers_filled);
	if (now != buffer)
		return now * LOG_BUFFER_WORDS;
	gate->scanned = start + last;
	bool is_run = log_is_flow(word) && (word & 0xff) < STAMP_SECOND;
	return start + last + (word && !(opens && is_run));
}

bool gate_switch(struct gate *gate, struct channel *channel, bool opens)
{
	HOLD_LOCK(&gate->lock);
	uint64_t place = find_log_end(gate, channel, opens);
	while (gate->count > gate->first && gate->switches[gate->count - 1].place >= place)
		gate->count--;
	if (gate->first > gate->count / 2) {
		gate->count -= gate->first;
		memmove(gate->switches, gate->switches + gate->first,
			gate->count * sizeof(*gate->switches));
		gate->first = 0;
	}
	if (!ARRAY_RESERVE(gate->switches, gate->capacity, gate->count + 1))
		return false;
	gate->switches[gate->count++] = (struct gate_switch){place, opens};
	gate->next = gate->switches[gate->first].place;
	return true;
}

uint64_t gate_advance(struct gate *gate, uint64_t place)
{
	uint64_t next = gate->next;
	if (place < next)
		return next;
	HOLD_LOCK(&gate->lock);
	while (gate->first < gate->count && gate->switches[gate->first].place <= place)
		gate->is_open = gate->switches[gate->first++].opens;
	next = gate->first < gate->count ? gate->switches[gate->first].place : GATE_NO_SWITCH;
	gate->next = next;
	return next;
}
