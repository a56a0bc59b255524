#include <stdlib.h>
#include <string.h>

#include "hardware/track_inside.h"
#include "trail/flow_aliases.h"

bool task_equals(const struct task *a, const struct task *b)
{
	return a->pid == b->pid && a->tid == b->tid && a->privilege == b->privilege &&
	       a->cpu == b->cpu && a->address_space == b->address_space && a->guest == b->guest &&
	       a->space == b->space && strncmp(a->name, b->name, sizeof(a->name)) == 0;
}

static void open_room(struct track *track)
{
	size_t room = 0;
	track->next = track->unsettled = flow_encoder_room(track->encoder, &room);
	track->limit = track->next + (room > TRACK_SLACK ? room - TRACK_SLACK : 0);
	if (track->limit - track->next > TRACK_ROOM_MAX)
		track->limit = track->next + TRACK_ROOM_MAX;
}

struct trail_error *track_create(struct builder *builder, uint32_t stream, struct track **out)
{
	struct track *track = calloc(1, sizeof(*track));
	if (!track)
		return error_no_memory();
	struct trail_error *err = flow_encoder_create(&track->encoder);
	if (err) {
		free(track);
		return err;
	}
	track->writer = (struct piece_writer){.builder = builder, .stream = stream};
	open_room(track);
	*out = track;
	return NULL;
}

void track_destroy(struct track *track)
{
	if (!track)
		return;
	flow_encoder_destroy(track->encoder);
	piece_release(&track->piece);
	piece_writer_release(&track->writer);
	trail_error_destroy(track->failure);
	free(track->ranges);
	free(track);
}

void track_fail(struct track *track, struct trail_error *error)
{
	if (track->failure)
		trail_error_destroy(error);
	else
		track->failure = error;
}

static void settle(struct track *track)
{
	struct flow_written written = {
		.steps = (size_t)(track->next - track->unsettled),
		.instructions = track->instructions - track->settled_instructions,
	};
	flow_encoder_advance(track->encoder, written);
	track->settled_instructions = track->instructions;
	open_room(track);
}

static void end_chunk(struct track *track)
{
	if (flow_encoder_instructions(track->encoder) == 0)
		return;
	struct flow_payload payload = {0};
	track_fail(track, flow_encoder_finish(track->encoder, 0, &payload));
	struct piece_flow flow = {payload.instructions, payload.size};
	put_bytes(&track->piece.flows, &flow, sizeof(flow));
	put_bytes(&track->piece.payloads, payload.bytes, payload.size);
	open_room(track);
}

void track_make_room(struct track *track)
{
	settle(track);
	if (flow_encoder_is_full(track->encoder) || track->next >= track->limit)
		end_chunk(track);
}

static void add_event(struct track *track, const struct trail_event *event)
{
	struct piece_event kept = {*event, track->piece.texts.size};
	kept.event.position.index = track->instructions;
	kept.event.time = track->time;
	if (event->kind == TRAIL_EVENT_SIGNAL || event->kind == TRAIL_EVENT_SIGNAL_RETURN)
		kept.event.signal.register_count = 0;
	put_string(&track->piece.texts, event->text);
	put_bytes(&track->piece.events, &kept, sizeof(kept));
}

static void add_context(struct track *track, const struct task *task)
{
	track->owes_switch = false;
	add_event(track, &(struct trail_event){.kind = TRAIL_EVENT_CONTEXT,
					       .text = task->name,
					       .context = {.pid = task->pid,
							   .tid = task->tid,
							   .privilege = task->privilege,
							   .cpu = task->cpu,
							   .address_space = task->address_space,
							   .guest = task->guest}});
}

/* A task that leaves no trace is left out, but readers must see that the one before it stopped. */
static void pay_switch(struct track *track)
{
	if (track->owes_switch)
		add_context(track, &(struct task){.cpu = track->task.cpu});
}

void track_enter(struct track *track, const struct task *task)
{
	if (task_equals(task, &track->task))
		return;
	pay_switch(track);
	track->owes_switch = track->task.pid || track->task.tid || track->task.address_space;
	track->task = *task;
	track->task.name[sizeof(task->name) - 1] = '\0';
	track->is_announced = false;
	if (!task->pid && !task->tid && !task->address_space && track->owes_switch)
		track_announce(track);
}

void track_announce(struct track *track)
{
	if (!track->is_announced)
		add_context(track, &track->task);
	track->is_announced = true;
}

void track_time(struct track *track, uint64_t time)
{
	if (time)
		track_stamp(track, track->instructions, time > track->time ? time : track->time);
}

void track_event(struct track *track, const struct trail_event *event)
{
	if (event->time > track->time)
		track_time(track, event->time);
	track_announce(track);
	add_event(track, event);
}

bool track_ends_in_gap(const struct track *track, enum trail_gap_reason reason)
{
	const struct bytes_out *events = &track->piece.events;
	if (!track->is_announced || !events->size)
		return false;
	const struct piece_event *latest =
		(const void *)(events->data + events->size - sizeof(*latest));
	return latest->event.kind == TRAIL_EVENT_GAP && latest->event.gap.reason == reason &&
	       latest->event.position.index == track->instructions;
}

void track_gap(struct track *track, enum trail_gap_reason reason, const char *why)
{
	if (!track_ends_in_gap(track, reason))
		track_event(track, &(struct trail_event){.kind = TRAIL_EVENT_GAP,
							 .text = why,
							 .gap.reason = reason});
}

static void end_piece(struct track *track)
{
	pay_switch(track);
	settle(track);
	end_chunk(track);
	track->instructions = track->settled_instructions = 0;
}

struct trail_error *track_take(struct track *track, struct piece *piece)
{
	end_piece(track);
	struct piece finished = track->piece;
	track->piece = *piece;
	piece_clear(&track->piece);
	*piece = finished;
	track->is_announced = false;
	return track->failure ? error_copy(track->failure) : NULL;
}

struct trail_error *track_flush(struct track *track)
{
	end_piece(track);
	if (!track->failure)
		track->failure = piece_write(&track->writer, &track->piece);
	piece_clear(&track->piece);
	return track->failure ? error_copy(track->failure) : NULL;
}

struct track_totals track_totals(const struct track *track)
{
	return track->writer.totals;
}
