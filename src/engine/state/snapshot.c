/* The memory of a process that was running before the recorder came. */
#include <sys/mman.h>

#include "engine/runtime/guest_memory.h"
#include "engine/state/shared.h"
#include "engine/state/state.h"

#define MAPPINGS_MAX 65536

static struct {
	uint64_t start;
	uint64_t end;
	uint32_t protection;
	bool is_shared;
} mappings[MAPPINGS_MAX];
static size_t mapping_count;

bool state_note_mapping(const struct attached_mapping *mapping)
{
	if (mapping_count == MAPPINGS_MAX)
		return false;
	mappings[mapping_count++] = (__typeof__(*mappings)){
		mapping->start, mapping->end, mapping->protection, mapping->is_shared};
	return true;
}

void state_forget_mappings(void)
{
	mapping_count = 0;
}

static void log_used_pages(struct thread *thread, uint64_t start, uint64_t end)
{
	static uint64_t page[PAGE_BYTES / sizeof(uint64_t)];
	for (uint64_t at = start; at < end && guest_read(page, at, PAGE_BYTES); at += PAGE_BYTES) {
		uint64_t bits = 0;
		for (size_t i = 0; i < sizeof(page) / sizeof(*page); i++)
			bits |= page[i];
		if (bits)
			state_log(thread, STATE_WRITE, (const uint64_t[]){at, STATE_BY_LOADING}, 2,
				  page, PAGE_BYTES);
	}
}

void state_log_snapshot(struct thread *thread, uint64_t vdso)
{
	shared_expose_all();
	for (size_t i = 0; state_is_on && i < mapping_count; i++) {
		uint64_t start = mappings[i].start;
		uint64_t end = mappings[i].end;
		STATE_LOG(thread, STATE_MAP, start, end - start);
		if (mappings[i].is_shared)
			ranges_set(&shared_ranges,
				   (struct range){start, end, mappings[i].protection});
		else if (mappings[i].protection)
			log_used_pages(thread, start, end);
	}
	state_log_access(thread, 0, (uint64_t)1 << 47);
	state_add_vdso(thread, vdso);
}
