/* The traced kernel: its code from kcore or vmlinux, and its names from kallsyms. */
#ifndef HARDWARE_PERF_KERNEL_H
#define HARDWARE_PERF_KERNEL_H

#include "hardware/perf_images.h"
#include "symbols/kallsyms.h"

/* Set the first two members and zero the rest. */
struct perf_kernel {
	struct perf_world *world;
	struct space *space;

	struct binary *core;	/* kcore; or NULL */
	struct binary *unknown; /* stands for a kernel whose code is not at hand; or NULL */
	char reference[32];	/* a symbol whose address the capture gives */
	uint64_t reference_address;
	struct kallsyms symbols;
	uint64_t slide; /* from those symbols' addresses to the capture's */
	bool has_tried_symbols;
	uint8_t *is_named;	/* for each symbol */
	struct bytes_out names; /* struct code_name, still to be written */
};

void perf_kernel_release(struct perf_kernel *kernel);

/* Loads kcore, if the user or the capture's folder has one. */
struct trail_error *perf_kernel_start(struct perf_kernel *kernel, bool needs_code);

/* `vmlinux` may be NULL. */
struct trail_error *perf_kernel_map(struct perf_kernel *kernel, const struct perf_mapping *mapping,
				    struct binary *vmlinux);

/* For an address that a sample has, in that binary. */
struct trail_error *perf_kernel_note(struct perf_kernel *kernel, const struct binary *binary,
				     uint64_t address);
struct trail_error *perf_kernel_flush(struct perf_kernel *kernel);

/* The path of a file in perf's build-id cache, for the caller to free; NULL if it is not there. */
char *perf_cached_file(const struct perf_world *world, const struct perf_build_id *id,
		       const char *name);

#endif
