#include "hardware/perf_buffers.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"

/* A multiple of every decoder's unit. */
#define PIECE_BYTES (192u << 10)

/* perf adds up to so many zeros to each buffer. */
#define PADDING_MAX 7u

#define OVERLAP_BYTES_MIN 256u
#define OVERLAPS_TRIED 64

static struct perf_buffer *buffer_at(const struct perf_buffers *buffers, size_t index)
{
	size_t count = buffers->items.size / sizeof(struct perf_buffer);
	return index < count ? (struct perf_buffer *)buffers->items.data + index : NULL;
}

const struct perf_buffer *perf_buffers_peek(const struct perf_buffers *buffers)
{
	return buffer_at(buffers, buffers->first);
}

static void drop(struct perf_buffers *buffers)
{
	free(buffer_at(buffers, buffers->first++)->data.bytes);
	buffers->decoded = 0;
	size_t gone = buffers->first * sizeof(struct perf_buffer);
	if (2 * gone < buffers->items.size)
		return;
	buffers->items.size -= gone;
	memmove(buffers->items.data, buffers->items.data + gone, buffers->items.size);
	buffers->first = 0;
}

void perf_buffers_release(struct perf_buffers *buffers)
{
	while (perf_buffers_peek(buffers))
		drop(buffers);
	bytes_release(&buffers->items);
	bytes_release(&buffers->snapshot);
	bytes_release(&buffers->scratch);
}

struct trail_error *perf_buffers_add(struct perf_buffers *buffers, struct perf_buffer buffer)
{
	/* Only the next buffer's offset tells how much of a buffer is padding. */
	struct perf_buffer *last =
		buffer_at(buffers, buffers->items.size / sizeof(struct perf_buffer) - 1);
	uint64_t padding = buffers->reached - buffer.offset;
	buffers->has_hole |= padding > PADDING_MAX;
	if (last && padding <= MIN(PADDING_MAX, last->data.size))
		last->data.size -= padding;
	buffer.offset = MIN(buffer.offset, UINT64_MAX - buffer.data.size);
	buffers->reached = buffer.offset + buffer.data.size;
	put_bytes(&buffers->items, &buffer, sizeof(buffer));
	if (!buffers->items.failed)
		return NULL;
	free(buffer.data.bytes);
	return error_no_memory();
}

/* Where a ring of whole records wraps, perf drops the bytes that are left over. */
bool perf_buffers_reach(const struct perf_buffers *buffers, uint64_t offset, size_t unit)
{
	return offset - MIN(offset, unit - 1) <= buffers->reached;
}

/* Up to that many bytes of the oldest buffer. */
static struct trail_error *feed(struct perf_buffers *buffers, struct perf_decoder *decoder,
				struct perf_queue *queue, uint64_t end)
{
	const struct perf_trace_data *data = &perf_buffers_peek(buffers)->data;
	void (*progress)(uint64_t) = decoder->world->import->options->progress;
	end = MIN(end, data->size);
	end -= end % decoder->kind->unit;
	struct trail_error *err = NULL;
	while (buffers->decoded < end && !err) {
		size_t size = MIN(end - buffers->decoded, PIECE_BYTES);
		uint8_t *piece = data->file ? bytes_room(&buffers->scratch, size)
					    : data->bytes + buffers->decoded;
		if (!piece)
			return error_no_memory();
		err = data->file ? perf_trace_data_read(data, buffers->decoded, piece, size) : NULL;
		err = err ? err : decoder->kind->feed(decoder, queue, piece, size);
		buffers->decoded += size;
		if (progress)
			progress(size);
	}
	return err;
}

static const char *loss_after(uint64_t flags)
{
	if (flags & PERF_AUX_FLAG_TRUNCATED)
		return "the trace buffer was full";
	return flags & PERF_AUX_FLAG_PARTIAL ? "the trace was interrupted" : NULL;
}

