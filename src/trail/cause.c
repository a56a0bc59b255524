#include "trail/cause.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "trail/reader.h"

enum {
	AT_ADDRESS = 0,
	AT_OLD = 8,
	AT_NEW = 16,
	AT_ROLE = 24,
	AT_WRITER,
	AT_SIZE,
	AT_START,
	AT_END,
	AT_WAS_MAPPED,
};

struct trail_error *cause_read(const struct trail *trail, struct stored_cause *out)
{
	struct entry_range found = catalog_of_type(trail, CHUNK_CAUSE);
	*out = (struct stored_cause){0};
	if (!found.count)
		return NULL;
	const struct chunk *chunk = &found.entries->chunk;
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;
	struct stored_cause cause = {
		.crashed = chunk->link,
		.position = {chunk->owner, chunk->first},
		.role = payload[AT_ROLE],
		.writer = payload[AT_WRITER],
		.size = payload[AT_SIZE],
		.start = payload[AT_START],
		.end = payload[AT_END],
		.was_mapped = payload[AT_WAS_MAPPED],
		.address = load_le(payload + AT_ADDRESS, 8),
		.old_value = load_le(payload + AT_OLD, 8),
		.new_value = load_le(payload + AT_NEW, 8),
	};
	const struct trail_stream *stream = trail_stream_find(trail, cause.position.stream);
	if (!stream || cause.position.index < stream->first || cause.position.index > stream->end ||
	    !cause.role || cause.role > CAUSE_BRANCH_TARGET || !cause.writer ||
	    cause.writer > WRITER_MOVING || cause.start >= cause.end || cause.end > cause.size ||
	    cause.size > sizeof(uint64_t))
		return chunk_damaged(trail, chunk, "it does not decode");
	*out = cause;
	return NULL;
}

struct trail_error *cause_append(int descriptor, const char *name, const struct stored_cause *cause)
{
	uint8_t bytes[CHUNK_HEADER_SIZE + CAUSE_PAYLOAD_SIZE] = {0};
	uint8_t *payload = bytes + CHUNK_HEADER_SIZE;
	store_le(payload + AT_ADDRESS, cause->address, 8);
	store_le(payload + AT_OLD, cause->old_value, 8);
	store_le(payload + AT_NEW, cause->new_value, 8);
	payload[AT_ROLE] = cause->role;
	payload[AT_WRITER] = cause->writer;
	payload[AT_SIZE] = cause->size;
	payload[AT_START] = cause->start;
	payload[AT_END] = cause->end;
	payload[AT_WAS_MAPPED] = cause->was_mapped;
	struct chunk chunk = {.type = CHUNK_CAUSE,
			      .flags = CHUNK_OPTIONAL,
			      .size = CAUSE_PAYLOAD_SIZE,
			      .raw_size = CAUSE_PAYLOAD_SIZE,
			      .owner = cause->position.stream,
			      .link = cause->crashed,
			      .first = cause->position.index};
	chunk_pack(&chunk, payload_checksum(payload, CAUSE_PAYLOAD_SIZE), bytes);

	ssize_t written;
	while ((written = write(descriptor, bytes, sizeof(bytes))) < 0 &&
	       (errno == EAGAIN || errno == EINTR))
		(void)poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, -1);
	if (written == sizeof(bytes))
		return NULL;
	int failure = written < 0 ? errno : ENOSPC;
	struct stat status;
	if (written > 0 &&
	    (fstat(descriptor, &status) < 0 || ftruncate(descriptor, status.st_size - written) < 0))
		failure = errno;
	return error_system(failure, "writing %s", name);
}
