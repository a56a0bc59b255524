/* Reading single chunks from the file. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <zstd.h>

#include "base/cleanup.h"
#include "trail/thread_view.h"

struct trail_error *reader_read(const struct trail *trail, uint64_t offset, void *bytes,
				size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t result = pread(trail->descriptor, (char *)bytes + done, size - done,
				       (off_t)(offset + done));
		if (result < 0 && errno != EINTR)
			return error_system(errno, "reading %s", trail->info.path);
		if (result == 0)
			return error_new(
				TRAIL_ERROR_CORRUPT,
				"%s: the file shrank while open, and now lacks byte %" PRIu64,
				trail->info.path, offset + done);
		done += result > 0 ? (size_t)result : 0;
	}
	return NULL;
}

struct trail_error *chunk_damaged(const struct trail *trail, const struct chunk *chunk,
				  const char *why)
{
	static const char *const names[] = {
		[CHUNK_HEADER] = "header",  [CHUNK_MODULE] = "module",
		[CHUNK_SPACE] = "space",    [CHUNK_CODE] = "code",
		[CHUNK_FLOW] = "flow",	    [CHUNK_EVENTS] = "event",
		[CHUNK_INDEX] = "index",    [CHUNK_END] = "end",
		[CHUNK_NAMES] = "names",    [CHUNK_TIME] = "time",
		[CHUNK_STATE] = "state",    [CHUNK_FILE] = "file",
		[CHUNK_SAMPLES] = "sample", [CHUNK_FRAMES] = "frames",
		[CHUNK_CAUSE] = "cause",    [CHUNK_ATTACHMENT] = "attachment",
	};
	return error_new(TRAIL_ERROR_CORRUPT, "%s: damaged %s chunk at byte %" PRIu64 ": %s",
			 trail->info.path, chunk_is_known(chunk) ? names[chunk->type] : "unknown",
			 chunk->offset, why);
}

struct trail_error *chunk_read(const struct trail *trail, const struct chunk *chunk, uint8_t **out)
{
	uint8_t header[CHUNK_HEADER_SIZE];
	AUTO_FREE uint8_t *payload = malloc((size_t)chunk->size + 1);
	if (!payload)
		return error_no_memory();
	struct trail_error *err = reader_read(trail, chunk->offset, header, sizeof(header));
	if (!err)
		err = reader_read(trail, chunk->offset + sizeof(header), payload, chunk->size);
	if (err)
		return err;
	if (!chunk_matches(chunk, header, payload))
		return chunk_damaged(trail, chunk, "its checksum is wrong");
	*out = TAKE(payload);
	return NULL;
}

struct trail_error *chunk_load(const struct trail *trail, const struct chunk *chunk, uint8_t **out)
{
	if (!(chunk->flags & CHUNK_ZSTD))
		return chunk_read(trail, chunk, out);

	AUTO_FREE uint8_t *stored = NULL;
	struct trail_error *err = chunk_read(trail, chunk, &stored);
	if (err)
		return err;
	AUTO_FREE uint8_t *raw = malloc((size_t)chunk->raw_size + 1);
	if (!raw)
		return error_no_memory();
	if (ZSTD_decompress(raw, chunk->raw_size, stored, chunk->size) != chunk->raw_size)
		return chunk_damaged(trail, chunk, "it does not decompress");
	*out = TAKE(raw);
	return NULL;
}

struct trail_error *trail_verify(const struct trail *trail)
{
	for (size_t i = 0; i < trail->problem_count; i++)
		if (trail->problems[i].kind == TRAIL_PROBLEM_DAMAGED)
			return error_new(TRAIL_ERROR_CORRUPT, "%s", trail->problems[i].message);

	const struct entry *entries = (const void *)trail->catalog.data;
	for (size_t i = 0; i < trail->catalog.size / sizeof(*entries); i++) {
		AUTO_FREE uint8_t *stored = NULL;
		struct trail_error *err = chunk_read(trail, &entries[i].chunk, &stored);
		if (err)
			return err;
	}
	return NULL;
}

const struct flow_chunk *trail_flow_chunks(const struct trail *trail, uint32_t stream,
					   size_t *count)
{
	const struct stream *found = reader_stream(trail, stream);
	*count = found ? found->chunk_count : 0;
	return found ? found->chunks : NULL;
}

static uint64_t instructions_in(const struct flow *flow)
{
	const struct flow_run *runs = flow->runs;
	uint32_t sum = 0, i = 0;
	_Static_assert(FLOW_STEPS_MAX <= UINT32_MAX / UINT8_MAX, "the sum fits");
	/* Loads limit the speed, so one fetches four steps. */
	for (uint64_t four; i + 4 <= flow->step_count; i += 4) {
		memcpy(&four, flow->steps + i, sizeof(four));
		sum += runs[(uint16_t)four].count + runs[(uint32_t)four >> 16].count +
		       runs[(uint16_t)(four >> 32)].count + runs[four >> 48].count;
	}
	for (; i < flow->step_count; i++)
		sum += runs[flow->steps[i]].count;
	return sum;
}

struct trail_error *trail_flow_read_unchecked(const struct trail *trail,
					      const struct flow_chunk *chunk, struct flow *flow)
{
	if (chunk->whole && chunk->instructions < chunk->whole->instructions)
		return thread_flow_read(trail, chunk, flow);
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk->stored, &payload);
	if (err)
		return err;
	err = flow_decode(flow, payload, chunk->stored->raw_size);
	if (err)
		return error_wrap(err, "%s: flow chunk at byte %" PRIu64, trail->info.path,
				  chunk->stored->offset);
	return NULL;
}

struct trail_error *trail_flow_check(const struct trail *trail, const struct flow_chunk *chunk,
				     uint64_t instructions)
{
	if (instructions != chunk->instructions)
		return chunk_damaged(trail, chunk->stored, "its instructions don't add up");
	return NULL;
}

struct trail_error *trail_flow_read(const struct trail *trail, const struct flow_chunk *chunk,
				    struct flow *flow)
{
	struct trail_error *err = trail_flow_read_unchecked(trail, chunk, flow);
	return err ? err : trail_flow_check(trail, chunk, instructions_in(flow));
}
