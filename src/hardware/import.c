#include "hardware/import.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "hardware/bts.h"
#include "hardware/image_spec.h"
#include "hardware/perf_format.h"
#include "hardware/pt_packet.h"
#include "trail/bytes.h"
#include "trail/format.h"

/* Hardware can be told to leave 64 MiB between two, but nobody asks for more than 1. */
#define PSB_SEARCH_BYTES (64u << 20)

#define TAR_MAGIC_AT 257u

#define BTS_RECORDS_TRIED 64u
#define BTS_PREDICTED 0x10u

static bool starts_with(const uint8_t *bytes, size_t size, const char *magic)
{
	return size >= strlen(magic) && memcmp(bytes, magic, strlen(magic)) == 0;
}

/* gzip, zstd, xz and zip, and tar, whose members would pass for raw PT. */
static bool is_archive(const uint8_t *bytes, size_t size)
{
	static const char *const magics[] = {"\x1f\x8b\x08", "\x28\xb5\x2f\xfd", "\3757zXZ",
					     "PK\3\4"};
	for (size_t i = 0; i < ARRAY_LENGTH(magics); i++)
		if (starts_with(bytes, size, magics[i]))
			return true;
	return size > TAR_MAGIC_AT &&
	       starts_with(bytes + TAR_MAGIC_AT, size - TAR_MAGIC_AT, "ustar");
}

static bool is_canonical(uint64_t address)
{
	return address >> 56 == 0 || address >> 56 == 0xff;
}

/* Records of a source, a target, and flags of which only one is defined. */
static bool looks_like_bts(const uint8_t *bytes, size_t size)
{
	size_t count = MIN(size / BTS_RECORD_SIZE, BTS_RECORDS_TRIED);
	bool has_branch = false;
	for (const uint8_t *record = bytes; count > 0; count--, record += BTS_RECORD_SIZE) {
		uint64_t from = load_le(record, 8);
		uint64_t to = load_le(record + 8, 8);
		if (!is_canonical(from) || !is_canonical(to) ||
		    load_le(record + 16, 8) & ~(uint64_t)BTS_PREDICTED)
			return false;
		has_branch |= from && to;
	}
	return has_branch;
}

static struct trail_error *detect_folder(const struct capture *capture, enum import_format *out)
{
	if (faccessat(capture->descriptor, "snapshot.ini", F_OK, 0) == 0)
		*out = IMPORT_CORESIGHT;
	else if (faccessat(capture->descriptor, "data", F_OK, 0) == 0)
		*out = IMPORT_PERF;
	else
		return error_new(TRAIL_ERROR_FOREIGN,
				 "%s has neither a CoreSight snapshot's snapshot.ini nor perf's "
				 "data; name a capture inside it",
				 capture->path);
	return NULL;
}

static struct trail_error *detect(struct capture *capture, enum import_format *out)
{
	if (capture->is_folder)
		return detect_folder(capture, out);

	const uint8_t *bytes;
	size_t size;
	struct trail_error *err = capture_peek(capture, BTS_RECORD_SIZE, &bytes, &size);
	if (err)
		return err;
	if (size == 0)
		return error_new(TRAIL_ERROR_FOREIGN, "%s is empty, so it is not a capture",
				 capture->path);
	if (starts_with(bytes, size, FORMAT_MAGIC))
		return error_new(TRAIL_ERROR_FOREIGN,
				 "%s is a trail already; `backtrail info` reads it", capture->path);
	if (is_archive(bytes, size))
		return error_new(TRAIL_ERROR_FOREIGN,
				 "%s is an archive or is compressed; unpack it first",
				 capture->path);

	if (starts_with(bytes, size, PERF_MAGIC) || starts_with(bytes, size, PERF_MAGIC_SWAPPED))
		*out = IMPORT_PERF;
	else if (looks_like_bts(bytes, size))
		*out = IMPORT_BTS;
	else if (capture->is_pipe || pt_find_psb(bytes, MIN(size, PSB_SEARCH_BYTES)))
		*out = IMPORT_PT;
	else
		return error_new(TRAIL_ERROR_FOREIGN,
				 "%s is not a capture: it is not perf.data or BTS, and has no PSB "
				 "packet of Intel PT. For CoreSight, name the snapshot's folder",
				 capture->path);
	return NULL;
}

struct trail_error *import_detect(struct capture *captures, size_t count,
				  struct import_options *options)
{
	enum import_format format = options->format;
	for (size_t i = 0; i < count && !options->format; i++) {
		/* A CPU that stays idle leaves its pipe or file empty. */
		if (count > 1 && !captures[i].is_folder && !captures[i].size)
			continue;
		enum import_format found = IMPORT_DETECT;
		struct trail_error *err = detect(&captures[i], &found);
		if (err)
			return err;
		if (format && found != format)
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "%s is not in the format of the captures before it; "
					 "import them apart",
					 captures[i].path);
		format = found;
	}
	if (count > 1 && (format == IMPORT_PERF || format == IMPORT_CORESIGHT))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s holds all its CPUs; import one such capture at a time",
				 captures->path);
	options->format = format ? format : IMPORT_PT;
	return NULL;
}

struct trail_error *import_begin(struct import *import, const struct writer_header *header)
{
	return writer_create(import->output, import->output_name, header, &import->writer);
}

void import_warn(const struct import *import, const char *format, ...)
{
	AUTO_FREE char *message = NULL;
	va_list arguments;
	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		message = NULL;
	va_end(arguments);
	if (message && import->options->warn)
		import->options->warn(message);
}

void import_add_totals(struct import *import, struct track_totals totals)
{
	import->totals.instructions += totals.instructions;
	import->totals.gaps += totals.lost_gaps + totals.missing_code_gaps;
	import->totals.missing_code_gaps += totals.missing_code_gaps;
}

struct trail_error *import_load_images(const struct import *import, struct builder *builder,
				       struct space *space)
{
	AUTO_IMAGE_SPECS struct image_specs specs = {0};
	struct trail_error *err = image_specs_parse(import->options->images, &specs);
	for (size_t i = 0; i < specs.count && !err; i++)
		err = image_spec_load(&specs.items[i], builder, space);
	return err;
}

struct trail_error *import_end(struct import *import, struct trail_error *err)
{
	AUTO_WRITER struct trail_writer *writer = TAKE(import->writer);
	if (!writer)
		return err;
	struct trail_error *unfinished = writer_finish(writer);
	import->totals.bytes = writer_size(writer);
	if (!err)
		return unfinished;
	trail_error_destroy(unfinished);
	return err;
}

struct trail_error *import_run(struct import *import)
{
	static struct trail_error *(*const importers[])(struct import *) = {
		[IMPORT_PERF] = import_perf,
		[IMPORT_PT] = import_pt,
		[IMPORT_BTS] = import_bts,
		[IMPORT_CORESIGHT] = import_coresight,
	};
	import_warn_of_idle_options(import);
	return import_end(import, importers[import->options->format](import));
}
