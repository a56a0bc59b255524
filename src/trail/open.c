/* Opening a trail: telling what the file is, and reading the little that is needed at once. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/code_cache.h"
#include "trail/code_codec.h"
#include "trail/growth.h"
#include "trail/reader.h"

#define MODULE_PATHS_MAX (64u << 20)

static struct trail_error *open_file(struct trail *trail)
{
	const char *path = trail->info.path;
	struct stat status;
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	trail->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (trail->descriptor < 0 || fstat(trail->descriptor, &status) != 0)
		return error_system(errno, "can't open %s", path);
	if (S_ISDIR(status.st_mode))
		return error_new(TRAIL_ERROR_FOREIGN, "%s is a directory; name a trail file", path);
	if (!S_ISREG(status.st_mode))
		return error_new(TRAIL_ERROR_FOREIGN,
				 "%s is a pipe or a device; save the trail to a file first", path);
	if (status.st_size == 0)
		return error_new(TRAIL_ERROR_FOREIGN, "%s is empty, so it is not a trail", path);
	trail->info.bytes = (uint64_t)status.st_size;
	return NULL;
}

static struct trail_error *cut_in_header(const struct trail *trail)
{
	return error_new(TRAIL_ERROR_CORRUPT,
			 "%s is cut short inside its header, at byte %" PRIu64
			 "; copy or record it again",
			 trail->info.path, trail->info.bytes);
}

static struct trail_error *check_preamble(struct trail *trail)
{
	const char *path = trail->info.path;
	uint8_t start[PREAMBLE_SIZE + CHUNK_HEADER_SIZE] = {0};
	size_t size = trail->info.bytes < sizeof(start) ? (size_t)trail->info.bytes : sizeof(start);
	struct trail_error *err = reader_read(trail, 0, start, size);
	if (err)
		return err;

	/* The header chunk repeats the version, so either can stand in for the other. */
	struct chunk header = {.offset = PREAMBLE_SIZE};
	bool has_header =
		chunk_unpack(start + PREAMBLE_SIZE, &header) && header.type == CHUNK_HEADER;
	bool has_preamble = preamble_version(start) != 0;
	uint32_t version = has_preamble ? preamble_version(start) : has_header ? header.owner : 0;
	if (version > FORMAT_VERSION)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s has the newer format version %" PRIu32
				 ", and this release reads up to "
				 "version %u; upgrade Backtrail to read it",
				 path, version, FORMAT_VERSION);
	if (!version &&
	    memcmp(start, FORMAT_MAGIC, size < FORMAT_MAGIC_SIZE ? size : FORMAT_MAGIC_SIZE) != 0)
		return error_new(TRAIL_ERROR_FOREIGN,
				 "%s is not a trail; `backtrail record` makes one", path);
	if (size < sizeof(start) || (has_header && chunk_end(&header) > trail->info.bytes))
		return cut_in_header(trail);

	trail->info.version = version;
	if (has_preamble)
		return NULL;
	err = error_new(TRAIL_ERROR_CORRUPT, "%s: damaged preamble at byte 0", path);
	return version ? reader_tolerate(trail, 0, err) : err;
}

static struct trail_error *fill_catalog(struct trail *trail)
{
	struct trail_error *index_error = index_read(trail);
	if (trail->info.complete ||
	    (index_error && trail_error_code(index_error) != TRAIL_ERROR_CORRUPT))
		return index_error;

	trail->catalog.size = 0;
	trail->landmarks.size = 0;
	trail->landmark_bytes = 0;
	size_t problems = trail->problem_count;
	struct trail_error *err = scan_chunks(trail, PREAMBLE_SIZE);

	/* Whatever the scan found explains the index's failure better. */
	if (err || trail->problem_count > problems) {
		trail_error_destroy(index_error);
		return err;
	}
	struct chunk end = {.offset = trail->info.bytes - CHUNK_HEADER_SIZE, .type = CHUNK_END};
	return reader_tolerate(trail, end.offset,
			       index_error ? index_error
					   : chunk_damaged(trail, &end, "it does not decode"));
}

