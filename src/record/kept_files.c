#include "record/kept_files.h"

#include <search.h>
#include <string.h>
#include <time.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/lock.h"

#define PART_BYTES ((size_t)1 << 20)
#define PIECES_MAX (STATE_FILE_BYTES_MAX / FILE_PIECE_BYTES)

/* File times move in ticks, so a file this fresh could change again and keep its times. */
#define FRESH_NANOSECONDS 50000000

struct kept_file {
	struct file_version version;
	uint32_t id;
	uint64_t piece_count;
	uint8_t kept[]; /* a bit for each piece */
};

static int compare_versions(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct file_version));
}

static bool is_fresh(const struct file_version *version)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	uint64_t time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	return time - version->changed + FRESH_NANOSECONDS < 2 * FRESH_NANOSECONDS;
}

static struct kept_file *find_or_add(struct kept_files *files, const struct file_version *version)
{
	struct kept_file **known = tfind(version, &files->by_version, compare_versions);
	if (known)
		return *known;
	uint64_t pieces = version->size / FILE_PIECE_BYTES + 1;
	pieces = pieces < PIECES_MAX ? pieces : PIECES_MAX;
	AUTO_FREE struct kept_file *file = calloc(1, sizeof(*file) + pieces / 8 + 1);
	if (!file || !ARRAY_RESERVE(files->by_id, files->capacity, files->count + 1))
		return NULL;
	*file = (struct kept_file){*version, (uint32_t)files->count + 1, pieces};
	if (!is_fresh(version) && !tsearch(file, &files->by_version, compare_versions))
		return NULL;
	return files->by_id[files->count++] = TAKE(file);
}

static bool is_wanted(const struct kept_file *file, uint64_t piece)
{
	return piece < file->piece_count && !(file->kept[piece / 8] >> piece % 8 & 1);
}

uint32_t kept_files_ask(struct kept_files *files, struct request *request)
{
	HOLD_LOCK(&files->lock);
	const struct kept_file *file = find_or_add(files, &request->file);
	if (!file)
		return 0;
	if (request->end_piece > file->piece_count)
		request->end_piece = file->piece_count;
	while (request->first_piece < request->end_piece && !is_wanted(file, request->first_piece))
		request->first_piece++;
	while (request->first_piece < request->end_piece &&
	       !is_wanted(file, request->end_piece - 1))
		request->end_piece--;
	return file->id;
}

static bool claim(struct kept_files *files, struct record_bulk piece)
{
	HOLD_LOCK(&files->lock);
	struct kept_file *file =
		piece.file - 1 < files->count ? files->by_id[piece.file - 1] : NULL;
	if (!file || !is_wanted(file, piece.piece))
		return false;
	file->kept[piece.piece / 8] |= (uint8_t)(1u << piece.piece % 8);
	return true;
}

static void store_part(struct file_part *part, struct store *store)
{
	if (part->bytes.size || part->bytes.failed)
		store_add_file(store, part->file, part->offset, &part->bytes);
	part->bytes.size = 0;
}

void kept_files_add(struct kept_files *files, struct store *store, struct file_part *part,
		    struct record_bulk piece, const void *bytes)
{
	uint64_t offset = piece.piece * FILE_PIECE_BYTES;
	if (piece.size > FILE_PIECE_BYTES || !claim(files, piece))
		return;
	if (piece.file != part->file || offset != part->offset + part->bytes.size ||
	    part->bytes.size >= PART_BYTES) {
		store_part(part, store);
		part->file = piece.file;
		part->offset = offset;
	}
	put_bytes(&part->bytes, bytes, piece.size);
}

void file_part_flush(struct file_part *part, struct store *store)
{
	store_part(part, store);
	bytes_release(&part->bytes);
	*part = (struct file_part){0};
}

static void keep(void *file)
{
	(void)file;
}

void kept_files_release(struct kept_files *files)
{
	tdestroy(files->by_version, keep);
	for (size_t i = 0; i < files->count; i++)
		free(files->by_id[i]);
	free(files->by_id);
}
