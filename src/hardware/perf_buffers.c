#include "hardware/perf_buffers.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"

/* A multiple of every decoder's unit. */
#define PIECE_BYTES (192u << 10)

/* perf adds up to so many zeros to each buffer. */
#define PADDING_MAX 7u

#define RING_BYTES_MIN 4096u
#define RING_BYTES_MAX (UINT64_C(1) << 32)
#define OVERLAP_BYTES_MIN 48u

#define FULL "the trace buffer was full"

static struct perf_buffer *buffer_at(const struct perf_buffers *buffers, size_t index)
{
	size_t count = buffers->items.size / sizeof(struct perf_buffer);
	return index < count ? (struct perf_buffer *)buffers->items.data + index : NULL;
}

const struct perf_buffer *perf_buffers_peek(const struct perf_buffers *buffers)
{
	return buffer_at(buffers, buffers->first);
}

void perf_buffers_drop(struct perf_buffers *buffers)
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
		perf_buffers_drop(buffers);
	bytes_release(&buffers->items);
	bytes_release(&buffers->snapshot);
	bytes_release(&buffers->scratch);
}

struct trail_error *perf_buffers_add(struct perf_buffers *buffers, struct perf_buffer buffer)
{
	/* Only the next buffer's offset tells how much of a buffer is padding. */
	struct perf_buffer *last =
		buffer_at(buffers, buffers->items.size / sizeof(struct perf_buffer) - 1);
	buffer.lead = buffers->reached - buffer.offset;
	buffers->count++;
	if (last && buffer.lead <= MIN(PADDING_MAX, last->data.size))
		last->data.size -= buffer.lead;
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
		return FULL;
	return flags & PERF_AUX_FLAG_PARTIAL ? "the trace was interrupted" : NULL;
}

static void skip_to(struct perf_buffers *buffers, uint64_t offset, size_t unit)
{
	for (const struct perf_buffer *buffer;
	     (buffer = perf_buffers_peek(buffers)) && buffer->offset < offset;
	     perf_buffers_drop(buffers)) {
		uint64_t into = offset - buffer->offset;
		if (into < buffer->data.size) {
			buffers->decoded = MAX(buffers->decoded, into - into % unit);
			return;
		}
	}
}

/* The kernel disables an event whose ring is full, and nothing tells when it is enabled again. So
 * the loss lasts until the next fragment. One that is empty only says that it had begun. */
struct trail_error *perf_buffers_decode_fragment(struct perf_buffers *buffers,
						 struct perf_decoder *decoder,
						 struct perf_queue *queue,
						 const struct perf_fragment *fragment,
						 uint64_t offset, uint64_t size)
{
	const struct perf_decoder_kind *kind = decoder->kind;
	uint64_t end = offset + size;
	uint64_t missing = size;
	bool is_truncated = fragment->flags & PERF_AUX_FLAG_TRUNCATED;
	if (fragment->follows_lost_records && !kind->has_times) {
		skip_to(buffers, offset, kind->unit);
		queue->loss = PERF_LOST_RECORDS;
	}
	if (is_truncated && !size)
		queue->loss = FULL;
	struct trail_error *err = kind->begin(decoder, queue, fragment);
	for (const struct perf_buffer *buffer;
	     !err && (buffer = perf_buffers_peek(buffers)) && buffer->offset < end;) {
		uint64_t buffer_end = buffer->offset + buffer->data.size;
		missing -= MIN(missing,
			       MIN(end, buffer_end) - MIN(buffer_end, MAX(offset, buffer->offset)));
		err = feed(buffers, decoder, queue, end - buffer->offset);
		if (buffer_end > end)
			break;
		perf_buffers_drop(buffers);
	}
	const char *loss = missing >= kind->unit ? "the capture lacks part of the trace"
						 : loss_after(fragment->flags);
	err = err ? err : kind->end(decoder, queue, fragment, loss);
	if (is_truncated)
		queue->loss = FULL;
	return err;
}