/* Frames are added long after the header was written. */
static uint32_t frames_part(const struct trail *trail)
{
	return catalog_find(trail, CHUNK_FRAMES, FRAMES_DESCRIPTION).count ? TRAIL_PART_FRAMES : 0;
}

/* NULL if memory ran out. */
static const char **get_strings(struct trail *trail, struct bytes_in *in)
{
	uint32_t count = get_bounded(in, (uint32_t)in->left);
	const char **strings = reader_allocate(trail, (size_t)count + 1, sizeof(*strings));
	for (uint32_t i = 0; strings && i < count && !in->failed; i++)
		strings[i] = get_string(in);
	return strings;
}

static struct trail_error *read_header(struct trail *trail, const struct chunk *chunk)
{
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;
	struct bytes_in in = {reader_copy(trail, payload, chunk->raw_size), chunk->raw_size, false};
	if (!in.next)
		return error_no_memory();

	struct trail_info info = trail->info;
	info.parts =
		(get_bounded(&in, UINT32_MAX) & ~(uint32_t)TRAIL_PART_FRAMES) | frames_part(trail);
	info.isa = (enum trail_isa)get_bounded(&in, UINT8_MAX);
	info.started = get_varint(&in);
	info.source = get_string(&in);
	info.command = get_strings(trail, &in);
	if (!info.command)
		return error_no_memory();
	if (in.failed)
		return chunk_damaged(trail, chunk, "it does not decode");
	trail->info = info;
	const char **surroundings = in.left ? get_strings(trail, &in) : NULL;
	if (surroundings && !in.failed)
		trail->surroundings = surroundings;
	return NULL;
}

static struct trail_error *read_facts(struct trail *trail)
{
	static const char *const no_strings[] = {NULL};
	trail->info.source = "";
	trail->info.command = trail->surroundings = no_strings;
	trail->info.parts = (catalog_of_type(trail, CHUNK_CODE).count ? TRAIL_PART_CODE : 0) |
			    (catalog_of_type(trail, CHUNK_FLOW).count ? TRAIL_PART_FLOW : 0) |
			    (catalog_of_type(trail, CHUNK_EVENTS).count ? TRAIL_PART_EVENTS : 0) |
			    (catalog_of_type(trail, CHUNK_STATE).count ? TRAIL_PART_STATE : 0) |
			    frames_part(trail);

	struct entry_range found = catalog_find(trail, CHUNK_HEADER, trail->info.version);
	if (found.count)
		return reader_tolerate(trail, found.entries->chunk.offset,
				       read_header(trail, &found.entries->chunk));
	if (trail->info.damaged)
		return NULL;
	return reader_tolerate(trail, PREAMBLE_SIZE,
			       error_new(TRAIL_ERROR_CORRUPT, "%s: no header chunk at byte %u",
					 trail->info.path, PREAMBLE_SIZE));
}

static struct trail_error *read_module(struct trail *trail, const struct chunk *chunk,
				       size_t *path_bytes)
{
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;
	struct trail_module module = {.id = chunk->owner};
	struct bytes_in in = {payload, chunk->raw_size, false};
	module_decode(&in, &module);
	if (in.failed)
		return chunk_damaged(trail, chunk, "it does not decode");

	*path_bytes += strlen(module.path);
	if (*path_bytes > MODULE_PATHS_MAX)
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"%s has more than %u MB of module paths, which is the limit; record less",
			trail->info.path, MODULE_PATHS_MAX >> 20);
	module.path = reader_copy(trail, module.path, strlen(module.path) + 1);
	if (!module.path)
		return error_no_memory();
	trail->modules[trail->module_count++] = module;
	return NULL;
}

static struct trail_error *read_modules(struct trail *trail)
{
	struct entry_range found = catalog_of_type(trail, CHUNK_MODULE);
	if (trail->modules && found.count == trail->module_count)
		return NULL;
	trail->module_count = 0;
	trail->modules = reader_allocate(trail, found.count, sizeof(*trail->modules));
	struct trail_error *err = trail->modules ? NULL : error_no_memory();
	size_t path_bytes = 0;
	for (size_t i = 0; i < found.count && !err; i++) {
		const struct chunk *chunk = &found.entries[i].chunk;
		err = reader_tolerate(trail, chunk->offset, read_module(trail, chunk, &path_bytes));
	}
	return err;
}

