/* What triggers do: switch the recording on and off, take snapshots, and time calls. */
#include <backtrail/control.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

#include "base/array.h"
#include "engine/bell.h"
#include "isa/linux.h"
#include "record/server.h"
#include "trail/lock.h"

#define FLUSH_PATIENCE_SECONDS 1
#define SPANS_MAX 65536
#define WHY_BYTES (WHEN_NAME_BYTES + 128)

uint32_t recording_armed(const struct recording *recording)
{
	const uint32_t *of_action = recording->triggers.of_action;
	return of_action[recording->is_on ? TRIGGER_STOP : TRIGGER_START] |
	       (store_takes_snapshots(recording->store) ? of_action[TRIGGER_SNAPSHOT] : 0) |
	       of_action[TRIGGER_TIMING];
}

static void switch_recording(struct recording *recording, bool on)
{
	HOLD_LOCK(&recording->lock);
	if (recording->is_on == on)
		return;
	recording->is_on = on;
	for (struct server *server = recording->servers; server; server = server->next) {
		struct channel *channel = server->segment.channel;
		SHARED_STORE(channel->armed, recording_armed(recording));
		if (!gate_switch(&server->reader.gate, channel, on))
			store_fail(recording->store, error_no_memory());
	}
}

void server_set_may_hold_history(struct server *server, bool may)
{
	HOLD_LOCK(&server->recording->lock);
	server->may_hold_history = may;
	recording_wake_debugger(server->recording);
	if (server->flushes_done != server->recording->flushes_wanted)
		pthread_cond_broadcast(&server->recording->flushed);
}

void server_flush_if_wanted(struct server *server)
{
	struct recording *recording = server->recording;
	uint32_t wanted = recording->flushes_wanted;
	if (server->flushes_done == wanted)
		return;
	bool is_parked = SHARED_LOAD(server->segment.channel->debug.is_parked);
	log_reader_drain(&server->reader, is_parked ? LOG_END_FINAL : LOG_END_GROWING);
	stream_flush(&server->stream);
	HOLD_LOCK(&recording->lock);
	server->flushes_done = wanted;
	pthread_cond_broadcast(&recording->flushed);
}

static bool all_have_flushed(const struct recording *recording, uint32_t wanted)
{
	for (const struct server *server = recording->servers; server; server = server->next) {
		if (server->may_hold_history && (int32_t)(server->flushes_done - wanted) < 0)
			return false;
	}
	return true;
}

void recording_flush(struct recording *recording, unsigned seconds)
{
	struct timespec deadline;
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += seconds;
	HOLD_LOCK(&recording->lock);
	uint32_t wanted = ++recording->flushes_wanted;
	servers_hurry(recording, NULL);
	while (!all_have_flushed(recording, wanted) &&
	       pthread_cond_clockwait(&recording->flushed, &recording->lock, CLOCK_MONOTONIC,
				      &deadline) == 0)
		;
}

static void take_snapshot(struct recording *recording, const char *why, uint32_t stream,
			  bool is_final)
{
	if (!is_final && !store_takes_snapshots(recording->store))
		return;
	recording_flush(recording, FLUSH_PATIENCE_SECONDS);
	store_snapshot(recording->store, why, stream, is_final);
	HOLD_LOCK(&recording->lock);
	for (struct server *server = recording->servers; server; server = server->next)
		SHARED_STORE(server->segment.channel->armed, recording_armed(recording));
}

/* The stream ends exactly here in the snapshot. `server` may be NULL. */
static void snapshot_for(struct recording *recording, struct server *server, const char *why)
{
	if (!server || !store_takes_snapshots(recording->store)) {
		take_snapshot(recording, why, 0, false);
		return;
	}
	bool was_serving = server->may_hold_history;
	stream_flush(&server->stream);
	server_set_may_hold_history(server, false);
	take_snapshot(recording, why, server->stream.id, false);
	server_set_may_hold_history(server, was_serving);
}

