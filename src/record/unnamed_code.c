#include "record/unnamed_code.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/array.h"

#define PAGE_BYTES 4096
#define PAGES_MAX 16384

/* A patch changes an instruction or two. HotSpot's longest is a 10-byte load and a 5-byte call. */
#define PATCH_BYTES_MAX 16

struct page {
	uint64_t number; /* first: it is the tree's key */
	uint8_t bytes[PAGE_BYTES];
	uint8_t states[PAGE_BYTES];
};

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static struct page *find_page(const struct unnamed_code *code, uint64_t address)
{
	uint64_t number = address / PAGE_BYTES;
	struct page **found = tfind(&number, &code->pages, compare_numbers);
	return found ? *found : NULL;
}

static struct page *need_page(struct unnamed_code *code, uint64_t address)
{
	struct page *page = find_page(code, address);
	if (page)
		return page;
	page = code->page_count < PAGES_MAX ? calloc(1, sizeof(*page)) : NULL;
	if (!page)
		return NULL;
	page->number = address / PAGE_BYTES;
	if (!tsearch(page, &code->pages, compare_numbers)) {
		free(page);
		return NULL;
	}
	code->page_count++;
	return page;
}

static uint64_t end_on_page(uint64_t address, uint64_t end)
{
	return MIN(end, (address / PAGE_BYTES + 1) * PAGE_BYTES);
}

/* Only the part on its first page is kept, which is enough to tell that it ran, or was replaced. */
bool unnamed_code_add(struct unnamed_code *code, uint64_t address, const uint8_t *bytes,
		      size_t size)
{
	struct page *page = code->has_overflowed ? NULL : need_page(code, address);
	size_t first = address % PAGE_BYTES;
	if (!page || page->states[first] == UNNAMED_CLOSED)
		return false;

	size_t changed = 0;
	for (size_t i = 0; i < size && first + i < PAGE_BYTES; i++) {
		uint8_t *state = &page->states[first + i];
		changed += *state != UNNAMED_NONE && page->bytes[first + i] != bytes[i];
		page->bytes[first + i] = bytes[i];
		*state = MAX(*state, UNNAMED_RAN);
	}
	if (changed > PATCH_BYTES_MAX)
		page->states[first] = UNNAMED_REUSED;
	return true;
}

void unnamed_code_close(struct unnamed_code *code, uint64_t start, uint64_t end)
{
	while (start < end && !code->has_overflowed) {
		struct page *page = need_page(code, start);
		code->has_overflowed = !page;
		for (uint64_t stop = end_on_page(start, end); page && start < stop; start++)
			page->states[start % PAGE_BYTES] = UNNAMED_CLOSED;
	}
}

enum unnamed_state unnamed_code_survey(const struct unnamed_code *code, uint64_t start,
				       uint64_t end)
{
	uint8_t highest = code->has_overflowed ? UNNAMED_CLOSED : UNNAMED_NONE;
	for (; start < end && highest != UNNAMED_CLOSED; start = end_on_page(start, end)) {
		const struct page *page = find_page(code, start);
		for (uint64_t at = start; page && at < end_on_page(start, end); at++)
			highest = MAX(highest, page->states[at % PAGE_BYTES]);
	}
	return highest;
}

void unnamed_code_release(struct unnamed_code *code)
{
	tdestroy(code->pages, free);
	*code = (struct unnamed_code){0};
}
