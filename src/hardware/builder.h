/* A trail that is being made from a hardware trace. The builder owns the binaries (binary.h) and
 * the address spaces (space.h) that decoders read code from. Tracks (track.h) write its streams.
 *
 * All times are the trail's: nanoseconds from the start of the recording. */
#ifndef HARDWARE_BUILDER_H
#define HARDWARE_BUILDER_H

#include "trail/writer.h"

struct builder;

/* Borrows the writer, which the caller finishes once every track has been. */
struct trail_error *hardware_builder_create(struct trail_writer *writer, struct builder **out);

/* Accepts NULL. Tracks and decoders must be destroyed first. */
void hardware_builder_destroy(struct builder *builder);

struct trail_writer *hardware_builder_writer(const struct builder *builder);

static inline void builder_cleanup(struct builder **builder)
{
	hardware_builder_destroy(*builder);
}

#define AUTO_BUILDER __attribute__((cleanup(builder_cleanup)))

#endif
