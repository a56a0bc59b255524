#include "trail/format.h"

#include <string.h>
#include <xxhash.h>

#include "trail/attachment.h"
#include "trail/state.h"
#include "trail/time_codec.h"

enum {
	AT_VERSION = 8,
	AT_PREAMBLE_CHECK = 12,
};

enum {
	AT_TYPE = 4,
	AT_FLAGS = 6,
	AT_SIZE = 8,
	AT_RAW_SIZE = 12,
	AT_OWNER = 16,
	AT_LINK = 20,
	AT_FIRST = 24,
	AT_COUNT = 32,
	AT_LOW = 40,
	AT_HIGH = 48,
	AT_PAYLOAD_CHECK = 56,
	AT_HEADER_CHECK = 64,
};

/* A fuzzer can't forge checksums, and would never get past them. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
static const bool checksums_count = false;
#else
static const bool checksums_count = true;
#endif

static bool checksum_holds(const uint8_t *stored, const uint8_t *bytes, size_t size)
{
	return !checksums_count || load_le(stored, 8) == XXH3_64bits(bytes, size);
}

void preamble_pack(uint8_t bytes[PREAMBLE_SIZE], uint32_t version)
{
	static const uint8_t magic[FORMAT_MAGIC_SIZE] = FORMAT_MAGIC;
	memcpy(bytes, magic, sizeof(magic));
	store_le(bytes + AT_VERSION, version, 4);
	store_le(bytes + AT_PREAMBLE_CHECK, XXH3_64bits(bytes, AT_PREAMBLE_CHECK), 4);
}

uint32_t preamble_version(const uint8_t bytes[PREAMBLE_SIZE])
{
	uint32_t version = (uint32_t)load_le(bytes + AT_VERSION, 4);
	uint8_t expected[PREAMBLE_SIZE];
	preamble_pack(expected, version);
	return memcmp(bytes, expected, PREAMBLE_SIZE) == 0 ? version : 0;
}

uint64_t payload_checksum(const uint8_t *payload, size_t size)
{
	return XXH3_64bits(payload, size);
}

static uint64_t stored_count(const struct chunk *chunk)
{
	return chunk->count | (uint64_t)chunk->passages << 32;
}

/* The type must be set. */
static void set_count(struct chunk *chunk, uint64_t stored)
{
	bool shared = chunk->type == CHUNK_FLOW || chunk->type == CHUNK_EVENTS;
	chunk->count = shared ? (uint32_t)stored : stored;
	chunk->passages = shared ? (uint32_t)(stored >> 32) : 0;
}

void chunk_pack(const struct chunk *chunk, uint64_t checksum, uint8_t header[CHUNK_HEADER_SIZE])
{
	static const uint8_t sync[CHUNK_SYNC_SIZE] = CHUNK_SYNC;
	memcpy(header, sync, sizeof(sync));
	store_le(header + AT_TYPE, chunk->type, 2);
	store_le(header + AT_FLAGS, chunk->flags, 2);
	store_le(header + AT_SIZE, chunk->size, 4);
	store_le(header + AT_RAW_SIZE, chunk->raw_size, 4);
	store_le(header + AT_OWNER, chunk->owner, 4);
	store_le(header + AT_LINK, chunk->link, 4);
	store_le(header + AT_FIRST, chunk->first, 8);
	store_le(header + AT_COUNT, stored_count(chunk), 8);
	store_le(header + AT_LOW, chunk->low, 8);
	store_le(header + AT_HIGH, chunk->high, 8);
	store_le(header + AT_PAYLOAD_CHECK, checksum, 8);
	store_le(header + AT_HEADER_CHECK, XXH3_64bits(header, AT_HEADER_CHECK), 8);
}

bool chunk_unpack(const uint8_t header[CHUNK_HEADER_SIZE], struct chunk *chunk)
{
	if (memcmp(header, CHUNK_SYNC, CHUNK_SYNC_SIZE) != 0 ||
	    !checksum_holds(header + AT_HEADER_CHECK, header, AT_HEADER_CHECK))
		return false;

	chunk->type = (uint16_t)load_le(header + AT_TYPE, 2);
	chunk->flags = (uint16_t)load_le(header + AT_FLAGS, 2);
	chunk->size = (uint32_t)load_le(header + AT_SIZE, 4);
	chunk->raw_size = (uint32_t)load_le(header + AT_RAW_SIZE, 4);
	chunk->owner = (uint32_t)load_le(header + AT_OWNER, 4);
	chunk->link = (uint32_t)load_le(header + AT_LINK, 4);
	chunk->first = load_le(header + AT_FIRST, 8);
	set_count(chunk, load_le(header + AT_COUNT, 8));
	chunk->low = load_le(header + AT_LOW, 8);
	chunk->high = load_le(header + AT_HIGH, 8);
	return true;
}

bool chunk_matches(const struct chunk *chunk, const uint8_t header[CHUNK_HEADER_SIZE],
		   const uint8_t *payload)
{
	uint8_t expected[CHUNK_HEADER_SIZE];
	chunk_pack(chunk, payload_checksum(payload, chunk->size), expected);
	return !checksums_count || memcmp(header, expected, CHUNK_HEADER_SIZE) == 0;
}

