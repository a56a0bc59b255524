#include "analysis/saved_frames.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/little_endian.h"
#include "trail/reader.h"
#include "trail/search.h"

#define PIECE_BYTES ((size_t)1 << 20)

/* The lines go into packets as they are, so they may hold nothing that framing would act on. */
static bool is_sound_text(const uint8_t *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		bool is_bad = text[i] == '\n'
				      ? i == 0 || text[i - 1] == '\n'
				      : text[i] < ' ' || text[i] > '~' || strchr("$#*}", text[i]);
		if (is_bad)
			return false;
	}
	return size && text[size - 1] == '\n';
}

struct trail_error *saved_frames_describe(const struct trail *trail, struct frames_description *out)
{
	struct entry_range found = catalog_find(trail, CHUNK_FRAMES, FRAMES_DESCRIPTION);
	*out = (struct frames_description){0};
	if (!found.count)
		return NULL;
	const struct chunk *chunk = &found.entries->chunk;
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;
	if (!is_sound_text(payload, chunk->raw_size))
		return chunk_damaged(trail, chunk, "it is not lines of text");
	*out = (struct frames_description){strndup((const char *)payload, chunk->raw_size),
					   (uint32_t)chunk->low, chunk->link != 0, chunk->count};
	return out->lines ? NULL : error_no_memory();
}

static bool is_selected(const struct selection *selection, const struct agent_place *place)
{
	if (!selection || !place->stream)
		return true;
	const struct selection_range *ranges = selection->ranges;
	size_t at = COUNT_LEADING(selection->count, ranges[i].stream < place->stream);
	return at < selection->count && ranges[at].stream == place->stream &&
	       place->instruction >= ranges[at].from && place->instruction < ranges[at].to;
}

/* Converts whole frames between the host's order and the file's. It stops where they are damaged.
 */
static void convert_order(uint8_t *bytes, size_t size, bool is_from_file)
{
	size_t frame_end = 0;
	for (size_t at = 0; HOST_IS_BIG_ENDIAN && at + sizeof(struct agent_block) <= size;) {
		bool is_frame = at >= frame_end;
		uint32_t words[2]; /* a frame's size; or a block's kind and size */
		memcpy(words, bytes + at, sizeof(words));
		little_endian_fields(words, is_from_file ? "44" : "");
		bool is_variable = !is_frame && words[0] == AGENT_BLOCK_VARIABLE;
		size_t length = is_frame ? sizeof(struct agent_frame)
					 : sizeof(struct agent_block) + agent_padded(words[1]);
		if (length > size - at || (is_variable && words[1] != sizeof(uint64_t)))
			return;
		little_endian_fields(bytes + at, is_frame      ? "422888"
						 : is_variable ? "4488"
							       : "448");
		if (is_frame)
			frame_end = at + words[0];
		at += length;
	}
}

static struct trail_error *visit_chunk(const struct trail *trail, const struct chunk *chunk,
				       const struct selection *selection, saved_frame_fn *visit,
				       void *context)
{
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (!err)
		convert_order(payload, chunk->raw_size, true);
	struct agent_bytes run = {payload, chunk->raw_size};
	for (uint64_t i = 0; i < chunk->count && !err; i++) {
		struct agent_frame header;
		struct agent_bytes frame;
		if (!agent_take_sound_frame(&run, &header, &frame))
			return chunk_damaged(trail, chunk, "a frame does not decode");
		if (is_selected(selection, &header.place))
			err = visit(context, frame);
	}
	return err || !run.size ? err : chunk_damaged(trail, chunk, "bytes follow its frames");
}

struct trail_error *saved_frames_visit(const struct trail *trail, const struct selection *selection,
				       saved_frame_fn *visit, void *context)
{
	struct entry_range pieces = catalog_find(trail, CHUNK_FRAMES, FRAMES_PIECE);
	uint64_t frames = 0, bytes = 0;
	for (size_t i = 0; i < pieces.count; i++) {
		const struct chunk *chunk = &pieces.entries[i].chunk;
		if (chunk->first != frames)
			return chunk_damaged(trail, chunk, "the frames before it are missing");
		frames += chunk->count;
		bytes += chunk->raw_size;
		if (bytes > SAVED_FRAMES_BYTES_MAX)
			return chunk_damaged(trail, chunk, "the frames take over 8 GiB");
	}
	struct entry_range found = catalog_find(trail, CHUNK_FRAMES, FRAMES_DESCRIPTION);
	if (found.count && found.entries->chunk.count != frames)
		return chunk_damaged(trail, &found.entries->chunk, "its frames are not all there");
	struct trail_error *err = NULL;
	for (size_t i = 0; i < pieces.count && !err; i++)
		err = visit_chunk(trail, &pieces.entries[i].chunk, selection, visit, context);
	return err;
}

static struct trail_error *write_chunk(struct frames_writer *writer, struct chunk chunk,
				       const struct bytes_out *payload)
{
	AUTO_SEALED struct sealed_chunk sealed = {.chunk = chunk};
	sealed.chunk.type = CHUNK_FRAMES;
	sealed.chunk.flags = CHUNK_OPTIONAL;
	struct trail_error *err = seal_compressed(&sealed, payload);
	return err ? err : writer->append(writer->context, &sealed);
}

static struct trail_error *flush(struct frames_writer *writer)
{
	if (!writer->count)
		return NULL;
	struct chunk chunk = {
		.owner = FRAMES_PIECE, .first = writer->first, .count = writer->count};
	convert_order(writer->pending.data, writer->pending.size, false);
	struct trail_error *err = write_chunk(writer, chunk, &writer->pending);
	writer->first += writer->count;
	writer->count = writer->pending.size = 0;
	return err;
}

struct trail_error *frames_writer_add(void *context, struct agent_bytes frame)
{
	struct frames_writer *writer = context;
	writer->bytes += frame.size;
	if (frame.size > CHUNK_SIZE_MAX || writer->bytes > SAVED_FRAMES_BYTES_MAX)
		return error_new(TRAIL_ERROR_RANGE, "a trail holds 8 GiB of frames, of 16 MiB each "
						    "at most; save them as a tfile");
	struct trail_error *err =
		writer->pending.size + frame.size > PIECE_BYTES ? flush(writer) : NULL;
	if (err)
		return err;
	put_bytes(&writer->pending, frame.start, frame.size);
	writer->count++;
	return writer->pending.failed ? error_no_memory() : NULL;
}

struct trail_error *frames_writer_finish(struct frames_writer *writer,
					 const struct frames_description *description)
{
	struct trail_error *err = flush(writer);
	struct chunk chunk = {.owner = FRAMES_DESCRIPTION,
			      .link = description->is_big_endian,
			      .count = writer->first,
			      .low = description->register_size};
	struct bytes_out lines = {.data = (uint8_t *)description->lines,
				  .size = strlen(description->lines)};
	return err ? err : write_chunk(writer, chunk, &lines);
}

void frames_writer_release(struct frames_writer *writer)
{
	bytes_release(&writer->pending);
}