static void fire(struct recording *recording, struct server *server, uint32_t fired)
{
	struct triggers *triggers = &recording->triggers;
	bool starts = fired & triggers->of_action[TRIGGER_START];
	bool stops = fired & triggers->of_action[TRIGGER_STOP];
	uint32_t snapshots = fired & triggers->of_action[TRIGGER_SNAPSHOT];
	triggers->fired |= fired;
	if (snapshots)
		snapshot_for(recording, server, triggers->items[__builtin_ctz(snapshots)].text);
	if (starts || stops)
		switch_recording(recording, starts && stops ? !recording->is_on : starts);
}

void recording_fire(struct recording *recording, uint32_t triggers)
{
	fire(recording, NULL, triggers);
}

static void judge_call(struct server *server, const struct span *span)
{
	struct triggers *triggers = &server->recording->triggers;
	uint64_t nanoseconds = server->stream.time - span->time;
	uint64_t instructions = stream_position(&server->stream).index - span->index;
	FOR_EACH_TRIGGER (index, span->triggers & triggers->of_kind[WHEN_SLOW_CALL]) {
		const struct when *limit = &triggers->items[index].when;
		if (limit->nanoseconds ? nanoseconds <= limit->nanoseconds
				       : instructions <= limit->instructions)
			continue;
		char why[WHY_BYTES];
		snprintf(why, sizeof(why),
			 "%s, from %u:%" PRIu64 ", took %.3f ms and %" PRIu64 " instructions",
			 limit->function, server->stream.id, span->index, (double)nanoseconds / 1e6,
			 instructions);
		triggers->fired |= 1u << index;
		snapshot_for(server->recording, server, why);
		return;
	}
}

static void add_anchor(struct server *server)
{
	if (server->recording->settings.logs_clocks && !server->stream.timed &&
	    log_reader_keeps(&server->reader))
		stream_add_anchor(&server->stream);
}

/* Calls that longjmp left, or that wait in other coroutines, lie in between. Tail calls share one
 * return. */
static void end_spans(struct server *server, uint64_t stack_pointer)
{
	bool has_ended_one = false;
	for (size_t i = server->span_count; i-- > 0;) {
		struct span span = server->spans[i];
		if (span.stack_pointer + sizeof(uint64_t) != stack_pointer) {
			if (has_ended_one)
				return;
			continue;
		}
		memmove(server->spans + i, server->spans + i + 1,
			(--server->span_count - i) * sizeof(span));
		if (!has_ended_one)
			add_anchor(server);
		has_ended_one = true;
		judge_call(server, &span);
	}
}

/* A call that was left has its stack slot taken by a later one, and must not get its return. */
static void forget_left_spans(struct server *server, struct record_probe probe)
{
	size_t kept = server->span_count > SPANS_MAX ? server->span_count - SPANS_MAX / 2 : 0;
	if (kept) {
		memmove(server->spans, server->spans + kept,
			SPANS_MAX / 2 * sizeof(*server->spans));
		server->span_count = SPANS_MAX / 2;
	}
	while (!probe.is_jump && server->span_count &&
	       server->spans[server->span_count - 1].stack_pointer == probe.stack_pointer)
		server->span_count--;
}

static void begin_span(struct server *server, struct record_probe probe)
{
	forget_left_spans(server, probe);
	if (!ARRAY_RESERVE(server->spans, server->span_capacity, server->span_count + 1)) {
		store_fail(server->recording->store, error_no_memory());
		return;
	}
	add_anchor(server);
	server->spans[server->span_count++] =
		(struct span){probe.stack_pointer, server->stream.time,
			      stream_position(&server->stream).index, probe.triggers};
}

