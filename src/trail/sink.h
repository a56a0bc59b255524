/* The writer's lower half: puts chunks in the file, and keeps the index of them. It has no lock. */
#ifndef TRAIL_SINK_H
#define TRAIL_SINK_H

#include "base/error.h"
#include "trail/format.h"

/* A chunk that is ready to append. Sealing does the slow work, and needs no sink. */
struct sealed_chunk {
	struct chunk chunk;
	const uint8_t *payload;
	uint64_t checksum;
	struct bytes_out compressed;
	struct bytes_out landmarks; /* the index's copy */
};

void sealed_release(struct sealed_chunk *sealed);
#define AUTO_SEALED __attribute__((cleanup(sealed_release)))

/* Both borrow their input, and fill in the sizes. The second compresses it, if that helps. */
struct trail_error *seal_as_is(struct sealed_chunk *sealed, const uint8_t *payload, size_t size);
struct trail_error *seal_compressed(struct sealed_chunk *sealed, const struct bytes_out *raw);

/* For what a program may be waiting behind, at a gigabyte a second. */
struct trail_error *seal_quickly(struct sealed_chunk *sealed, const struct bytes_out *raw);

struct sink {
	int descriptor;		  /* -1 to do all but write */
	struct bytes_out *packed; /* if set, chunks go there, and there is no file or index */
	int copy;		  /* as in struct writer_header */
	char *name;
	uint64_t size;
	uint64_t write_nanoseconds;
	uint64_t identity;
	struct trail_error *failure; /* once set, nothing more is written */
	struct bytes_out entries;    /* of the index chunk being gathered */
	struct bytes_out index;	     /* finished index chunks, with their headers */
};

/* Writes the preamble. Release the sink even if this fails. */
struct trail_error *sink_start(struct sink *sink, int descriptor, int copy, const char *name);
struct trail_error *sink_append(struct sink *sink, const struct sealed_chunk *sealed);

/* Writes the index and the end. */
struct trail_error *sink_finish(struct sink *sink);
void sink_release(struct sink *sink);

#endif
