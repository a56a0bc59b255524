#include "extract/capture.h"

#include <backtrail/replay.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "isa/isa.h"
#include "trail/search.h"

#define REFUSAL "the region from "

enum {
	PAGES,
	STOPS,
	CHANGES,
	IGNORED,
	DATA,
};

#define APPEND(capture, items, count, kind, item) \
	(ARRAY_RESERVE((capture)->items, (capture)->capacities[kind], (capture)->count + 1) \
		 ? ((capture)->items[(capture)->count++] = (item), NULL) \
		 : error_no_memory())

struct trail_error *capture_add_page(struct capture *capture, struct payload_page head,
				     uint8_t *bytes)
{
	struct capture_page page = {head, bytes};
	struct trail_error *err = APPEND(capture, pages, page_count, PAGES, page);
	if (err)
		free(bytes);
	return err;
}

struct trail_error *capture_add_register_change(struct capture *capture, unsigned number,
						uint64_t value)
{
	struct payload_change change = {number, 0, value};
	return APPEND(capture, changes, change_count, CHANGES, change);
}

struct trail_error *capture_add_memory_change(struct capture *capture, uint64_t address,
					      const uint8_t *bytes, size_t size)
{
	struct payload_change change = {address, size, capture->data_size};
	if (!ARRAY_RESERVE(capture->data, capture->capacities[DATA], capture->data_size + size))
		return error_no_memory();
	memcpy(capture->data + capture->data_size, bytes, size);
	capture->data_size += size;
	return APPEND(capture, changes, change_count, CHANGES, change);
}

struct trail_error *capture_add_ignored(struct capture *capture, struct payload_range range)
{
	return APPEND(capture, ignored, ignored_count, IGNORED, range);
}

struct trail_error *capture_add_stop(struct capture *capture, struct payload_stop stop)
{
	return APPEND(capture, stops, stop_count, STOPS, stop);
}

const char *capture_register_name(enum trail_isa isa, size_t number)
{
	if (isa == TRAIL_ISA_X86_64 && (number == TRAIL_FS_BASE || number == TRAIL_GS_BASE))
		return number == TRAIL_FS_BASE ? "fs_base" : "gs_base";
	return isa_register_name(isa, number);
}

struct capture_page *capture_find_page(const struct capture *capture, uint64_t address)
{
	uint64_t page = address - address % PAYLOAD_PAGE_BYTES;
	size_t at = COUNT_LEADING(capture->page_count, capture->pages[i].head.address < page);
	return at < capture->page_count && capture->pages[at].head.address == page
		       ? &capture->pages[at]
		       : NULL;
}

struct trail_error *capture_refuse(struct region_span span, const char *format, ...)
{
	char reason[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 REFUSAL "%" PRIu32 ":%" PRIu64 " to %" PRIu32 ":%" PRIu64
				 " can't run by itself: %s",
			 span.stream, span.first, span.stream, span.end, reason);
}

bool capture_is_refusal(const struct trail_error *error)
{
	return trail_error_code(error) == TRAIL_ERROR_UNSUPPORTED &&
	       strncmp(trail_error_message(error), REFUSAL, strlen(REFUSAL)) == 0;
}

void capture_release(struct capture *capture)
{
	for (size_t i = 0; i < capture->page_count; i++)
		free(capture->pages[i].bytes);
	free(capture->pages);
	free(capture->stops);
	free(capture->changes);
	free(capture->ignored);
	free(capture->data);
	memset(capture, 0, sizeof(*capture));
}
