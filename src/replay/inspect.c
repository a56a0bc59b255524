/* Looking at a session's registers and memory. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "replay/session.h"

struct trail_error *session_registers(struct replayer *replayer, const struct session *session,
				      uint32_t stream, struct trail_registers *out)
{
	const struct schedule *schedule = &session->schedule;
	struct machines *machines = &replayer->machines;
	size_t at = image_thread_of(schedule->image, stream);
	if (at == schedule->image->thread_count || schedule->threads[at].phase != THREAD_LIVING)
		return error_new(TRAIL_ERROR_RANGE,
				 "stream %" PRIu32
				 " is not a living thread of the process at this position",
				 stream);
	struct trail_error *err =
		ORDER(machines, session->machine, ORDER_REGISTERS, schedule->threads[at].slot);
	err = err ? err : machines_flush(machines);
	if (err)
		return err;

	const struct machine_thread *thread = (const void *)machines->area->output;
	assert(thread);
	registers_unpack(&machines->area->processor, thread->registers, thread->vectors, out);
	return NULL;
}

struct trail_error *session_read(struct replayer *replayer, const struct session *session,
				 uint64_t address, void *bytes, size_t size)
{
	struct machines *machines = &replayer->machines;
	for (size_t done = 0, step; done < size; done += step) {
		step = size - done < MACHINE_OUTPUT_BYTES ? size - done : MACHINE_OUTPUT_BYTES;
		struct trail_error *err =
			ORDER(machines, session->machine, ORDER_READ, address + done, step);
		err = err ? err : machines_flush(machines);
		if (err)
			return err;
		memcpy((uint8_t *)bytes + done, machines->area->output, step);
	}
	return NULL;
}
