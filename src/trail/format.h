/* The container: the preamble and chunk headers. docs/format.md is the specification. */
#ifndef TRAIL_FORMAT_H
#define TRAIL_FORMAT_H

#include "trail/bytes.h"

#define FORMAT_VERSION 1u
#define FORMAT_MAGIC "\x89TRAIL\r\n"
#define FORMAT_MAGIC_SIZE 8u
#define PREAMBLE_SIZE 16u

#define CHUNK_SYNC "\xb7trk"
#define CHUNK_SYNC_SIZE 4u
#define CHUNK_HEADER_SIZE 72u

/* Of a payload, stored or expanded. */
#define CHUNK_SIZE_MAX (16u << 20)

#define CHUNK_BLOCKS_MAX 65536u
#define CHUNK_EVENTS_MAX 65536u
#define CHUNK_NAMES_MAX 4096u
#define FRAMES_REGISTER_BYTES_MAX 65536u
#define CAUSE_PAYLOAD_SIZE 32u
#define POSITION_MAX (UINT64_C(1) << 62)

enum chunk_type {
	CHUNK_HEADER = 1,
	CHUNK_MODULE,
	CHUNK_SPACE,
	CHUNK_CODE,
	CHUNK_FLOW,
	CHUNK_EVENTS,
	CHUNK_INDEX,
	CHUNK_END,
	CHUNK_TIME,
	CHUNK_STATE,
	CHUNK_FRAMES,
	CHUNK_SAMPLES = 12,
	CHUNK_NAMES,
	CHUNK_FILE,
	CHUNK_ATTACHMENT,
	CHUNK_CAUSE,
};

/* The owners of FRAMES chunks. */
enum {
	FRAMES_DESCRIPTION = 1,
	FRAMES_PIECE,
};

enum chunk_flag {
	CHUNK_ZSTD = 1 << 0,
	/* A reader must know each flag of the low byte, and may ignore those of the high one. */
	CHUNK_REQUIRED_FLAGS = 0xff,
	CHUNK_OPTIONAL = 1 << 8,
	CHUNK_LANDMARKS = 1 << 9,
};

/* A chunk's header, and where it lies.
 *
 *   type    owner    link    first           count         low, high
 *   HEADER  version
 *   MODULE  module
 *   SPACE   space    parent                  inherited
 *   CODE    space            block number    blocks
 *   FLOW    stream   space   position        instructions  times
 *   EVENTS  stream   gaps    event number    events        positions
 *   END                      index's offset                low: identity
 *   TIME    stream           point number    points        positions
 *   STATE   stream   space   entry number    entries       positions
 *   SAMPLES event    lost    sample number   samples       times
 *   FRAMES  role     order   frame number    frames        low: size of the registers
 *   FILE    file             offset          bytes
 *   CAUSE   stream   crashed position
 *   NAMES   module                           names
 *   ATTACH. module   role    offset          bytes         size, path's checksum
 */
struct chunk {
	uint64_t offset;
	uint16_t type;
	uint16_t flags;
	uint32_t size;	   /* of the payload, as stored */
	uint32_t raw_size; /* once expanded */
	uint32_t owner;
	union {
		uint32_t link;
		uint32_t gaps; /* EVENTS: those that are not landmarks */
	};
	uint64_t first;
	uint64_t count;
	uint64_t low;
	uint64_t high;
	uint32_t passages; /* FLOW and EVENTS; it is stored in the upper half of `count` */
};

static inline uint64_t chunk_end(const struct chunk *chunk)
{
	return chunk->offset + CHUNK_HEADER_SIZE + chunk->size;
}

void preamble_pack(uint8_t bytes[PREAMBLE_SIZE], uint32_t version);

/* The version, or 0 if this is not an intact preamble. */
uint32_t preamble_version(const uint8_t bytes[PREAMBLE_SIZE]);

uint64_t payload_checksum(const uint8_t *payload, size_t size);

void chunk_pack(const struct chunk *chunk, uint64_t checksum, uint8_t header[CHUNK_HEADER_SIZE]);

/* False if this is not an intact header. Leaves `chunk->offset` alone. */
bool chunk_unpack(const uint8_t header[CHUNK_HEADER_SIZE], struct chunk *chunk);

/* Whether the header is that of `chunk`, and vouches for this payload. */
bool chunk_matches(const struct chunk *chunk, const uint8_t header[CHUNK_HEADER_SIZE],
		   const uint8_t *payload);

/* Folds one more chunk into a trail's identity, which starts as 0. */
uint64_t identity_add(uint64_t identity, const uint8_t header[CHUNK_HEADER_SIZE]);

/* Whether this release knows the type and the required flags. */
bool chunk_is_known(const struct chunk *chunk);

/* Whether the fields are within the limits for the type. */
bool chunk_is_sound(const struct chunk *chunk);

/* A header's fields, as the index lists them. */
void chunk_put_entry(struct bytes_out *out, const struct chunk *chunk);
void chunk_get_entry(struct bytes_in *in, struct chunk *chunk);

#endif
