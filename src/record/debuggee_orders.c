/* Having a parked thread read and change its process. */
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "engine/bell.h"
#include "record/debuggee_parts.h"
#include "trail/lock.h"

enum progress {
	THREAD_IS_GONE,
	THREAD_IS_BUSY,
	THREAD_IS_DONE,
};

static enum progress poke(struct debuggee *debuggee, uint32_t tid, bool gives_order)
{
	HOLD_LOCK(&debuggee->recording.lock);
	struct server *server = debuggee_find_held(debuggee, tid);
	if (!server || debuggee->selected->has_ended)
		return THREAD_IS_GONE;
	struct debug_mailbox *mailbox = mailbox_of(server);
	if (!gives_order)
		return SHARED_LOAD(mailbox->has_order) ? THREAD_IS_BUSY : THREAD_IS_DONE;
	SHARED_STORE(mailbox->has_order, 1);
	bell_ring(&mailbox->bell);
	return THREAD_IS_BUSY;
}

struct trail_error *debuggee_order(struct debuggee *debuggee, uint32_t tid,
				   struct debug_order order, size_t *out)
{
	struct debug_area *area = debuggee->link.area;
	area->order = order;
	enum progress progress = poke(debuggee, tid, true);
	while (progress == THREAD_IS_BUSY) {
		uint32_t seen = bell_read(&area->debugger_bell);
		progress = poke(debuggee, tid, false);
		if (progress == THREAD_IS_BUSY)
			bell_wait(&area->debugger_bell, seen, DEBUGGEE_POLL_MICROSECONDS);
	}
	if (progress == THREAD_IS_GONE)
		return error_new(TRAIL_ERROR_RANGE, "thread %" PRIu32 " has ended", tid);
	int64_t result = area->result;
	if (result < 0)
		return error_system((int)-result, "thread %" PRIu32 " refused", tid);
	if (out)
		*out = MIN((size_t)result, order.size);
	return NULL;
}

struct trail_error *debuggee_read(struct debuggee *debuggee, uint32_t tid, uint64_t address,
				  void *bytes, size_t size, size_t *done)
{
	size_t total = 0;
	for (size_t got = DEBUG_DATA_BYTES; total < size && got == DEBUG_DATA_BYTES; total += got) {
		struct debug_order order = {DEBUG_READ, address + total,
					    MIN(size - total, DEBUG_DATA_BYTES)};
		struct trail_error *err = debuggee_order(debuggee, tid, order, &got);
		if (err)
			return err;
		memcpy((uint8_t *)bytes + total, debuggee->link.area->data.bytes, got);
	}
	*done = total;
	return NULL;
}

struct trail_error *debuggee_write(struct debuggee *debuggee, uint32_t tid, uint64_t address,
				   const void *bytes, size_t size, size_t *done)
{
	size_t total = 0;
	for (size_t put = DEBUG_DATA_BYTES; total < size && put == DEBUG_DATA_BYTES; total += put) {
		struct debug_order order = {DEBUG_WRITE, address + total,
					    MIN(size - total, DEBUG_DATA_BYTES)};
		memcpy(debuggee->link.area->data.bytes, (const uint8_t *)bytes + total, order.size);
		struct trail_error *err = debuggee_order(debuggee, tid, order, &put);
		if (err)
			return err;
	}
	*done = total;
	return NULL;
}

static struct trail_error *give_plain_order(struct debuggee *debuggee, uint32_t tid,
					    enum debug_order_kind kind)
{
	return debuggee_order(debuggee, tid, (struct debug_order){.kind = kind}, NULL);
}

struct trail_error *debuggee_get_registers(struct debuggee *debuggee, uint32_t tid,
					   struct machine_thread *out)
{
	struct trail_error *err = give_plain_order(debuggee, tid, DEBUG_GET_REGISTERS);
	if (!err)
		*out = debuggee->link.area->data.thread;
	return err;
}

struct trail_error *debuggee_set_registers(struct debuggee *debuggee, uint32_t tid,
					   const uint64_t registers[STATE_REGISTER_COUNT])
{
	struct machine_thread *thread = &debuggee->link.area->data.thread;
	memcpy(thread->registers, registers, sizeof(thread->registers));
	return give_plain_order(debuggee, tid, DEBUG_SET_REGISTERS);
}

struct trail_error *debuggee_set_vectors(struct debuggee *debuggee, uint32_t tid,
					 const uint8_t vectors[XSAVE_BYTES])
{
	memcpy(debuggee->link.area->data.thread.vectors, vectors, XSAVE_BYTES);
	return give_plain_order(debuggee, tid, DEBUG_SET_VECTORS);
}
