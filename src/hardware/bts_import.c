/* BTS from raw records, and from perf's. */
#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "hardware/bts.h"
#include "hardware/perf_decoder.h"

#define READ_BYTES (8192 * BTS_RECORD_SIZE)
#define WAIT_MILLISECONDS 100

struct raw_stream {
	struct bts *bts;
	uint8_t rest[BTS_RECORD_SIZE]; /* of a record that is not whole yet */
	size_t rest_size;
	bool has_ended;
};

struct raw_import {
	struct import *import;
	struct raw_stream *streams;
	struct pollfd *waits;
	uint8_t bytes[READ_BYTES];
};

static struct trail_error *read_some(struct raw_import *raw, size_t index)
{
	struct raw_stream *stream = &raw->streams[index];
	struct capture *capture = &raw->import->captures[index];
	size_t count = 0;
	memcpy(raw->bytes, stream->rest, stream->rest_size);
	struct trail_error *err = capture_read(capture, raw->bytes + stream->rest_size,
					       READ_BYTES - stream->rest_size, &count);
	if (err)
		return err;
	size_t size = stream->rest_size + count;
	stream->rest_size = size % BTS_RECORD_SIZE;
	memcpy(stream->rest, raw->bytes + size - stream->rest_size, stream->rest_size);
	if ((err = bts_feed(stream->bts, raw->bytes, size - stream->rest_size, NULL)))
		return err;
	if (raw->import->options->progress)
		raw->import->options->progress(count);

	stream->has_ended = count == 0;
	if (stream->has_ended && stream->rest_size)
		bts_break(stream->bts, "the capture ends inside a record");
	return stream->has_ended || !capture_is_ready(capture, 0)
		       ? track_flush(bts_track(stream->bts))
		       : NULL;
}

static struct trail_error *read_all(struct raw_import *raw)
{
	const struct import *import = raw->import;
	struct trail_error *err = NULL;
	for (size_t open = 1; open && !err && !(import->options->stop && *import->options->stop);) {
		bool has_read = false;
		open = 0;
		for (size_t i = 0; i < import->capture_count && !err; i++) {
			if (!raw->streams[i].has_ended &&
			    capture_is_ready(&import->captures[i], 0)) {
				err = read_some(raw, i);
				has_read = true;
			}
			if (!raw->streams[i].has_ended)
				raw->waits[open++] =
					(struct pollfd){import->captures[i].descriptor, POLLIN, 0};
		}
		if (!has_read)
			(void)poll(raw->waits, open, WAIT_MILLISECONDS);
	}
	return err;
}

static struct trail_error *decode_raw(struct raw_import *raw, struct builder *builder,
				      struct space *space)
{
	struct import *import = raw->import;
	struct resumptions resumptions = {0};
	struct trail_error *err = NULL;
	for (uint32_t i = 0; i < import->capture_count && !err; i++)
		if (!(err = bts_create(builder, i + 1, &resumptions, &raw->streams[i].bts)))
			err = bts_enter(raw->streams[i].bts,
					&(struct task){.cpu = i + 1, .space = space}, 0);
	err = err ? err : read_all(raw);
	for (size_t i = 0; i < import->capture_count && raw->streams[i].bts; i++) {
		struct track *track = bts_track(raw->streams[i].bts);
		err = err ? err : track_flush(track);
		import_add_totals(import, track_totals(track));
		bts_destroy(raw->streams[i].bts);
	}
	resumptions_release(&resumptions);
	return err;
}

struct trail_error *import_bts(struct import *import)
{
	AUTO_FREE struct raw_import *raw = malloc(sizeof(*raw));
	AUTO_FREE struct raw_stream *streams = calloc(import->capture_count, sizeof(*streams));
	AUTO_FREE struct pollfd *waits = calloc(import->capture_count, sizeof(*waits));
	if (!raw || !streams || !waits)
		return error_no_memory();
	raw->import = import;
	raw->streams = streams;
	raw->waits = waits;

	AUTO_BUILDER struct builder *builder = NULL;
	struct space *space = NULL;
	struct writer_header header = {TRAIL_ISA_X86_64, .source = "BTS", .cpu_streams = true};
	struct trail_error *err = import_begin(import, &header);
	err = err ? err : hardware_builder_create(import->writer, &builder);
	err = err ? err : space_create(builder, NULL, &space);
	err = err ? err : import_load_images(import, builder, space);
	return err ? err : decode_raw(raw, builder, space);
}

