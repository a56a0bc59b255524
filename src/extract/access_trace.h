/* A region's fetches, loads and stores, found by running its benchmark under qemu-user. So they
 * need only the capture, which may come from a store. */
#ifndef EXTRACT_ACCESS_TRACE_H
#define EXTRACT_ACCESS_TRACE_H

#include "extract/capture.h"

struct traced_access {
	uint64_t address;
	uint64_t size;
	enum payload_use use; /* just one */
};

typedef void access_visitor(void *context, struct traced_access access);

/* In order. An instruction whose results the harness supplies has only its fetch. */
struct trail_error *access_trace_walk(const struct capture *capture, const char *benchmark_path,
				      access_visitor *visit, void *context);

#endif