/* Of the last `size` bytes of `earlier`, which may be padded, how many start `later`; or else 0. */
static size_t match(const struct bytes_out *earlier, const struct bytes_out *later, uint64_t size)
{
	if (size < OVERLAP_BYTES_MIN || size > earlier->size)
		return 0;
	const uint8_t *start = earlier->data + earlier->size - size;
	size_t same = 0;
	while (same < MIN(size, later->size) && start[same] == later->data[same])
		same++;
	return size - same <= PADDING_MAX ? same : 0;
}

/* A snapshot's offset is right but for whole laps of the ring, whose size is some power of two.
 * The bytes alone would not do, since a loop's trace repeats. */
static size_t find_overlap(const struct bytes_out *earlier, const struct bytes_out *later,
			   uint64_t lead, size_t unit)
{
	size_t same = 0;
	uint64_t least = MAX(MAX(earlier->size, later->size), RING_BYTES_MIN);
	for (uint64_t ring = RING_BYTES_MAX; ring >= least && !same; ring /= 2)
		same = match(earlier, later, roundup(lead % ring, unit));
	return same;
}

/* Each may be all that the ring held, so one that follows soon after another repeats part of it. */
static struct trail_error *skip_overlap(struct perf_buffers *buffers, size_t unit)
{
	const struct perf_buffer *buffer = perf_buffers_peek(buffers);
	const struct perf_trace_data *data = &buffer->data;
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
	size_t same = find_overlap(&earlier, &buffers->snapshot, buffer->lead, unit);
	buffers->decoded = same - same % unit;
	return NULL;
}

/* perf gives the offset of the oldest byte, which is 0 too if a ring wrapped to its very start. */
static bool has_wrapped(const struct perf_buffer *first, size_t unit)
{
	uint64_t ring = RING_BYTES_MIN;
	while (ring < first->data.size && ring < RING_BYTES_MAX)
		ring *= 2;
	return first->offset || ring - first->data.size < unit;
}

/* The program runs on, untraced, while a snapshot is copied. So no two of them join up. */
static struct trail_error *begin_snapshot(struct perf_buffers *buffers,
					  struct perf_decoder *decoder, struct perf_queue *queue,
					  struct perf_fragment *fragment)
{
	const struct perf_decoder_kind *kind = decoder->kind;
	bool is_first = !buffers->snapshot.size;
	fragment->lacks_start = is_first && has_wrapped(perf_buffers_peek(buffers), kind->unit);
	queue->has_lost_turns |=
		(fragment->lacks_start || buffers->count > 1) && queue->cpu != PERF_NONE;
	struct trail_error *err = skip_overlap(buffers, kind->unit);
	if (err || is_first || (err = kind->begin(decoder, queue, fragment)))
		return err;
	return kind->end(decoder, queue, fragment, "it ran between two snapshots");
}

struct trail_error *perf_buffers_decode_next(struct perf_buffers *buffers,
					     struct perf_decoder *decoder, struct perf_queue *queue)
{
	const struct perf_decoder_kind *kind = decoder->kind;
	const struct perf_buffer *buffer = perf_buffers_peek(buffers);
	struct perf_fragment fragment = {UINT64_MAX, PERF_NONE, .flags = queue->flags};
	struct trail_error *err =
		decoder->is_snapshot ? begin_snapshot(buffers, decoder, queue, &fragment) : NULL;
	bool is_padding =
		buffers->decoded &&
		buffer->data.size - MIN(buffers->decoded, buffer->data.size) <= PADDING_MAX;
	if (!err && !is_padding && !(err = kind->begin(decoder, queue, &fragment)) &&
	    !(err = feed(buffers, decoder, queue, UINT64_MAX)))
		err = kind->end(decoder, queue, &fragment, NULL);
	perf_buffers_drop(buffers);
	return err;
}
