#include "hardware/perf_input.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"

#define READ_BYTES (64u << 10)
#define HEADER_SIZE sizeof(struct perf_event_header)

/* What perf's highest level of compression needs. */
#define WINDOW_BITS_MAX 27

struct trail_error *perf_trace_data_read(const struct perf_trace_data *data, uint64_t offset,
					 void *to, size_t size)
{
	if (!data->file) {
		if (size)
			memcpy(to, data->bytes + offset, size);
		return NULL;
	}
	for (size_t done = 0; done < size;) {
		ssize_t count = pread(data->file->descriptor, (char *)to + done, size - done,
				      (off_t)(data->offset + offset + done));
		if (count == 0 || (count < 0 && errno != EINTR))
			return error_system(count ? errno : EIO, "can't read %s", data->file->path);
		done += count > 0 ? (size_t)count : 0;
	}
	return NULL;
}

void perf_input_release(struct perf_input *input)
{
	bytes_release(&input->buffer);
	bytes_release(&input->unpacked);
	ZSTD_freeDCtx(input->zstd);
}

static void drop_taken(struct bytes_out *buffer, size_t *taken)
{
	if (*taken)
		memmove(buffer->data, buffer->data + *taken, buffer->size - *taken);
	buffer->size -= *taken;
	*taken = 0;
}

static size_t held(const struct perf_input *input)
{
	return input->buffer.size - input->taken;
}

/* Reads on until it holds so many bytes, or all that is left. */
static struct trail_error *fill(struct perf_input *input, size_t wanted)
{
	while (held(input) < wanted && !input->has_ended) {
		drop_taken(&input->buffer, &input->taken);
		uint64_t at = input->offset + held(input);
		uint64_t end = input->capture->is_pipe ? input->end
						       : MIN(input->end, input->capture->size);
		size_t count = MIN(READ_BYTES, end - MIN(at, end));
		uint8_t *room = bytes_room(&input->buffer, count);
		if (!room)
			return error_no_memory();
		struct perf_trace_data file = {.file = input->capture};
		struct trail_error *err =
			input->capture->is_pipe && count
				? capture_read(input->capture, room, count, &count)
				: perf_trace_data_read(&file, at, room, count);
		if (err)
			return err;
		input->buffer.size += count;
		input->has_ended = count == 0;
	}
	return NULL;
}

static void advance(struct perf_input *input, uint64_t size)
{
	input->taken += MIN(size, held(input));
	input->offset += size;
}

static struct trail_error *damaged(const struct perf_input *input, const char *why)
{
	return error_new(TRAIL_ERROR_CORRUPT, "%s is damaged near byte %" PRIu64 ": %s",
			 input->capture->path, input->offset, why);
}

/* Memory grows only as the bytes arrive, whatever the record claims. */
static struct trail_error *take_from_pipe(struct perf_input *input, uint64_t size,
					  struct perf_trace_data *out)
{
	if (size > PERF_PIPED_TRACE_MAX)
		return damaged(input, "a record claims more than 1 GiB, which is the limit");
	AUTO_BYTES struct bytes_out bytes = {0};
	size_t count = MIN(size, held(input));
	put_bytes(&bytes, input->buffer.data + input->taken, count);
	for (count = 1; count && bytes.size < size && !bytes.failed;) {
		size_t wanted = MIN(size - bytes.size, MAX(bytes.size, 16 * READ_BYTES));
		uint8_t *room = bytes_room(&bytes, wanted);
		struct trail_error *err =
			room ? capture_read(input->capture, room, wanted, &count) : NULL;
		if (err)
			return err;
		bytes.size += room ? count : 0;
	}
	if (bytes.failed)
		return error_no_memory();
	*out = (struct perf_trace_data){.bytes = TAKE(bytes.data), .size = bytes.size};
	return NULL;
}

/* The bytes that follow a record, and that its size leaves out. */
static struct trail_error *take_payload(struct perf_input *input, uint64_t size,
					struct perf_trace_data *out)
{
	uint64_t end = MIN(input->end, input->capture->size);
	*out = (struct perf_trace_data){input->capture, input->offset, NULL,
					MIN(size, end - MIN(end, input->offset))};
	struct trail_error *err = input->capture->is_pipe ? take_from_pipe(input, size, out) : NULL;
	if (err)
		return err;
	input->was_cut |= out->size < size;
	advance(input, out->size);
	return NULL;
}

