/* CoreSight from a snapshot folder. Each source that has trace is a stream. */
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "hardware/coresight_frames.h"
#include "hardware/coresight_snapshot.h"
#include "hardware/import.h"

#define PIECE_BYTES (256u << 10)

struct decoding {
	struct import *import;
	struct coresight_snapshot snapshot;
	struct builder *builder;
	struct space *shared; /* every core's memory, for what a core's own dumps lack */
	struct resumptions resumptions;
	uint32_t stream_count;
	struct trail_error *warning;
	struct coresight *source; /* the one that is being decoded */
	struct coresight_frames frames;
	uint8_t piece[PIECE_BYTES];
};

/* Nothing says what the system kept in the context id, so it only tells tasks apart. */
static void identify(void *owner, struct coresight_context context, struct task *task)
{
	(void)owner;
	task->address_space = context.has_id ? context.id : task->address_space;
	task->guest = context.has_vmid ? context.vmid : task->guest;
}

static struct trail_error *start_source(struct decoding *decoding,
					const struct snapshot_source *source)
{
	struct coresight_setup setup = {decoding->builder,
					&decoding->resumptions,
					decoding->stream_count + 1,
					true,
					identify,
					NULL};
	struct task task = {.cpu = source->unit.trace_id + 1};
	struct trail_error *err = space_create(decoding->builder, decoding->shared, &task.space);
	if (!err)
		err = coresight_snapshot_load(&decoding->snapshot, source->core, decoding->builder,
					      task.space, &decoding->warning);
	err = err ? err : import_load_images(decoding->import, decoding->builder, task.space);
	err = err ? err : coresight_create(&source->unit, &setup, &decoding->source);
	if (!err)
		coresight_enter(decoding->source, &task, 0);
	return err;
}

static struct trail_error *take_bytes(void *context, uint8_t id, const uint8_t *bytes, size_t size)
{
	const struct decoding *decoding = context;
	return id == decoding->frames.only ? coresight_feed(decoding->source, bytes, size) : NULL;
}

static struct trail_error *read_file(struct decoding *decoding, const char *name, bool has_frames,
				     bool *seeks_start)
{
	AUTO_FREE char *path = coresight_snapshot_path(&decoding->snapshot, name);
	struct capture capture = {0};
	struct trail_error *err = path ? capture_open(path, &capture) : error_no_memory();
	if (err)
		return err;
	if (capture.is_pipe || capture.is_folder)
		err = error_new(TRAIL_ERROR_FOREIGN, "%s is not an ordinary file", path);
	size_t size = 0;
	while (!err && !(err = capture_read(&capture, decoding->piece, PIECE_BYTES, &size)) &&
	       size) {
		size_t start =
			*seeks_start ? coresight_frames_find_start(decoding->piece, size) : 0;
		*seeks_start = start == size;
		err = !has_frames ? coresight_feed(decoding->source, decoding->piece, size)
				  : coresight_frames_feed(&decoding->frames,
							  decoding->piece + start, size - start);
	}
	capture_close(&capture);
	return err;
}

/* Its files are one after another. */
static struct trail_error *read_buffer(struct decoding *decoding,
				       const struct snapshot_source *source)
{
	const struct coresight_snapshot *snapshot = &decoding->snapshot;
	const char *section = source->buffer;
	const char *format = ini_get(&snapshot->metadata, section, "format");
	const char *files = ini_get(&snapshot->metadata, section, "file");
	bool is_port = format && strcasecmp(format, "dstream_coresight") == 0;
	bool has_frames = is_port || (format && strcasecmp(format, "coresight") == 0);
	if (!files || (!has_frames && (!format || strcasecmp(format, "source_data") != 0)))
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"[%s] in %s needs a file, and a format of coresight or source_data",
			section, snapshot->folder);

	decoding->frames.only = (uint8_t)source->unit.trace_id;
	coresight_frames_reset(&decoding->frames);

	AUTO_FREE char *names = strdup(files);
	struct trail_error *err = names ? NULL : error_no_memory();
	for (char *rest = names, *name; !err && (name = strsep(&rest, ","));)
		if (*(name += strspn(name, " ")))
			err = read_file(decoding, name, has_frames, &is_port);
	return err;
}

/* One after another, so that a source with nothing to show takes no stream's number. */
static struct trail_error *decode_source(struct decoding *decoding,
					 const struct snapshot_source *source)
{
	uint64_t size = writer_size(decoding->import->writer);
	struct trail_error *err = start_source(decoding, source);
	if (err)
		return err;
	struct track *track = coresight_track(decoding->source);
	err = read_buffer(decoding, source);
	err = err ? err : coresight_stop(decoding->source, NULL);
	err = err ? err : track_flush(track);
	import_add_totals(decoding->import, track_totals(track));
	coresight_destroy(TAKE(decoding->source));
	decoding->stream_count += writer_size(decoding->import->writer) > size;
	return err;
}

static struct trail_error *decode(struct decoding *decoding)
{
	const struct coresight_snapshot *snapshot = &decoding->snapshot;
	struct trail_error *err = space_create(decoding->builder, NULL, &decoding->shared);
	for (size_t i = 0; i < snapshot->device_count && !err; i++)
		err = coresight_snapshot_load(snapshot, &snapshot->devices[i], decoding->builder,
					      decoding->shared, &decoding->warning);
	for (size_t i = 0; i < snapshot->source_count && !err; i++)
		err = decode_source(decoding, &snapshot->sources[i]);
	if (decoding->warning)
		import_warn(decoding->import, "%s; its code is missing",
			    trail_error_message(decoding->warning));
	trail_error_destroy(decoding->warning);
	if (!err && !decoding->stream_count)
		import_warn(decoding->import, "no buffer in %s has a point to start decoding from",
			    snapshot->folder);
	return err;
}

static enum trail_isa main_isa(const struct coresight_unit *unit)
{
	if (unit->profile == 'M')
		return TRAIL_ISA_THUMB;
	return unit->architecture == CORESIGHT_V7 || unit->profile == 'R' ? TRAIL_ISA_ARM
									  : TRAIL_ISA_AARCH64;
}

struct trail_error *import_coresight(struct import *import)
{
	AUTO_FREE struct decoding *decoding = calloc(1, sizeof(*decoding));
	if (!decoding)
		return error_no_memory();
	decoding->import = import;
	decoding->frames.take = take_bytes;
	decoding->frames.context = decoding;
	struct trail_error *err =
		coresight_snapshot_read(import->captures->path, &decoding->snapshot);
	if (!err)
		err = import_begin(import, &(struct writer_header){
						   main_isa(&decoding->snapshot.sources->unit),
						   .source = "CoreSight", .cpu_streams = true});
	err = err ? err : hardware_builder_create(import->writer, &decoding->builder);
	err = err ? err : decode(decoding);
	coresight_frames_release(&decoding->frames);
	resumptions_release(&decoding->resumptions);
	hardware_builder_destroy(decoding->builder);
	coresight_snapshot_release(&decoding->snapshot);
	return err;
}
