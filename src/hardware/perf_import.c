/* perf.data in its three forms: a file, a pipe, and a folder with a file for each of perf's
 * threads.
 */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/cleanup.h"
#include "hardware/perf_session.h"

#define SECTION_BYTES_MAX (256u << 20)
#define ATTR_BYTES_MAX 4096u
#define PARTS_MAX 4096u

/* A pipe that is silent this long is caught up with, and a busy one this often. */
#define PAUSE_MILLISECONDS 5
#define FLUSH_NANOSECONDS 20000000u
#define STOP_CHECK_MILLISECONDS 100
#define LAST_RECORDS_MILLISECONDS 1000

struct part {
	char *path;
	struct capture capture; /* only for a file in a folder */
	struct perf_input input;
	uint64_t time; /* of its latest record */
	bool has_ended;
};

struct reading {
	struct import *import;
	struct perf_facts facts;
	struct perf_session *session;
	struct part *parts;
	size_t part_count;
	uint64_t flushed_at;
};

static struct trail_error *damaged(const struct capture *capture, const char *what)
{
	return error_new(TRAIL_ERROR_CORRUPT,
			 "%s is damaged or cut short: %s; copy or record it again", capture->path,
			 what);
}

static bool lies_in(const struct capture *capture, struct perf_section section)
{
	return section.offset <= capture->size && section.size <= capture->size - section.offset &&
	       section.size <= SECTION_BYTES_MAX;
}

/* The section must lie in the file. */
static struct bytes_in section_bytes(const struct capture *capture, struct perf_section section)
{
	return (struct bytes_in){capture->mapped + section.offset, section.size, false};
}

static struct perf_section get_section(struct bytes_in *in)
{
	struct perf_section section = {.offset = get_u64(in)};
	section.size = get_u64(in);
	return section;
}

static struct trail_error *read_events(struct perf_facts *facts, const struct capture *capture,
				       const struct perf_file_header *header)
{
	if (!lies_in(capture, header->attrs) || header->attr_size > ATTR_BYTES_MAX ||
	    header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct perf_section))
		return damaged(capture, "its list of events is impossible");
	struct trail_error *err = NULL;
	for (struct bytes_in in = section_bytes(capture, header->attrs);
	     !err && in.left >= header->attr_size;) {
		struct bytes_in attr =
			get_items(&in, header->attr_size - sizeof(struct perf_section), 1);
		struct perf_section ids = get_section(&in);
		if (!lies_in(capture, ids))
			return damaged(capture, "an event's ids lie outside it");
		err = perf_facts_add_event(facts, attr, section_bytes(capture, ids));
	}
	return err ? error_wrap(err, "%s", capture->path) : NULL;
}

static struct trail_error *read_features(struct perf_facts *facts, const struct capture *capture,
					 const struct perf_file_header *header)
{
	struct perf_section entry = {header->data.offset + header->data.size,
				     sizeof(struct perf_section)};
	struct trail_error *err = NULL;
	for (unsigned feature = 0; feature < 64 && !err && lies_in(capture, entry); feature++) {
		if (!(header->features[0] >> feature & 1))
			continue;
		struct bytes_in in = section_bytes(capture, entry);
		struct perf_section section = get_section(&in);
		entry.offset += entry.size;
		if (lies_in(capture, section))
			err = perf_facts_add_feature(facts, feature,
						     section_bytes(capture, section));
	}
	return err;
}

static struct trail_error *open_file_form(struct reading *reading, struct perf_input *input)
{
	const struct capture *capture = input->capture;
	struct perf_file_header header;
	if (capture->is_pipe)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"%s is perf.data in the form of a file, which can't be read from a "
			"pipe; name the file, or use `perf record -o -`",
			capture->path);
	if (capture->size < sizeof(header))
		return damaged(capture, "it ends inside its header");
	memcpy(&header, capture->mapped, sizeof(header));
	little_endian_fields(&header, PERF_FILE_HEADER_FIELDS);
	if (header.data.offset > capture->size || header.data.size > UINT64_MAX / 2)
		return damaged(capture, "its records lie outside it");

	/* perf fills in the size and the features when it ends. */
	input->offset = header.data.offset;
	input->end = header.data.size ? header.data.offset + header.data.size : UINT64_MAX;
	struct trail_error *err = read_events(&reading->facts, capture, &header);
	if (!err && !header.data.size)
		import_warn(reading->import, "perf did not finish %s, so it has no build ids",
			    capture->path);
	return err || !header.data.size ? err : read_features(&reading->facts, capture, &header);
}

