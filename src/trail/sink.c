#include "trail/sink.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <zstd.h>

#include "trail/packed.h"

#define COMPRESS_FROM 128
#define INDEX_CHUNK_SIZE (1u << 20)

void sealed_release(struct sealed_chunk *sealed)
{
	bytes_release(&sealed->compressed);
	bytes_release(&sealed->landmarks);
}

struct trail_error *seal_as_is(struct sealed_chunk *sealed, const uint8_t *payload, size_t size)
{
	if (size > CHUNK_SIZE_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "a chunk of %zu bytes is over the limit of %u", size,
				 CHUNK_SIZE_MAX);
	sealed->chunk.size = (uint32_t)size;
	sealed->chunk.raw_size = (uint32_t)size;
	sealed->payload = payload;
	sealed->checksum = payload_checksum(payload, size);
	return NULL;
}

static struct trail_error *seal_at_level(struct sealed_chunk *sealed, const struct bytes_out *raw,
					 int level)
{
	if (raw->failed || sealed->landmarks.failed)
		return error_no_memory();
	if (raw->size < COMPRESS_FROM || raw->size > CHUNK_SIZE_MAX)
		return seal_as_is(sealed, raw->data, raw->size);

	/* With less room than the input takes, compression fails unless it helps. */
	uint8_t *room = bytes_room(&sealed->compressed, raw->size - 1);
	if (!room)
		return error_no_memory();
	size_t size = ZSTD_compress(room, raw->size - 1, raw->data, raw->size, level);
	if (ZSTD_isError(size))
		return seal_as_is(sealed, raw->data, raw->size);

	struct trail_error *err = seal_as_is(sealed, room, size);
	sealed->chunk.flags |= CHUNK_ZSTD;
	sealed->chunk.raw_size = (uint32_t)raw->size;
	return err;
}

struct trail_error *seal_compressed(struct sealed_chunk *sealed, const struct bytes_out *raw)
{
	return seal_at_level(sealed, raw, 1);
}

struct trail_error *seal_quickly(struct sealed_chunk *sealed, const struct bytes_out *raw)
{
	return seal_at_level(sealed, raw, -7);
}

static struct trail_error *sink_fail(struct sink *sink, struct trail_error *failure)
{
	sink->failure = failure;
	return error_copy(failure);
}

static uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static ssize_t write_some(struct sink *sink, const struct iovec parts[2])
{
	if (sink->descriptor < 0)
		return (ssize_t)(parts[0].iov_len + parts[1].iov_len);
	uint64_t start = now();
	ssize_t result = writev(sink->descriptor, parts, 2);
	sink->write_nanoseconds += now() - start;
	return result;
}

/* The trail itself may need the room. */
static void abandon_copy(struct sink *sink)
{
	(void)!ftruncate(sink->copy, 0);
	sink->copy = 0;
}

static struct trail_error *write_pair(struct sink *sink, const uint8_t *head, size_t head_size,
				      const uint8_t *tail, size_t tail_size)
{
	struct iovec parts[2] = {{(void *)head, head_size}, {(void *)tail, tail_size}};
	if (sink->copy && writev(sink->copy, parts, 2) != (ssize_t)(head_size + tail_size))
		abandon_copy(sink);
	while (parts[0].iov_len + parts[1].iov_len > 0) {
		ssize_t result = write_some(sink, parts);
		if (result < 0 && errno == EAGAIN)
			(void)poll(&(struct pollfd){sink->descriptor, POLLOUT, 0}, 1, -1);
		else if (result == 0 || (result < 0 && errno != EINTR))
			return sink_fail(sink, error_system(result ? errno : ENOSPC, "writing %s",
							    sink->name));

		size_t written = result > 0 ? (size_t)result : 0;
		sink->size += written;
		for (struct iovec *part = parts; part < parts + 2 && written > 0; part++) {
			size_t used = written < part->iov_len ? written : part->iov_len;
			if (used > 0)
				*part = (struct iovec){(char *)part->iov_base + used,
						       part->iov_len - used};
			written -= used;
		}
	}
	return NULL;
}

struct trail_error *sink_start(struct sink *sink, int descriptor, int copy, const char *name)
{
	*sink = (struct sink){.descriptor = descriptor, .copy = copy, .name = strdup(name)};
	if (!sink->name)
		return error_no_memory();
	uint8_t preamble[PREAMBLE_SIZE];
	preamble_pack(preamble, FORMAT_VERSION);
	return write_pair(sink, preamble, sizeof(preamble), NULL, 0);
}

/* Compressing the index as it grows keeps a long recording's memory small. */
static struct trail_error *close_index_chunk(struct sink *sink)
{
	AUTO_SEALED struct sealed_chunk sealed = {.chunk.type = CHUNK_INDEX};
	struct trail_error *err = seal_compressed(&sealed, &sink->entries);
	if (err)
		return sink_fail(sink, err);

	uint8_t header[CHUNK_HEADER_SIZE];
	chunk_pack(&sealed.chunk, sealed.checksum, header);
	put_bytes(&sink->index, header, sizeof(header));
	put_bytes(&sink->index, sealed.payload, sealed.chunk.size);
	sink->entries.size = 0;
	return sink->index.failed ? sink_fail(sink, error_no_memory()) : NULL;
}

struct trail_error *sink_append(struct sink *sink, const struct sealed_chunk *sealed)
{
	if (sink->failure)
		return error_copy(sink->failure);
	if (!chunk_is_sound(&sealed->chunk))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s: a chunk of type %u has impossible fields", sink->name,
				 sealed->chunk.type);
	if (sink->packed) {
		packed_put(sink->packed, sealed);
		return sink->packed->failed ? error_no_memory() : NULL;
	}

	uint8_t header[CHUNK_HEADER_SIZE];
	chunk_pack(&sealed->chunk, sealed->checksum, header);
	struct trail_error *err =
		write_pair(sink, header, sizeof(header), sealed->payload, sealed->chunk.size);
	if (err)
		return err;

	sink->identity = identity_add(sink->identity, header);
	chunk_put_entry(&sink->entries, &sealed->chunk);
	put_varint(&sink->entries, sealed->landmarks.size);
	put_bytes(&sink->entries, sealed->landmarks.data, sealed->landmarks.size);
	return sink->entries.size >= INDEX_CHUNK_SIZE ? close_index_chunk(sink) : NULL;
}

struct trail_error *sink_finish(struct sink *sink)
{
	if (sink->failure)
		return error_copy(sink->failure);
	struct trail_error *err = close_index_chunk(sink);
	if (err)
		return err;

	struct chunk end = {.type = CHUNK_END, .first = sink->size, .low = sink->identity};
	uint8_t header[CHUNK_HEADER_SIZE];
	chunk_pack(&end, payload_checksum(NULL, 0), header);
	err = write_pair(sink, sink->index.data, sink->index.size, header, sizeof(header));
	if (!err)
		sink->failure =
			error_new(TRAIL_ERROR_ARGUMENT, "%s is already finished", sink->name);
	return err;
}

void sink_release(struct sink *sink)
{
	free(sink->name);
	trail_error_destroy(sink->failure);
	bytes_release(&sink->entries);
	bytes_release(&sink->index);
}