uint64_t identity_add(uint64_t identity, const uint8_t header[CHUNK_HEADER_SIZE])
{
	return XXH3_64bits_withSeed(header, CHUNK_HEADER_SIZE, identity);
}

bool chunk_is_known(const struct chunk *chunk)
{
	return chunk->type >= CHUNK_HEADER && chunk->type <= CHUNK_CAUSE &&
	       (chunk->flags & CHUNK_REQUIRED_FLAGS & ~CHUNK_ZSTD) == 0;
}

static bool within(uint64_t value, uint64_t least, uint64_t most)
{
	return value >= least && value <= most;
}

bool chunk_is_sound(const struct chunk *chunk)
{
	if (chunk->size > CHUNK_SIZE_MAX || chunk->raw_size > CHUNK_SIZE_MAX)
		return false;
	if (!chunk_is_known(chunk))
		return true;
	if (!(chunk->flags & CHUNK_ZSTD) && chunk->size != chunk->raw_size)
		return false;

	switch (chunk->type) {
	case CHUNK_MODULE:
		return chunk->owner != 0;
	case CHUNK_NAMES:
		return chunk->owner != 0 && within(chunk->count, 1, CHUNK_NAMES_MAX);
	case CHUNK_SPACE:
		return chunk->link < chunk->owner && chunk->count <= (chunk->link ? UINT32_MAX : 0);
	case CHUNK_CODE:
		return chunk->owner != 0 && within(chunk->count, 1, CHUNK_BLOCKS_MAX) &&
		       chunk->first <= UINT32_MAX - chunk->count;
	case CHUNK_FLOW:
		return chunk->owner != 0 && chunk->link != 0 &&
		       within(chunk->count, 1, UINT32_MAX) && chunk->passages <= chunk->count &&
		       within(chunk->first, 1, POSITION_MAX - chunk->count);
	case CHUNK_EVENTS:
		return chunk->owner != 0 && within(chunk->count, 1, CHUNK_EVENTS_MAX) &&
		       within(chunk->gaps, chunk->passages, chunk->count) &&
		       chunk->first <= POSITION_MAX && chunk->high <= POSITION_MAX &&
		       within(chunk->low, 1, chunk->high) &&
		       (chunk->count > 1 || chunk->low == chunk->high);
	case CHUNK_STATE:
		return chunk->owner != 0 && chunk->link != 0 &&
		       within(chunk->count, 1, chunk->raw_size) && chunk->first <= POSITION_MAX &&
		       chunk->high <= POSITION_MAX && within(chunk->low, 1, chunk->high);
	case CHUNK_SAMPLES:
		return chunk->owner != 0 && chunk->count <= chunk->raw_size &&
		       chunk->first <= POSITION_MAX;
	case CHUNK_FRAMES:
		return chunk->count <= UINT32_MAX && chunk->first <= UINT32_MAX &&
		       chunk->low <= FRAMES_REGISTER_BYTES_MAX;
	case CHUNK_FILE:
		return chunk->owner != 0 && chunk->count == chunk->raw_size &&
		       chunk->first <= STATE_FILE_BYTES_MAX - chunk->count;
	case CHUNK_ATTACHMENT:
		return chunk->owner != 0 && chunk->count == chunk->raw_size &&
		       chunk->low <= ATTACHMENT_BYTES_MAX && within(chunk->count, 1, chunk->low) &&
		       chunk->first <= chunk->low - chunk->count;
	case CHUNK_CAUSE:
		return chunk->owner != 0 && chunk->size == CAUSE_PAYLOAD_SIZE &&
		       chunk->raw_size == CAUSE_PAYLOAD_SIZE;
	case CHUNK_TIME:
		return chunk->owner != 0 && within(chunk->count, 1, TIME_POINTS_MAX) &&
		       chunk->first <= POSITION_MAX && chunk->high <= POSITION_MAX &&
		       within(chunk->low, 1, chunk->high);
	default:
		return true;
	}
}

void chunk_put_entry(struct bytes_out *out, const struct chunk *chunk)
{
	put_varint(out, chunk->type);
	put_varint(out, chunk->flags);
	put_varint(out, chunk->size);
	put_varint(out, chunk->raw_size);
	put_varint(out, chunk->owner);
	put_varint(out, chunk->link);
	put_varint(out, chunk->first);
	put_varint(out, stored_count(chunk));
	put_varint(out, chunk->low);
	put_varint(out, chunk->high - chunk->low);
}

void chunk_get_entry(struct bytes_in *in, struct chunk *chunk)
{
	chunk->type = (uint16_t)get_bounded(in, UINT16_MAX);
	chunk->flags = (uint16_t)get_bounded(in, UINT16_MAX);
	chunk->size = get_bounded(in, UINT32_MAX);
	chunk->raw_size = get_bounded(in, UINT32_MAX);
	chunk->owner = get_bounded(in, UINT32_MAX);
	chunk->link = get_bounded(in, UINT32_MAX);
	chunk->first = get_varint(in);
	set_count(chunk, get_varint(in));
	chunk->low = get_varint(in);
	chunk->high = chunk->low + get_varint(in);
}
