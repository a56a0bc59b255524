/* Pages of one thread's history, as JSON for the extension to print. Each is an array, "rows". */
#ifndef GDB_RECORD_PAGES_H
#define GDB_RECORD_PAGES_H

#include "analysis/selection.h"
#include "base/json.h"
#include "gdb/function_segments.h"
#include "gdb/stack_window.h"

/* The most rows that may be asked for at once. */
#define PAGE_ROWS_MAX 1024u

struct page_sources {
	const struct trail *trail;
	struct symbols *symbols;
	struct stack_windows *stacks;	    /* for calls */
	struct function_segments *segments; /* likewise; counted */
	struct selection_range history;
};

/* From the position `from` up to `to`, with the gaps and signals between. */
struct trail_error *page_instructions(const struct page_sources *sources, uint64_t from,
				      uint64_t to, struct json_writer *json);

/* Likewise; but at most `count` lines, which are the last ones if it goes `backwards`. */
struct trail_error *page_lines(const struct page_sources *sources, uint64_t from, uint64_t to,
			       uint64_t count, bool backwards, struct json_writer *json);

/* The stream's segments from `from` up to `to`. */
struct trail_error *page_calls(const struct page_sources *sources, uint64_t from, uint64_t to,
			       bool with_lines, struct json_writer *json);

#endif