static void on_probe(struct log_reader *reader, struct record_probe probe)
{
	struct server *server = server_of(reader);
	struct triggers *triggers = &server->recording->triggers;
	uint32_t snapshots =
		probe.triggers & triggers->of_action[TRIGGER_SNAPSHOT] & ~triggers->plan.spans;
	if (probe.is_return)
		end_spans(server, probe.stack_pointer);
	if (probe.triggers & triggers->plan.switches) {
		fire(server->recording, server, probe.triggers & triggers->plan.switches);
		gate_advance(&reader->gate, GATE_NO_SWITCH - 1);
	}
	if (probe.triggers & triggers->plan.spans)
		begin_span(server, probe);
	server->snapshot_triggers |= snapshots;
	reader->snapshot_follows_run |= snapshots != 0;
}

static void on_snapshot(struct log_reader *reader)
{
	struct server *server = server_of(reader);
	reader->snapshot_follows_run = false;
	fire(server->recording, server, server->snapshot_triggers);
	server->snapshot_triggers = 0;
}

static void on_control(struct log_reader *reader, uint32_t action, const char *text)
{
	struct server *server = server_of(reader);
	struct recording *recording = server->recording;
	if (action == BACKTRAIL_START)
		recording->triggers.fired |= recording->triggers.of_kind[WHEN_MANUAL];
	if (action == BACKTRAIL_START || action == BACKTRAIL_STOP)
		switch_recording(recording, action == BACKTRAIL_START);
	else if (action == BACKTRAIL_SNAPSHOT && recording->options->ring_bytes)
		snapshot_for(recording, server, text[0] ? text : "backtrail_snapshot()");
	else if (action == BACKTRAIL_SNAPSHOT || action == BACKTRAIL_MARK)
		stream_add_event(reader->stream,
				 &(struct trail_event){.kind = TRAIL_EVENT_MARK, .text = text});
}

static void on_event(struct log_reader *reader, const struct trail_event *event)
{
	struct server *server = server_of(reader);
	struct triggers *triggers = &server->recording->triggers;
	if (event->kind == TRAIL_EVENT_MAP)
		triggers_note_mapping(triggers, event->map.address, event->map.size);
	if (event->kind != TRAIL_EVENT_SIGNAL)
		return;
	uint32_t fired = triggers_of_signal(triggers, event->signal.number);
	bool was_kept = log_reader_keeps(reader);
	if (!fired)
		return;
	fire(server->recording, server, fired);
	gate_advance(&reader->gate, GATE_NO_SWITCH - 1);
	if (!was_kept && log_reader_keeps(reader) && event->signal.handler)
		stream_add_event(reader->stream, event);
}

static void on_end_of_state(struct log_reader *reader, const char *why)
{
	const struct recording *recording = server_of(reader)->recording;
	struct trail_position at = stream_position(reader->stream);
	char message[512];
	snprintf(message, sizeof(message),
		 "the state of process %u ends at %u:%" PRIu64
		 ", since %s; its flow is still recorded",
		 reader->task.ids.pid, at.stream, at.index, why);
	if (!recording->detaching && !(recording->debugger && recording->debugger->is_pausing))
		recording->options->notify(message);
}

const struct log_listener server_listener = {
	server_add_lost_child, on_probe, on_control, on_event, on_snapshot, on_end_of_state};

void recording_note_end_of_process(struct recording *recording, const struct process *process,
				   uint32_t stream)
{
	if (process->is_first && recording->options->pid && process->has_exited)
		recording->wait_status = W_EXITCODE(process->exit.code, process->exit.signal);
	if (!process->exit.signal || !recording->triggers.of_kind[WHEN_CRASH])
		return;
	const char *name = linux_signal_name(process->exit.signal);
	char why[WHY_BYTES];
	snprintf(why, sizeof(why), "a crash by %s", name ? name : "a signal");
	take_snapshot(recording, why, stream, process->is_first);
	if (process->is_first)
		recording->has_final_snapshot = true;
}

void recording_note_end(struct recording *recording)
{
	if (recording->triggers.of_kind[WHEN_EXIT] && !recording->has_final_snapshot)
		take_snapshot(recording, recording->detaching ? "detaching" : "the exit", 0, true);
}