struct trail_error *perf_buffers_decode_fragment(struct perf_buffers *buffers,
						 struct perf_decoder *decoder,
						 struct perf_queue *queue,
						 const struct perf_fragment *fragment,
						 uint64_t offset, uint64_t size)
{
	const struct perf_decoder_kind *kind = decoder->kind;
	uint64_t end = offset + size;
	uint64_t missing = size;
	struct trail_error *err = kind->begin(decoder, queue, fragment);
	for (const struct perf_buffer *buffer;
	     !err && (buffer = perf_buffers_peek(buffers)) && buffer->offset < end;) {
		uint64_t buffer_end = buffer->offset + buffer->data.size;
		missing -= MIN(missing,
			       MIN(end, buffer_end) - MIN(buffer_end, MAX(offset, buffer->offset)));
		err = feed(buffers, decoder, queue, end - buffer->offset);
		if (buffer_end > end)
			break;
		drop(buffers);
	}
	const char *loss = missing >= kind->unit ? "the capture lacks part of the trace"
						 : loss_after(fragment->flags);
	return err ? err : kind->end(decoder, queue, fragment, loss);
}

/* How much of the start of `later` is the end of `earlier`, which may be padded. */
static size_t find_overlap(const struct bytes_out *earlier, const struct bytes_out *later)
{
	if (earlier->size < OVERLAP_BYTES_MIN || later->size < OVERLAP_BYTES_MIN)
		return 0;
	const uint8_t *end = earlier->data + earlier->size;
	const uint8_t *start = earlier->data;
	for (int tries = 0; tries < OVERLAPS_TRIED; tries++, start++) {
		start = memmem(start, (size_t)(end - start), later->data, OVERLAP_BYTES_MIN);
		if (!start)
			return 0;
		size_t most = MIN((size_t)(end - start), later->size);
		size_t same = 0;
		while (same < most && start[same] == later->data[same])
			same++;
		if ((size_t)(end - start) - same <= PADDING_MAX)
			return same;
	}
	return 0;
}

/* Each is all that the ring held, so one that follows soon after another repeats part of it. */
static struct trail_error *skip_overlap(struct perf_buffers *buffers, bool *follows)
{
	const struct perf_trace_data *data = &perf_buffers_peek(buffers)->data;
	if (data->size > PERF_PIPED_TRACE_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "a snapshot is over 1 GiB, which is the limit");
	AUTO_BYTES struct bytes_out earlier = buffers->snapshot;
	buffers->snapshot = (struct bytes_out){0};
	uint8_t *room = bytes_room(&buffers->snapshot, data->size);
	struct trail_error *err =
		room ? perf_trace_data_read(data, 0, room, data->size) : error_no_memory();
	if (err || !room)
		return err;
	buffers->snapshot.size = data->size;
	buffers->decoded = find_overlap(&earlier, &buffers->snapshot);
	*follows = buffers->decoded || !earlier.size;
	return NULL;
}

struct trail_error *perf_buffers_decode_next(struct perf_buffers *buffers,
					     struct perf_decoder *decoder, struct perf_queue *queue)
{
	const struct perf_decoder_kind *kind = decoder->kind;
	const struct perf_buffer *buffer = perf_buffers_peek(buffers);
	struct perf_fragment fragment = {UINT64_MAX, PERF_NONE, queue->flags,
					 .lacks_start = decoder->is_snapshot &&
							!buffers->snapshot.size && buffer->offset};
	queue->has_lost_turns |=
		decoder->is_snapshot && buffers->has_hole && queue->cpu != PERF_NONE;
	bool follows = true;
	struct trail_error *err = decoder->is_snapshot ? skip_overlap(buffers, &follows) : NULL;
	buffers->decoded -= buffers->decoded % kind->unit;
	if (!err && !follows && !(err = kind->begin(decoder, queue, &fragment)))
		err = kind->end(decoder, queue, &fragment, "it ran between two snapshots");
	bool is_padding =
		buffers->decoded &&
		buffer->data.size - MIN(buffers->decoded, buffer->data.size) <= PADDING_MAX &&
		!decoder->is_snapshot;
	if (!err && !is_padding && !(err = kind->begin(decoder, queue, &fragment)) &&
	    !(err = feed(buffers, decoder, queue, UINT64_MAX)))
		err = kind->end(decoder, queue, &fragment, NULL);
	drop(buffers);
	return err;
}
