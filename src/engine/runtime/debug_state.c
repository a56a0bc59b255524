/* Ending the state when the debugger pauses the recording, and beginning it again. */
#include <errno.h>

#include "engine/runtime/channel.h"
#include "engine/runtime/debug.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/settings.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"
#include "engine/state/turn.h"
#include "engine/state/views.h"

void debug_end_state(struct thread *thread)
{
	state_end(thread, "the debugger stopped the recording");
	state_log_leaving(thread);
}

static bool note(struct debug_mapping mapping, uint64_t start, uint64_t end)
{
	struct attached_mapping part;
	part.start = start > mapping.start ? start : mapping.start;
	part.end = end < mapping.end ? end : mapping.end;
	part.protection = mapping.protection;
	part.is_shared = mapping.is_shared;
	return part.start >= part.end || state_note_mapping(&part);
}

/* Other mappings of the runtime's are copied along with the program's, and do no harm. */
static bool note_unless_ours(struct debug_mapping mapping)
{
	if (mapping.is_shared && (channel_is_ours(mapping.start) || debug_shares(mapping.start)))
		return true;
	return note(mapping, 0, RUNTIME_START) &&
	       note(mapping, page_up((uint64_t)runtime_end), cache_start()) &&
	       note(mapping, page_up(cache_start() + cache_size()), UINT64_MAX);
}

long debug_note_mappings(struct debug_order order)
{
	bool fits = order.size <= DEBUG_MAPPINGS_MAX;
	if (!order.address)
		state_forget_mappings();
	space_lock();
	for (size_t i = 0; fits && i < order.size; i++)
		fits = note_unless_ours(debug_area->data.mappings[i]);
	space_unlock();
	return fits ? 0 : -ENOMEM;
}

/* Code that was translated since an exec in the pause does not stop at what must be observed. */
long debug_begin_state(struct thread *thread, uint64_t vdso)
{
	space_lock();
	settings.logs_state = true;
	cache_forget_all();
	space_unlock();
	shared_ranges.count = view_ranges.count = 0;
	shared_ranges.overflowed = view_ranges.overflowed = false;
	turn_start_over(thread);
	state_begin_image(thread);
	state_log_snapshot(thread, vdso);
	state_log_everything(thread);
	return 0;
}

void debug_join_state(struct thread *thread)
{
	turn_take(thread);
	state_log_everything(thread);
}
