/* Stopping and starting the recording of a debuggee's threads. */
#include <inttypes.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "record/debuggee_parts.h"
#include "record/target.h"
#include "trail/lock.h"

static struct trail_error *order_each(struct debuggee *debuggee,
				      const struct debuggee_thread *threads, size_t count,
				      enum debug_order_kind kind)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < count; i++)
		err = debuggee_order(debuggee, threads[i].tid, (struct debug_order){.kind = kind},
				     NULL);
	return err;
}

static struct trail_error *end_state(struct debuggee *debuggee,
				     const struct debuggee_thread *threads, size_t count)
{
	debuggee->link.is_pausing = true;
	struct trail_error *err = order_each(debuggee, threads, count, DEBUG_END_STATE);
	debuggee_flush(debuggee);
	debuggee->link.is_pausing = false;
	return err;
}

static struct trail_error *send_mappings(struct debuggee *debuggee, uint32_t tid, uint64_t *vdso)
{
	struct target_mappings mappings = {.wants_all = true};
	struct trail_error *err = target_read_mappings((pid_t)tid, -1, &mappings);
	AUTO_FREE struct attached_mapping *items = mappings.items;
	for (size_t sent = 0, count; !err && sent < mappings.count; sent += count) {
		count = MIN(mappings.count - sent, DEBUG_MAPPINGS_MAX);
		for (size_t i = 0; i < count; i++) {
			const struct attached_mapping *item = &items[sent + i];
			debuggee->link.area->data.mappings[i] = (struct debug_mapping){
				item->start, item->end, item->protection, item->is_shared};
		}
		err = debuggee_order(debuggee, tid,
				     (struct debug_order){DEBUG_NOTE_MAPPINGS, sent, count}, NULL);
	}
	*vdso = mappings.vdso;
	return err;
}

/* Returns false unless every thread of the address space is parked, and recorded. */
static bool start_new_space(struct debuggee *debuggee)
{
	struct space *space = NULL;
	unsigned count = 0;
	HOLD_LOCK(&debuggee->recording.lock);
	FOR_EACH_DEBUGGED (server, debuggee) {
		space = server->space;
		count += server->is_held && !server->is_paused;
	}
	if (!space || count != space->users)
		return false;
	space_start_again(space);
	return true;
}

static struct trail_error *begin_state(struct debuggee *debuggee,
				       const struct debuggee_thread *threads, size_t count)
{
	uint64_t vdso = 0;
	struct trail_error *err = end_state(debuggee, threads, count);
	err = err ? err : send_mappings(debuggee, threads->tid, &vdso);
	if (err || !start_new_space(debuggee))
		return err;
	err = debuggee_order(debuggee, threads->tid,
			     (struct debug_order){DEBUG_BEGIN_STATE, vdso, 0}, NULL);
	return err ? err : order_each(debuggee, threads + 1, count - 1, DEBUG_JOIN_STATE);
}

/* Starting all takes in the children that were born while it was off. Returns how many of the
 * debugged threads are then paused. */
static size_t switch_gates(struct debuggee *debuggee, uint32_t tid, bool is_on)
{
	struct recording *recording = &debuggee->recording;
	size_t paused = 0;
	HOLD_LOCK(&recording->lock);
	for (struct server *server = recording->servers; server; server = server->next) {
		bool is_debugged = debuggee_next_server(debuggee, server) == server;
		bool is_meant =
			tid ? is_debugged && mailbox_of(server)->tid == tid : is_debugged || is_on;
		if (is_meant && server->is_paused == is_on) {
			server->is_paused = !is_on;
			if (!gate_switch(&server->reader.gate, server->segment.channel, is_on))
				store_fail(recording->store, error_no_memory());
		}
		paused += is_debugged && server->is_paused;
	}
	return paused;
}

struct trail_error *debuggee_set_recording(struct debuggee *debuggee, uint32_t tid, bool is_on)
{
	const struct debuggee_thread *threads = NULL;
	size_t count = 0;
	size_t changing = 0;
	bool is_known = false;
	struct trail_error *err = debuggee_threads(debuggee, &threads, &count);
	for (size_t i = 0; i < count; i++) {
		is_known |= !tid || threads[i].tid == tid;
		changing += (!tid || threads[i].tid == tid) && threads[i].is_paused == is_on;
	}
	if (!err && !is_known)
		err = error_new(TRAIL_ERROR_RANGE, "there is no such thread");
	if (err)
		return err;
	debuggee_flush(debuggee);
	if (changing && !is_on && (err = end_state(debuggee, threads, count)))
		return err;
	size_t paused = switch_gates(debuggee, tid, is_on);
	if (paused || !debuggee->options.logs_state || debuggee_has_state(debuggee))
		return NULL;
	err = begin_state(debuggee, threads, count);
	return err ? error_wrap(err, "only the flow is recorded from here") : NULL;
}
