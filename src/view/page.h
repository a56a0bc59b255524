/* The viewer's one HTML page, which either asks a server or holds its answers. */
#ifndef VIEW_PAGE_H
#define VIEW_PAGE_H

#include "view/view.h"

/* A browser takes some seconds to open a file of this size. */
#define PAGE_BYTES_MAX 64000000u

#define PAGE_SECRET_SIZE 33

/* 128 random bits, in hex. */
struct trail_error *page_make_secret(char out[PAGE_SECRET_SIZE]);

struct trail_error *page_write_served(FILE *out);

/* If `coarse`, the short calls are left out, as far as it takes to keep the file small. */
struct trail_error *page_write_whole(struct view *view, bool coarse, FILE *out);

struct page_estimate {
	uint64_t bytes;
	uint64_t calls;
	struct selection_range fitting; /* leads up to any crash */
};

/* Of a whole page that is not coarse. */
struct page_estimate page_estimate(const struct view *view);

#endif
