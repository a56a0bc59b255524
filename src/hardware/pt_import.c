/* Imports Intel PT with no sideband: a file, a pipe or the dump of a ring for each CPU. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>
#include <time.h>

#include "base/cleanup.h"
#include "hardware/import.h"
#include "hardware/pt_clock.h"
#include "hardware/pt_errata.h"
#include "hardware/pt_settings.h"
#include "hardware/pt_survey.h"
#include "hardware/pt_tasks.h"

#define READ_BYTES (128u << 10)

/* How long bytes from a pipe may wait for a job to fill. */
#define FLUSH_MILLISECONDS 20
#define STOP_CHECK_MILLISECONDS 100

struct extent {
	uint64_t from;
	uint64_t to;
};

struct input {
	struct capture *capture;
	struct pt_stream *stream;
	struct extent extents[2]; /* of a file: what is still to be read, in order */
	bool lacks_newest;
	bool has_ended;
};

struct raw_import {
	struct import *import;
	struct pt_options options;
	struct input *inputs;
	struct pollfd *waits;
	struct pt_decoder *decoder;
	uint8_t buffer[READ_BYTES];
};

static struct trail_error *apply_wrap(struct input *input, const char *text)
{
	const struct capture *capture = input->capture;
	uint64_t wrap = 0;
	if (capture->is_pipe)
		return error_new(TRAIL_ERROR_ARGUMENT, "--wrap needs a file, and %s is a pipe",
				 capture->path);
	if (!image_number_parse(text, &wrap) || wrap > capture->size)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--wrap %s: give an offset in the %" PRIu64 " bytes of %s", text,
				 capture->size, capture->path);
	input->extents[0] = (struct extent){wrap, capture->size};
	input->extents[1] = (struct extent){0, wrap};
	return NULL;
}

/* Gives the earliest TSC in a file, or 0. */
static struct trail_error *plan_input(struct raw_import *raw, struct input *input, const char *wrap,
				      uint64_t *first_tsc)
{
	const struct capture *capture = input->capture;
	struct pt_survey survey = {0};
	struct trail_error *err =
		capture->is_pipe
			? NULL
			: pt_survey(capture, pt_errata_of(&raw->options.processor), &survey);
	*first_tsc = survey.first_tsc;
	if (err || wrap)
		return err ? err : apply_wrap(input, wrap);
	input->extents[0] = (struct extent){survey.oldest_psb, capture->size};
	input->extents[1] = (struct extent){0, survey.newest_header_end};
	input->lacks_newest = survey.is_ring;
	if (survey.is_ring)
		import_warn(raw->import,
			    "%s is a ring that wrapped between bytes %" PRIu64 " and %" PRIu64
			    "; to decode its newest bytes too, say where with --wrap",
			    capture->path, survey.newest_header_end, survey.oldest_psb);
	return NULL;
}

/* Times count from the earliest in the files. No pipe's start is known, so there they don't. */
static struct trail_error *plan_inputs(struct raw_import *raw)
{
	const struct import *import = raw->import;
	char *const *wraps = import->options->wraps;
	size_t wrap_count = 0;
	while (wraps && wraps[wrap_count])
		wrap_count++;
	if (wrap_count && wrap_count != import->capture_count)
		return error_new(TRAIL_ERROR_ARGUMENT, "give one --wrap for each capture, or none");

	uint64_t earliest = UINT64_MAX;
	for (size_t i = 0; i < import->capture_count; i++) {
		uint64_t tsc = 0;
		raw->inputs[i].capture = &import->captures[i];
		struct trail_error *err =
			plan_input(raw, &raw->inputs[i], wrap_count ? wraps[i] : NULL, &tsc);
		if (err)
			return err;
		if (tsc || import->captures[i].is_pipe)
			earliest = MIN(earliest, tsc);
	}
	if (earliest && earliest != UINT64_MAX)
		raw->options.timebase.zero = 1 - pt_time_of(&raw->options.timebase, earliest);
	return NULL;
}

static struct trail_error *read_file(struct raw_import *raw, struct input *input, size_t *size)
{
	struct extent *extent = &input->extents[input->extents[0].from == input->extents[0].to];
	ssize_t got = pread(input->capture->descriptor, raw->buffer,
			    MIN(READ_BYTES, extent->to - extent->from), (off_t)extent->from);
	if (got < 0)
		return error_system(errno, "can't read %s", input->capture->path);
	extent->from += (size_t)got;
	*size = (size_t)got;
	return NULL;
}

static struct trail_error *read_input(struct raw_import *raw, struct input *input)
{
	size_t size = 0;
	struct trail_error *err =
		input->capture->is_pipe
			? capture_read(input->capture, raw->buffer, READ_BYTES, &size)
			: read_file(raw, input, &size);
	if (err)
		return err;
	input->has_ended = size == 0;
	if (raw->import->options->progress)
		raw->import->options->progress(size);
	if (input->has_ended && input->lacks_newest)
		return pt_break(input->stream, "where the ring's newest bytes end is unknown");
	return pt_feed(input->stream, raw->buffer, size);
}

