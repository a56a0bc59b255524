/* How regions use memory: strides, footprint, reuse, and addresses over time. */
#ifndef EXTRACT_MEMORY_PROFILE_H
#define EXTRACT_MEMORY_PROFILE_H

#include "extract/address_plot.h"
#include "extract/region.h"

#define MEMORY_LINE_BYTES 64
#define MEMORY_PAGE_BYTES 4096
/* Distances of 0, then up to 1, 3, 7 and so on. */
#define REUSE_BUCKETS 33
#define STRIDES_KEPT 4

struct stride {
	int64_t bytes;
	uint64_t count; /* exact, unless the instruction has over STRIDES_KEPT; then never too high
			 */
};

/* One instruction's reads, or its writes. */
struct memory_site {
	uint64_t address;
	uint64_t offset;
	uint32_t module;
	bool is_write;
	uint64_t accesses;
	uint64_t bytes;
	uint64_t new_lines; /* that it was the first to touch */
	uint64_t last_address;
	struct stride strides[STRIDES_KEPT]; /* commonest first, at the end */
};

struct memory_profile {
	uint64_t instructions;
	uint64_t reads;
	uint64_t writes;
	uint64_t lines; /* distinct ones, as are the next */
	uint64_t pages;
	uint64_t reuses[REUSE_BUCKETS]; /* of lines, by the distinct lines in between */
	struct memory_site *sites;	/* most accesses first */
	size_t site_count;
};

struct memory_request {
	const struct trail *trail;
	const struct regions *regions;
	struct address_plot *plot; /* may be NULL */
	bool plots_by_region;	   /* or else by instructions */
	void (*progress)(uint64_t instructions);
};

struct trail_error *memory_profile_make(const struct memory_request *request,
					struct memory_profile *out);
void memory_profile_release(struct memory_profile *profile);

#endif