static struct trail_error *open_first_part(struct reading *reading, struct capture *capture)
{
	struct perf_input *input = &reading->parts->input;
	*input = (struct perf_input){capture, PERF_PIPE_HEADER_SIZE, .end = UINT64_MAX};
	const uint8_t *bytes = NULL;
	size_t size = 0;
	struct trail_error *err = capture_peek(capture, PERF_PIPE_HEADER_SIZE, &bytes, &size);
	if (err)
		return err;
	if (size >= PERF_MAGIC_SIZE && memcmp(bytes, PERF_MAGIC_SWAPPED, PERF_MAGIC_SIZE) == 0)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s comes from a big-endian machine, which is not supported",
				 capture->path);
	if (size < PERF_MAGIC_SIZE || memcmp(bytes, PERF_MAGIC, PERF_MAGIC_SIZE) != 0)
		return error_new(TRAIL_ERROR_FOREIGN, "%s is not perf.data", capture->path);
	if (size < PERF_PIPE_HEADER_SIZE)
		return damaged(capture, "it ends inside its header");
	if (load_le(bytes + PERF_MAGIC_SIZE, sizeof(uint64_t)) != PERF_PIPE_HEADER_SIZE)
		return open_file_form(reading, input);

	uint8_t header[PERF_PIPE_HEADER_SIZE];
	return capture->is_pipe ? capture_read(capture, header, sizeof(header), &size) : NULL;
}

static int is_part(const struct dirent *entry)
{
	return strcmp(entry->d_name, "data") == 0 || fnmatch("data.[0-9]*", entry->d_name, 0) == 0;
}

static struct trail_error *open_part(struct reading *reading, const char *folder, const char *name)
{
	struct part *part = &reading->parts[reading->part_count];
	if (asprintf(&part->path, "%s/%s", folder, name) < 0)
		return error_no_memory();
	struct trail_error *err = capture_open(part->path, &part->capture);
	if (err) {
		free(part->path);
		return err;
	}
	part->input = (struct perf_input){&part->capture, 0, .end = UINT64_MAX};
	bool is_first = reading->part_count++ == 0;
	if (part->capture.is_pipe || part->capture.is_folder)
		return error_new(TRAIL_ERROR_FOREIGN, "%s is not an ordinary file", part->path);
	return is_first ? open_first_part(reading, &part->capture) : NULL;
}

static struct trail_error *open_folder(struct reading *reading, const char *folder)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_part, versionsort);
	if (count < 0)
		return error_system(errno, "can't read %s", folder);
	struct trail_error *err = NULL;
	if (count == 0 || count > (int)PARTS_MAX)
		err = error_new(TRAIL_ERROR_FOREIGN,
				"%s must hold from 1 to %u data files of perf's", folder,
				PARTS_MAX);
	else if (!(reading->parts = calloc((size_t)count, sizeof(*reading->parts))))
		err = error_no_memory();
	for (int i = 0; i < count; i++) {
		err = err || !reading->parts ? err : open_part(reading, folder, entries[i]->d_name);
		free(entries[i]);
	}
	return err;
}

static struct trail_error *open_parts(struct reading *reading)
{
	struct capture *capture = reading->import->captures;
	if (capture->is_folder)
		return open_folder(reading, capture->path);
	if (!(reading->parts = calloc(1, sizeof(*reading->parts))))
		return error_no_memory();
	reading->part_count = 1;
	return open_first_part(reading, capture);
}

