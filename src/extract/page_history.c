#include "extract/page_history.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

#define FOREIGN_WRITES_MAX ((size_t)1 << 22)

static uint8_t *copy_page(const uint8_t *bytes)
{
	uint8_t *copy = malloc(PAYLOAD_PAGE_BYTES);
	return copy ? memcpy(copy, bytes, PAYLOAD_PAGE_BYTES) : NULL;
}

static struct known_page *find_page(const struct page_history *history, uint64_t address)
{
	uint32_t place = pair_map_get(&history->places,
				      (struct pair){address - address % PAYLOAD_PAGE_BYTES, 0});
	return place ? &history->pages[place - 1] : NULL;
}

static struct known_page *add_page(struct page_history *history, uint64_t address)
{
	if (!ARRAY_RESERVE(history->pages, history->capacities[0], history->page_count + 1) ||
	    !pair_map_add(&history->places, (struct pair){address, 0},
			  (uint32_t)history->page_count + 1))
		return NULL;
	history->pages[history->page_count] = (struct known_page){.address = address};
	return &history->pages[history->page_count++];
}

static struct trail_error *set_current(struct known_page *page, const uint8_t *bytes)
{
	free(page->current);
	page->current = copy_page(bytes);
	return page->current ? NULL : error_no_memory();
}

static const uint8_t *current_of(const struct known_page *page)
{
	return page->current ? page->current : page->initial;
}

static struct trail_error *note_own_touch(struct page_history *history, struct known_page *page,
					  const struct page_note *note, const uint8_t *bytes)
{
	page->use |= note->kind == PAGE_BEFORE_WRITE  ? PAYLOAD_WRITTEN
		     : note->kind == PAGE_BEFORE_READ ? PAYLOAD_READ
						      : 0;
	if (!page->initial) {
		free(TAKE(page->current));
		page->initial = copy_page(bytes);
		return page->initial ? NULL : error_no_memory();
	}
	if (memcmp(current_of(page), bytes, PAYLOAD_PAGE_BYTES) == 0)
		return NULL;
	struct page_renewal renewal = {page->address, note->index, copy_page(bytes), 0,
				       PAYLOAD_PAGE_BYTES};
	while (current_of(page)[renewal.first] == bytes[renewal.first])
		renewal.first++;
	while (current_of(page)[renewal.end - 1] == bytes[renewal.end - 1])
		renewal.end--;
	if (!renewal.bytes ||
	    !ARRAY_RESERVE(history->renewals, history->capacities[1], history->renewal_count + 1)) {
		free(renewal.bytes);
		return error_no_memory();
	}
	history->renewals[history->renewal_count++] = renewal;
	page->use |= PAYLOAD_WRITTEN;
	return set_current(page, bytes);
}

static struct trail_error *note_foreign_bytes(struct page_history *history, struct known_page *page,
					      const struct page_note *note, const uint8_t *bytes)
{
	const uint8_t *old = current_of(page);
	for (size_t start = 0, end; old && start < PAYLOAD_PAGE_BYTES; start = end + 1) {
		for (end = start; end < PAYLOAD_PAGE_BYTES && old[end] != bytes[end];)
			end++;
		if (end == start)
			continue;
		if (history->foreign_count == FOREIGN_WRITES_MAX)
			return capture_refuse(history->span,
					      "other threads write over %zu places meanwhile",
					      FOREIGN_WRITES_MAX);
		if (!ARRAY_RESERVE(history->foreign, history->capacities[2],
				   history->foreign_count + 1))
			return error_no_memory();
		history->foreign[history->foreign_count++] = (struct foreign_write){
			{page->address + start, end - start}, note->stream, history->own_index};
	}
	return set_current(page, bytes);
}

struct trail_error *page_history_note(void *context, const struct page_note *note,
				      const uint8_t *bytes)
{
	struct page_history *history = context;
	bool is_own = note->stream == history->span.stream;
	if (!is_own && note->kind == PAGE_BEFORE_READ)
		return NULL;
	if (history->page_count == CAPTURE_PAGES_MAX)
		return capture_refuse(history->span,
				      "it touches over %zu pages, which is the limit",
				      CAPTURE_PAGES_MAX);
	struct known_page *page = find_page(history, note->address);
	page = page ? page : add_page(history, note->address);
	if (!page)
		return error_no_memory();
	page->is_fetched |= note->kind == PAGE_BEFORE_FETCH;
	if (!is_own)
		return note_foreign_bytes(history, page, note, bytes);
	history->own_index = note->index;
	return note->kind == PAGE_AFTER_WRITES ? set_current(page, bytes)
					       : note_own_touch(history, page, note, bytes);
}

/* Where another thread wrote, the benchmark may have anything. */
static struct trail_error *ignore_foreign_writes(struct page_history *history,
						 struct capture *capture)
{
	size_t kept = 0;
	for (size_t i = 0; i < history->foreign_count; i++) {
		struct payload_range range = history->foreign[i].range;
		struct known_page *page = find_page(history, range.address);
		if (!page->use)
			continue;
		history->foreign[kept++] = history->foreign[i];
		if (!(page->use & PAYLOAD_WRITTEN))
			continue;
		memset(page->current + range.address % PAYLOAD_PAGE_BYTES, 0, range.size);
		struct trail_error *err = capture_add_ignored(capture, range);
		if (err)
			return err;
	}
	history->foreign_count = kept;
	return NULL;
}

static int compare_pages(const void *left, const void *right)
{
	return COMPARE(((const struct capture_page *)left)->head.address,
		       ((const struct capture_page *)right)->head.address);
}

struct trail_error *page_history_finish(struct page_history *history, struct capture *capture)
{
	struct trail_error *err = ignore_foreign_writes(history, capture);
	for (struct known_page *page = history->pages;
	     !err && page < history->pages + history->page_count; page++) {
		if (!page->initial && page->is_fetched)
			page->initial = TAKE(page->current);
		if (!page->initial)
			continue;
		struct payload_page head = {
			page->address, page->use,
			page->use & PAYLOAD_WRITTEN ? payload_hash_page(current_of(page)) : 0};
		err = capture_add_page(capture, head, TAKE(page->initial));
	}
	if (capture->page_count)
		qsort(capture->pages, capture->page_count, sizeof(*capture->pages), compare_pages);
	return err;
}

void page_history_release(struct page_history *history)
{
	for (size_t i = 0; i < history->page_count; i++) {
		free(history->pages[i].initial);
		free(history->pages[i].current);
	}
	for (size_t i = 0; i < history->renewal_count; i++)
		free(history->renewals[i].bytes);
	pair_map_release(&history->places);
	free(history->pages);
	free(history->renewals);
	free(history->foreign);
}