struct trail_error *trail_open(const char *path, struct trail **out)
{
	static struct trail_error *(*const stages[])(struct trail *) = {
		open_file,  check_preamble, fill_catalog,     catalog_sort,
		read_facts, read_modules,   streams_assemble,
	};

	struct trail *trail = calloc(1, sizeof(*trail));
	if (!trail)
		return error_no_memory();
	trail->descriptor = -1;
	trail->info.path = reader_copy(trail, path, strlen(path) + 1);
	trail->cache = code_cache_create();
	if (!trail->info.path || !trail->cache) {
		trail_close(trail);
		return error_no_memory();
	}

	struct trail_error *err = NULL;
	for (size_t i = 0; i < ARRAY_LENGTH(stages) && !err; i++)
		err = stages[i](trail);
	if (err) {
		trail_close(trail);
		return err;
	}
	*out = trail;
	return NULL;
}

bool trail_may_grow(const struct trail *trail)
{
	return trail->scanned != 0;
}

static struct trail_error *scan_on(struct trail *trail)
{
	if (trail->problem_count &&
	    trail->problems[trail->problem_count - 1].kind == TRAIL_PROBLEM_CUT_SHORT)
		trail->problem_count--;
	struct trail_error *err = scan_chunks(trail, trail->scanned);
	trail->info.complete = !err && !trail->scanned && !trail->info.damaged;
	return err ? err : catalog_sort(trail);
}

struct trail_error *trail_refresh(struct trail *trail, bool *grew)
{
	struct stat status;
	if (fstat(trail->descriptor, &status) != 0)
		return error_system(errno, "reading %s", trail->info.path);
	if ((uint64_t)status.st_size < trail->info.bytes)
		return error_new(TRAIL_ERROR_CORRUPT, "%s shrank; it was probably written anew",
				 trail->info.path);
	*grew = trail->scanned && (uint64_t)status.st_size > trail->info.bytes;
	if (!*grew)
		return NULL;

	trail->info.bytes = (uint64_t)status.st_size;
	reader_forget_streams(trail);
	struct trail_error *err = scan_on(trail);
	code_cache_relink(catalog_entries(trail));
	if (!err)
		err = read_modules(trail);
	return err ? err : streams_assemble(trail);
}

bool trail_has_header(const char *path)
{
	uint8_t start[PREAMBLE_SIZE + CHUNK_HEADER_SIZE];
	struct chunk header = {.offset = PREAMBLE_SIZE};
	struct stat status;
	AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (descriptor < 0 || fstat(descriptor, &status) != 0)
		return true;
	return pread(descriptor, start, sizeof(start), 0) == sizeof(start) &&
	       (!chunk_unpack(start + PREAMBLE_SIZE, &header) ||
		chunk_end(&header) <= (uint64_t)status.st_size);
}

size_t trail_description_count(const struct trail *trail)
{
	return trail->module_count + catalog_of_type(trail, CHUNK_NAMES).count +
	       catalog_of_type(trail, CHUNK_ATTACHMENT).count;
}

/* A writer adds flow, then the events up to its end, and only then more flow. */
struct stream_growth trail_stream_growth(const struct trail *trail, uint32_t id)
{
	const struct stream *stream = reader_stream(trail, id);
	struct stream_growth growth = {stream->facts.end, stream->facts.first, 0};
	if (stream->chunk_count)
		growth.settled = stream->chunks[stream->chunk_count - 1].first.index;
	if (stream->pages.count) {
		const struct chunk *last = &stream->pages.entries[stream->pages.count - 1].chunk;
		growth.settled = last->high > growth.settled ? last->high : growth.settled;
		growth.events = last->first + last->count;
	}
	return growth;
}
