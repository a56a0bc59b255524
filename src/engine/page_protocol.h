/* What a machine sends, in place of the path, after ORDER_TRACK_PAGES. Every page starts closed. A
 * fault opens it, with a note, until ORDER_CLOSE_PAGES or a change of its mapping. */
#ifndef ENGINE_PAGE_PROTOCOL_H
#define ENGINE_PAGE_PROTOCOL_H

#include <stdint.h>

enum page_note_kind {
	PAGE_BEFORE_FETCH, /* by the translator, which also looks at code that never runs */
	PAGE_BEFORE_READ,
	PAGE_BEFORE_WRITE,
	PAGE_AFTER_WRITES, /* it is being closed */
};

/* The page's bytes follow, if they were asked for. */
struct page_note {
	uint64_t address;
	uint64_t index; /* the thread had come at least this far, and made no system call since */
	uint32_t stream;
	uint32_t kind;
};

#endif
