#include "cli/ring_options.h"

#include <limits.h>

#include "record/when.h"

#define USUAL_RING_BYTES ((uint64_t)64 << 20)

const char *ring_options_read(const struct arguments *arguments, struct record_options *options)
{
	const char *ring = argument_text(arguments, "ring");
	uint64_t snapshots = argument_number(arguments, "max-snapshots", 0);
	if (ring && !parse_size(ring, &options->ring_bytes))
		return "--ring takes a size, such as 64M";
	if (snapshots > INT_MAX)
		return "--max-snapshots takes at most 2147483647";
	if (!ring && *options->snapshot_on)
		options->ring_bytes = USUAL_RING_BYTES;
	if (snapshots && !options->ring_bytes)
		return "--max-snapshots needs --ring";
	options->snapshot_limit = (unsigned)snapshots;
	return NULL;
}