struct perf_bts {
	struct perf_decoder base;
	struct bytes_out queues; /* struct perf_queue *: those that have a track */
};

static struct trail_error *prepare(struct perf_decoder *decoder, struct bytes_in head,
				   uint64_t reference, struct writer_header *header)
{
	(void)decoder;
	(void)head;
	(void)reference;
	header->isa = header->isa ? header->isa : TRAIL_ISA_X86_64;
	return NULL;
}

static struct perf_queue *queue_at(const struct perf_decoder *decoder, size_t index)
{
	const struct bytes_out *queues = &((const struct perf_bts *)decoder)->queues;
	return index < queues->size / sizeof(void *) ? ((struct perf_queue **)queues->data)[index]
						     : NULL;
}

static struct trail_error *add_stream(struct perf_bts *own, struct perf_queue *queue)
{
	struct perf_world *world = own->base.world;
	struct trail_error *err = bts_create(world->builder, queue->stream, &world->resumptions,
					     (struct bts **)&queue->state);
	if (err)
		return err;
	queue->track = bts_track(queue->state);
	put_bytes(&own->queues, &queue, sizeof(void *));
	return own->queues.failed ? error_no_memory() : NULL;
}

static struct trail_error *begin(struct perf_decoder *decoder, struct perf_queue *queue,
				 const struct perf_fragment *fragment)
{
	struct trail_error *err =
		queue->state ? NULL : add_stream((struct perf_bts *)decoder, queue);
	if (err)
		return err;
	struct perf_queue *other;
	for (size_t i = 0; queue->cpu != PERF_NONE && (other = queue_at(decoder, i)); i++)
		if (other != queue && other->loss)
			perf_queue_catch_up(other, fragment);
	struct task task = perf_queue_enter(queue, fragment);
	return bts_enter(queue->state, &task, fragment->time);
}

static struct trail_error *feed(struct perf_decoder *decoder, struct perf_queue *queue,
				const uint8_t *bytes, size_t size)
{
	(void)decoder;
	return bts_feed(queue->state, bytes, size, &queue->exec);
}

static struct trail_error *end(struct perf_decoder *decoder, struct perf_queue *queue,
			       const struct perf_fragment *fragment, const char *loss)
{
	(void)decoder;
	(void)fragment;
	if (loss)
		bts_break(queue->state, loss);
	perf_queue_leave(queue);
	return NULL;
}

static struct trail_error *flush(struct perf_decoder *decoder)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; queue_at(decoder, i) && !err; i++)
		err = track_flush(queue_at(decoder, i)->track);
	return err;
}

static struct trail_error *finish(struct perf_decoder *decoder, struct perf_queue *queue)
{
	if (!queue || !queue->track)
		return NULL;
	perf_queue_finish(queue);
	struct trail_error *err = track_flush(queue->track);
	import_add_totals(decoder->world->import, track_totals(queue->track));
	return err;
}

static void destroy(struct perf_decoder *decoder, struct perf_queue *queue)
{
	if (queue) {
		bts_destroy(queue->state);
		return;
	}
	bytes_release(&((struct perf_bts *)decoder)->queues);
	free(decoder);
}

struct trail_error *perf_bts_create(struct perf_world *world, struct bytes_in words,
				    struct perf_decoder **out)
{
	static const struct perf_decoder_kind kind = {
		prepare, NULL,	NULL,	begin,	 feed,
		end,	 flush, finish, destroy, .unit = BTS_RECORD_SIZE};
	uint64_t info[PERF_BTS_INFO_WORDS];
	if (words.left < sizeof(info))
		return error_new(TRAIL_ERROR_CORRUPT, "the description of its BTS is cut short");
	memcpy(info, words.next, sizeof(info));
	little_endian_array(info, PERF_BTS_INFO_WORDS, sizeof(*info));
	struct perf_bts *bts = calloc(1, sizeof(*bts));
	if (!bts)
		return error_no_memory();
	bts->base = (struct perf_decoder){&kind, world, (uint32_t)info[PERF_BTS_PMU_TYPE],
					  .is_snapshot = info[PERF_BTS_SNAPSHOT_MODE]};
	*out = &bts->base;
	return NULL;
}
