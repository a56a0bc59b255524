#include "engine/machine/pages.h"

#include <sys/mman.h>

#include "engine/machine/machine.h"
#include "engine/page_protocol.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/regions.h"
#include "engine/sys.h"

#define OPENINGS_MAX ((size_t)1 << 20)

/* Each is a page's address plus the kind of its note. One that is read, then written, has two. */
static uint64_t *openings;
static size_t opening_count;
static size_t first_fetch = SIZE_MAX;
static bool sends_bytes;

static void send_note(uint64_t page, enum page_note_kind kind)
{
	struct page_note note = {page, machine_progress.index, machine_progress.stream, kind};
	machine_send((const uint32_t *)&note, sizeof(note) / sizeof(uint32_t));
	if (sends_bytes)
		machine_send((const uint32_t *)page, PAGE_BYTES / sizeof(uint32_t));
}

static void close_within(uint64_t start, uint64_t size)
{
	size_t kept = 0;
	for (size_t i = 0; i < opening_count; i++) {
		if (page_down(openings[i]) - start < size &&
		    openings[i] % PAGE_BYTES == PAGE_BEFORE_WRITE && sends_bytes)
			send_note(page_down(openings[i]), PAGE_AFTER_WRITES);
	}
	for (size_t i = 0; i < opening_count; i++) {
		if (page_down(openings[i]) - start < size)
			SYS(mprotect, page_down(openings[i]), PAGE_BYTES, PROT_NONE);
		else
			openings[kept++] = openings[i];
	}
	opening_count = kept;
	first_fetch = first_fetch == SIZE_MAX ? SIZE_MAX : 0;
}

void pages_close_all(void)
{
	close_within(0, UINT64_MAX);
}

void pages_add(uint64_t start, uint64_t size)
{
	if (openings && machine_is_guests(start, size))
		SYS(mprotect, start, size, PROT_NONE);
}

bool pages_track(const uint64_t *fields)
{
	if (!openings) {
		long room = runtime_map(OPENINGS_MAX * sizeof(*openings), PROT_READ | PROT_WRITE);
		if (sys_failed(room))
			return false;
		openings = (uint64_t *)room;
		sends_bytes = fields[2];
		/* So that all the code that runs is fetched again. */
		if (sends_bytes && cache_start())
			cache_forget_all();
	}
	pages_add(fields[0], fields[1]);
	return true;
}

void pages_before_entry(uint8_t kind, const uint64_t *fields)
{
	if (!openings || (kind != STATE_MAP && kind != STATE_UNMAP && kind != STATE_DISCARD &&
			  kind != STATE_MOVE))
		return;
	close_within(fields[0], fields[1]);
	if (kind != STATE_MOVE)
		return;
	close_within(fields[2], fields[3]);
	if (machine_is_guests(fields[0], fields[1]))
		SYS(mprotect, fields[0], fields[1], PROT_READ | PROT_WRITE);
}

void pages_after_entry(uint8_t kind, const uint64_t *fields)
{
	if (kind == STATE_MAP || kind == STATE_MOVE)
		pages_add(fields[0], fields[1]);
	if (kind == STATE_MOVE)
		pages_add(fields[2], fields[3]);
}

void pages_close_fetched(uint64_t running)
{
	size_t kept = first_fetch;
	if (first_fetch == SIZE_MAX)
		return;
	for (size_t i = first_fetch; i < opening_count; i++) {
		if (openings[i] % PAGE_BYTES == PAGE_BEFORE_FETCH &&
		    page_down(openings[i]) != page_down(running))
			SYS(mprotect, page_down(openings[i]), PAGE_BYTES, PROT_NONE);
		else
			openings[kept++] = openings[i];
	}
	opening_count = kept;
	first_fetch = SIZE_MAX;
}

static bool open_page(uint64_t page, bool writes)
{
	return opening_count < OPENINGS_MAX &&
	       SYS(mprotect, page, PAGE_BYTES, writes ? PROT_READ | PROT_WRITE : PROT_READ) == 0;
}

bool pages_take_fault(uint64_t address, bool writes, bool is_runtimes)
{
	uint64_t page = page_down(address);
	if (!openings || !machine_is_guests(page, PAGE_BYTES))
		return false;
	/* Closing joins mappings again, of which a process may have only so many. */
	if (!open_page(page, writes)) {
		pages_close_all();
		if (!open_page(page, writes))
			return false;
	}
	enum page_note_kind kind = writes				  ? PAGE_BEFORE_WRITE
				   : is_runtimes && regions_code_at(page) ? PAGE_BEFORE_FETCH
									  : PAGE_BEFORE_READ;
	if (kind == PAGE_BEFORE_FETCH && first_fetch == SIZE_MAX)
		first_fetch = opening_count;
	openings[opening_count++] = page + kind;
	send_note(page, kind);
	return true;
}
