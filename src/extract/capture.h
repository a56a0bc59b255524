/* All that a region needs to run by itself, and to check its result, for any ISA. */
#ifndef EXTRACT_CAPTURE_H
#define EXTRACT_CAPTURE_H

#include "extract/harness/payload.h"
#include "extract/region.h"

#define CAPTURE_PAGES_MAX ((size_t)1 << 18)

struct capture_page {
	struct payload_page head;
	uint8_t *bytes; /* as the region first finds them */
};

/* Zero it before first use. Its parts are as in payload.h, in the host's byte order. */
struct capture {
	enum trail_isa isa;
	struct region_span span;
	struct payload_registers initial;
	struct payload_registers final;

	struct capture_page *pages; /* by ascending address, once it is whole */
	size_t page_count;
	struct payload_stop *stops; /* the last is the end */
	size_t stop_count;
	struct payload_change *changes;
	size_t change_count;
	struct payload_range *ignored;
	size_t ignored_count;
	uint8_t *data; /* what the changes write */
	size_t data_size;

	size_t capacities[5];
};

/* What happened at an instruction that a benchmark can't run: a system call, or the like. */
struct capture_effect {
	uint64_t position;     /* of that instruction */
	uint32_t change_count; /* the next so many of `changes` */
	bool runs_first;       /* it can run, and the changes then put its results right */
};

/* Takes over `bytes`, even on failure. */
struct trail_error *capture_add_page(struct capture *capture, struct payload_page head,
				     uint8_t *bytes);
struct trail_error *capture_add_register_change(struct capture *capture, unsigned number,
						uint64_t value);
struct trail_error *capture_add_memory_change(struct capture *capture, uint64_t address,
					      const uint8_t *bytes, size_t size);
struct trail_error *capture_add_ignored(struct capture *capture, struct payload_range range);
struct trail_error *capture_add_stop(struct capture *capture, struct payload_stop stop);

/* Of a place in `general`; NULL if it is unused. */
const char *capture_register_name(enum trail_isa isa, size_t number);

/* NULL if it is absent. The pages must be in order. */
struct capture_page *capture_find_page(const struct capture *capture, uint64_t address);

/* For a region that can't be made into a benchmark, though others may. */
NEVER_NULL PRINTF_LIKE(2, 3) struct trail_error *capture_refuse(struct region_span span,
								const char *format, ...);

bool capture_is_refusal(const struct trail_error *error);

/* Leaves it zeroed. */
void capture_release(struct capture *capture);

#define AUTO_CAPTURE __attribute__((cleanup(capture_release)))

#endif