static struct trail_error *start_unpacking(struct perf_input *input, uint32_t type,
					   struct bytes_in body)
{
	if (type == PERF_USER_COMPRESSED2) {
		uint64_t size = get_u64(&body);
		body = get_items(&body, size, 1);
	}
	if (body.failed)
		return damaged(input, "a compressed record is cut short");
	if (!input->zstd && !(input->zstd = ZSTD_createDCtx()))
		return error_no_memory();
	(void)ZSTD_DCtx_setParameter(input->zstd, ZSTD_d_windowLogMax, WINDOW_BITS_MAX);
	input->packed = (ZSTD_inBuffer){body.next, body.left, 0};
	input->may_unpack_more = true;
	return NULL;
}

/* All of a file's compressed records are one stream, and a record may lie across two of them. */
static struct trail_error *next_unpacked(struct perf_input *input, const uint8_t **out)
{
	for (*out = NULL;;) {
		size_t left = input->unpacked.size - input->unpacked_taken;
		const uint8_t *next = left ? input->unpacked.data + input->unpacked_taken : NULL;
		struct perf_event_header header = {.size = UINT16_MAX};
		if (left >= HEADER_SIZE)
			header = perf_header_at(next);
		if (header.size < HEADER_SIZE || header.type == PERF_USER_AUXTRACE)
			return damaged(input, "a compressed record holds nonsense");
		if (header.size <= left) {
			input->unpacked_taken += header.size;
			*out = next;
		}
		if (*out || !input->may_unpack_more)
			return NULL;

		drop_taken(&input->unpacked, &input->unpacked_taken);
		ZSTD_outBuffer room = {bytes_room(&input->unpacked, READ_BYTES), READ_BYTES, 0};
		if (!room.dst)
			return error_no_memory();
		if (ZSTD_isError(ZSTD_decompressStream(input->zstd, &room, &input->packed)))
			return damaged(input, "a compressed record does not decompress");
		input->unpacked.size += room.pos;
		input->may_unpack_more =
			input->packed.pos < input->packed.size || room.pos == room.size;
	}
}

static struct trail_error *next_stored(struct perf_input *input, const uint8_t **out,
				       struct perf_event_header *header)
{
	*header = (struct perf_event_header){.size = HEADER_SIZE};
	struct trail_error *err = fill(input, HEADER_SIZE);
	if (!err && held(input) >= HEADER_SIZE) {
		*header = perf_header_at(input->buffer.data + input->taken);
		err = header->size < HEADER_SIZE ? damaged(input, "a record has no size")
						 : fill(input, header->size);
	}
	if (err)
		return err;
	*out = held(input) >= header->size ? input->buffer.data + input->taken : NULL;
	if (*out)
		advance(input, header->size);
	else
		input->was_cut |=
			held(input) || (input->end != UINT64_MAX && input->offset < input->end);
	return NULL;
}

struct trail_error *perf_input_next(struct perf_input *input, const uint8_t **record,
				    struct perf_trace_data *trace)
{
	for (;;) {
		struct perf_event_header header;
		struct trail_error *err = next_unpacked(input, record);
		if (err || *record || (err = next_stored(input, record, &header)) || !*record)
			return err;

		struct bytes_in body = {*record + HEADER_SIZE, header.size - HEADER_SIZE, false};
		if (header.type == PERF_USER_AUXTRACE)
			return header.size < sizeof(struct perf_auxtrace_record)
				       ? damaged(input, "an AUXTRACE record is cut short")
				       : take_payload(input, get_u64(&body), trace);
		struct perf_trace_data unused = {0};
		if (header.type == PERF_USER_TRACING_DATA)
			err = take_payload(input, get_u32(&body), &unused);
		else if (header.type == PERF_USER_COMPRESSED ||
			 header.type == PERF_USER_COMPRESSED2)
			err = start_unpacking(input, header.type, body);
		else
			return NULL;
		free(unused.bytes);
		if (err)
			return err;
	}
}

bool perf_input_is_ready(const struct perf_input *input, int milliseconds)
{
	return held(input) || input->may_unpack_more ||
	       input->unpacked.size - input->unpacked_taken >= HEADER_SIZE ||
	       capture_is_ready(input->capture, milliseconds);
}