static int64_t milliseconds_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Marks the inputs that can be read. False if all have ended. */
static bool await_inputs(struct raw_import *raw, int milliseconds)
{
	size_t count = raw->import->capture_count;
	bool is_open = false;
	for (size_t i = 0; i < count; i++) {
		const struct input *input = &raw->inputs[i];
		raw->waits[i] = (struct pollfd){input->has_ended ? -1 : input->capture->descriptor,
						POLLIN, 0};
		is_open |= !input->has_ended;
		if (input->capture->peeked_read < input->capture->peeked_size)
			milliseconds = 0;
	}
	if (is_open)
		poll(raw->waits, count, milliseconds);
	return is_open;
}

static struct trail_error *read_inputs(struct raw_import *raw)
{
	const volatile int *stop = raw->import->options->stop;
	int64_t flush_at = 0; /* 0 while nothing from a pipe waits */
	struct trail_error *err = NULL;
	while (!err && !(stop && *stop) &&
	       await_inputs(raw, flush_at ? (int)MAX(flush_at - milliseconds_now(), 0)
					  : STOP_CHECK_MILLISECONDS)) {
		for (size_t i = 0; i < raw->import->capture_count && !err; i++) {
			const struct capture *capture = raw->inputs[i].capture;
			if (!raw->waits[i].revents && capture->peeked_read == capture->peeked_size)
				continue;
			if (capture->is_pipe && !flush_at)
				flush_at = milliseconds_now() + FLUSH_MILLISECONDS;
			err = read_input(raw, &raw->inputs[i]);
		}
		if (!err && flush_at && milliseconds_now() >= flush_at) {
			flush_at = 0;
			err = pt_flush(raw->decoder);
		}
	}
	return err;
}

static struct trail_error *decode(struct raw_import *raw, struct builder *builder)
{
	struct import *import = raw->import;
	AUTO_PT struct pt_decoder *decoder = NULL;
	struct task task;
	struct trail_error *err = pt_tasks_find(raw->options.context, (struct pt_paging){0}, &task);
	if (err || (err = pt_create(builder, &raw->options, &decoder)))
		return err;
	for (uint32_t i = 0; i < import->capture_count && !err; i++) {
		task.cpu = i + 1;
		err = pt_add_stream(decoder, i + 1, &task, &raw->inputs[i].stream);
	}
	if (err)
		return err;

	/* What was read before an input failed is still decoded. */
	raw->decoder = decoder;
	err = read_inputs(raw);
	struct pt_totals totals = {0};
	struct trail_error *unfinished = pt_finish(decoder, &totals);
	raw->decoder = NULL;
	import_add_totals(import, totals.track);
	import->totals.addresses = totals.addresses;
	trail_error_destroy(err ? TAKE(unfinished) : NULL);
	if (err || unfinished || totals.psbs)
		return err ? err : unfinished;
	return error_new(TRAIL_ERROR_FOREIGN,
			 "%s is not a capture of Intel PT: it has no PSB packet to start from",
			 import->captures->path);
}

static struct trail_error *decode_with_images(struct raw_import *raw,
					      const struct image_specs *specs)
{
	struct writer_header header = {.isa = TRAIL_ISA_X86_64,
				       .timed = raw->options.timebase.mult != 0,
				       .source = "pt",
				       .cpu_streams = true};
	AUTO_BUILDER struct builder *builder = NULL;
	struct pt_tasks *tasks = NULL;
	struct trail_error *err = import_begin(raw->import, &header);
	if (err || (err = hardware_builder_create(raw->import->writer, &builder)) ||
	    (err = pt_tasks_create(builder, specs, &tasks)))
		return err;
	raw->options.task_of = pt_tasks_find;
	raw->options.context = tasks;
	err = decode(raw, builder);
	pt_tasks_destroy(tasks);
	if (!err && !specs->count)
		import_warn(raw->import, "Intel PT holds no code, so all of it is a gap; name what "
					 "ran with --image FILE@ADDRESS");
	return err;
}

struct trail_error *import_pt(struct import *import)
{
	const struct import_options *options = import->options;
	AUTO_FREE struct raw_import *raw = calloc(1, sizeof(*raw));
	AUTO_FREE struct input *inputs = calloc(import->capture_count, sizeof(*inputs));
	AUTO_FREE struct pollfd *waits = calloc(import->capture_count, sizeof(*waits));
	if (!raw || !inputs || !waits)
		return error_no_memory();
	raw->import = import;
	raw->inputs = inputs;
	raw->waits = waits;
	raw->options.threads = options->jobs;

	AUTO_IMAGE_SPECS struct image_specs specs = {0};
	struct trail_error *err = image_specs_parse(options->images, &specs);
	if (!err && options->cpu)
		err = pt_parse_cpu(options->cpu, &raw->options.processor);
	if (!err && options->pt_clock)
		err = pt_parse_clock(options->pt_clock, &raw->options);
	if (!err)
		err = pt_parse_filters(options->pt_filters, &raw->options);
	if (!err)
		err = plan_inputs(raw);
	return err ? err : decode_with_images(raw, &specs);
}