/* The one that is furthest behind, so that few records wait to be put in order. NULL at the end. */
static struct part *next_part(const struct reading *reading)
{
	struct part *chosen = NULL;
	for (struct part *part = reading->parts; part < reading->parts + reading->part_count;
	     part++)
		if (!part->has_ended && (!chosen || part->time < chosen->time))
			chosen = part;
	return chosen;
}

/* Shows what has come through a pipe, and waits for more. */
static struct trail_error *keep_up(struct reading *reading, struct part *part)
{
	bool is_paused = !perf_input_is_ready(&part->input, PAUSE_MILLISECONDS);
	struct timespec clock;
	clock_gettime(CLOCK_MONOTONIC, &clock);
	uint64_t now = (uint64_t)clock.tv_sec * 1000000000 + (uint64_t)clock.tv_nsec;
	struct trail_error *err = NULL;
	if (is_paused || now - reading->flushed_at >= FLUSH_NANOSECONDS) {
		reading->flushed_at = now;
		err = perf_session_flush(reading->session, false);
	}
	is_paused = is_paused &&
		    !perf_input_is_ready(&part->input, perf_session_patience(reading->session));
	if (!err && is_paused)
		err = perf_session_flush(reading->session, true);
	const volatile int *stop = reading->import->options->stop;
	while (!err && is_paused && !part->has_ended &&
	       !perf_input_is_ready(&part->input, STOP_CHECK_MILLISECONDS))
		/* Ctrl-C reaches perf too, which then writes its last records. */
		part->has_ended = stop && *stop &&
				  !perf_input_is_ready(&part->input, LAST_RECORDS_MILLISECONDS);
	return err;
}

static struct trail_error *read_record(struct reading *reading, struct part *part)
{
	const struct capture *capture = part->input.capture;
	struct trail_error *err = capture->is_pipe ? keep_up(reading, part) : NULL;
	const uint8_t *record = NULL;
	struct perf_trace_data trace = {0};
	uint64_t offset = part->input.offset;
	if (err || part->has_ended || (err = perf_input_next(&part->input, &record, &trace)))
		return err;
	part->has_ended = !record;
	if (reading->import->options->progress)
		reading->import->options->progress(part->input.offset - offset - trace.size);
	if (record && (err = perf_session_take(reading->session, record, trace, &part->time)))
		return trail_error_code(err) == TRAIL_ERROR_CORRUPT
			       ? error_wrap(err, "%s is damaged near byte %" PRIu64, capture->path,
					    offset)
			       : err;
	if (!record && part->input.was_cut)
		return error_new(TRAIL_ERROR_CORRUPT, "%s is cut short after byte %" PRIu64,
				 capture->path, part->input.offset);
	return NULL;
}

/* After damage, what came before it is still decoded. */
static struct trail_error *read_records(struct reading *reading)
{
	struct trail_error *err = NULL;
	for (struct part *part; !err && (part = next_part(reading));)
		err = read_record(reading, part);
	if (err && trail_error_code(err) != TRAIL_ERROR_CORRUPT)
		return err;
	if (err)
		perf_session_note_cut(reading->session);
	struct trail_error *unfinished = perf_session_finish(reading->session);
	if (!err)
		return unfinished;
	trail_error_destroy(unfinished);
	return err;
}

struct trail_error *import_perf(struct import *import)
{
	struct reading reading = {.import = import};
	struct trail_error *err = open_parts(&reading);
	struct perf_session_setup setup = {
		.source = "perf.data",
		.name = import->captures->path,
		.folder = import->captures->is_folder ? import->captures->path : NULL,
		.is_live = import->captures->is_pipe,
		.has_rounds = reading.part_count == 1,
	};
	if (!err)
		err = perf_session_create(import, &reading.facts, &setup, &reading.session);
	if (!err)
		err = read_records(&reading);
	perf_session_destroy(reading.session);
	for (size_t i = 0; i < reading.part_count; i++) {
		perf_input_release(&reading.parts[i].input);
		if (reading.parts[i].path)
			capture_close(&reading.parts[i].capture);
		free(reading.parts[i].path);
	}
	free(reading.parts);
	perf_facts_release(&reading.facts);
	return err;
}
