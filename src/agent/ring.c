#include "agent/ring.h"

static bool drop_oldest(struct agent_experiment *experiment)
{
	struct agent_ring *ring = &experiment->ring;
	struct agent_bytes run = {experiment->buffer + ring->first, ring->wrap - ring->first};
	struct agent_bytes blocks;
	struct agent_frame frame;
	if (!agent_take_frame(&run, &frame, &blocks))
		return false;
	ring->frames--;
	ring->first += frame.size;
	if (run.size == 0)
		ring->first = ring->wrap = 0;
	return true;
}

enum agent_error agent_draft_reserve(struct agent_draft *draft, uint64_t size, uint8_t **room)
{
	struct agent_experiment *experiment = draft->experiment;
	struct agent_ring *ring = &experiment->ring;
	uint64_t needed = draft->size + size, start = ring->next;
	if (needed > ring->size || needed > AGENT_FRAME_MAX)
		return AGENT_ERROR_FULL;
	if (start > ring->size || ring->wrap > ring->size || ring->first > ring->wrap)
		return AGENT_ERROR_DAMAGED;

	while (ring->next + needed > (ring->wrap ? ring->first : ring->size)) {
		if (!ring->circular)
			return AGENT_ERROR_FULL;
		if (!ring->wrap) {
			ring->wrap = ring->next;
			ring->next = 0;
		} else if (!drop_oldest(experiment)) {
			return AGENT_ERROR_DAMAGED;
		}
	}
	if (ring->next != start)
		__builtin_memmove(experiment->buffer, experiment->buffer + start, draft->size);
	*room = experiment->buffer + ring->next + draft->size;
	return AGENT_OK;
}

void agent_draft_commit(const struct agent_draft *draft, struct agent_frame header)
{
	struct agent_ring *ring = &draft->experiment->ring;
	header.size = (uint32_t)draft->size;
	__builtin_memcpy(draft->experiment->buffer + ring->next, &header, sizeof header);
	ring->frames++;
	ring->created++;
	__atomic_store_n(&ring->next, ring->next + draft->size, __ATOMIC_RELEASE);
}
