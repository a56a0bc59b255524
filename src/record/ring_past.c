#include "record/ring_past.h"

#include <stdlib.h>
#include <string.h>

#include "trail/event_codec.h"

struct unpacked {
	struct preface preface;
	struct trail_event events[PREFACE_SLOTS];
	uint64_t registers[TRAIL_REGISTERS_MAX]; /* only the one signal has any */
};

/* They are not in order of position, so each is encoded from a base of its own. */
static void unpack(const struct ring_past *past, struct unpacked *out)
{
	out->preface = (struct preface){0};
	struct bytes_in in = {past ? past->events : NULL, past ? past->size : 0, false};
	for (struct trail_event *event = out->events; in.left > 0; event++) {
		event_decode(&in, &(struct event_base){0}, event, out->registers);
		preface_note(&out->preface, event);
	}
}

struct trail_error *ring_past_extend(const struct ring_past *past, const struct trail_event *events,
				     size_t count, struct ring_past **out)
{
	struct unpacked unpacked;
	unpack(past, &unpacked);
	bool changed = false;
	for (size_t i = 0; i < count; i++)
		changed |= preface_note(&unpacked.preface, &events[i]);
	if (!changed) {
		*out = NULL;
		return NULL;
	}

	AUTO_BYTES struct bytes_out encoded = {0};
	for (unsigned slot = 0; slot < PREFACE_SLOTS; slot++)
		if (unpacked.preface.latest[slot])
			event_encode(&encoded, &(struct event_base){0},
				     unpacked.preface.latest[slot]);
	struct ring_past *extended =
		encoded.failed || !encoded.data ? NULL : malloc(sizeof(*extended) + encoded.size);
	if (!extended)
		return error_no_memory();
	*extended = (struct ring_past){.references = 1, .size = encoded.size};
	const struct trail_event *exit = unpacked.preface.latest[PREFACE_EXIT];
	const struct trail_event *context = unpacked.preface.latest[PREFACE_CONTEXT];
	if (exit && exit->exit.process && context)
		extended->ended_pid = context->context.pid;
	extended->has_crashed = unpacked.preface.latest[PREFACE_FATAL_SIGNAL] != NULL;
	memcpy(extended->events, encoded.data, encoded.size);
	*out = extended;
	return NULL;
}

struct trail_error *ring_past_write(const struct ring_past *past, struct trail_position at,
				    uint64_t time, struct trail_writer *writer)
{
	struct unpacked unpacked;
	unpack(past, &unpacked);
	return preface_write(&unpacked.preface, at, time, writer);
}

struct ring_past *ring_past_hold(struct ring_past *past)
{
	if (past)
		past->references++;
	return past;
}

void ring_past_drop(struct ring_past *past)
{
	if (past && --past->references == 0)
		free(past);
}
