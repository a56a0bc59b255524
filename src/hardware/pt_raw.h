/* Intel PT with no sideband: files, pipes and dumps of ring buffers, one for each CPU. Processes
 * are told apart by CR3, and guests by VMCS. */
#ifndef HARDWARE_PT_RAW_H
#define HARDWARE_PT_RAW_H

#include "hardware/pt.h"

/* FILE[@ADDRESS][,cr3=N][,vmcs=N]. With neither of the last two, it is in every address space. */
struct image_spec {
	char *path; /* the caller frees it */
	bool has_base;
	uint64_t base;
	struct pt_paging paging;
};

struct trail_error *image_spec_parse(const char *text, struct image_spec *out);

/* Opens it and maps it, from time 0. It ignores `paging`. */
struct trail_error *image_spec_load(const struct image_spec *spec, struct builder *builder,
				    struct space *space);

/* F/M[/S], as for --cpu. It sets only those three. */
struct trail_error *pt_parse_cpu(const char *text, struct pt_processor *processor);

/* mtc=N,ratio=N/D,nominal=N,mhz=N in any order and number, as for --pt-clock. */
struct trail_error *pt_parse_clock(const char *text, struct pt_options *options);

/* Whether these bytes hold a PSB. A ring's first may be far in, so try raw PT last. */
bool pt_recognise(const uint8_t *bytes, size_t size);

struct pt_raw_input {
	const char *name;
	int descriptor;	     /* borrowed; a pipe is read as it arrives */
	const uint8_t *head; /* bytes that were already read from a pipe */
	size_t head_size;
	/* For a ring: where the next byte would have gone. Without it, the place is found from the
	 * TSC packets of a file. */
	bool has_wrap;
	uint64_t wrap;
};

struct pt_raw_request {
	const struct pt_raw_input *inputs; /* they become streams 1, 2, ... */
	size_t input_count;
	const struct image_spec *images;
	size_t image_count;
	struct pt_options options; /* the trail is timed if `timebase.mult` is not 0 */
	const volatile int *stop;  /* unless NULL: when it is set, end as if the pipes had */
};

/* Fails if an input has no PSB. */
struct trail_error *pt_raw_import(struct builder *builder, const struct pt_raw_request *request,
				  struct pt_totals *out);

#endif
