#include "replay/files.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/error.h"

#define FILES_MAX ((uint64_t)1 << 21)

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE((uintptr_t)left, (uintptr_t)right);
}

static struct trail_error *unpack(struct unpacked_files *files, const struct trail *trail,
				  const struct chunk *chunk, int sparse_file)
{
	if (tfind(chunk, &files->chunks, compare_addresses))
		return NULL;
	AUTO_FREE uint8_t *bytes = NULL;
	struct trail_error *err = trail_chunk_load(trail, chunk, &bytes);
	if (err)
		return err;
	off_t offset = (off_t)(chunk->owner * STATE_FILE_BYTES_MAX + chunk->first);
	if (pwrite(sparse_file, bytes, chunk->raw_size, offset) != chunk->raw_size)
		return error_system(errno ? errno : ENOMEM,
				    "can't unpack a mapped file into memory");
	return tsearch(chunk, &files->chunks, compare_addresses) ? NULL : error_no_memory();
}

struct trail_error *files_unpack(struct unpacked_files *files, const struct trail *trail,
				 int sparse_file, uint64_t file, uint64_t size, uint64_t *offset)
{
	if (file >= FILES_MAX || size > STATE_FILE_BYTES_MAX ||
	    *offset > STATE_FILE_BYTES_MAX - size)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s maps over %" PRIu64
				 " files, or past 1 TB in one, which is the limit",
				 trail_info(trail)->path, FILES_MAX);
	const struct chunk *chunk;
	for (size_t i = 0; (chunk = trail_chunk_at(trail, CHUNK_FILE, (uint32_t)file, i)); i++) {
		struct trail_error *err =
			chunk->first < *offset + size && chunk->first + chunk->count > *offset
				? unpack(files, trail, chunk, sparse_file)
				: NULL;
		if (err)
			return err;
	}
	*offset += file * STATE_FILE_BYTES_MAX;
	return NULL;
}

static void keep(void *chunk)
{
	(void)chunk;
}

void files_release(struct unpacked_files *files)
{
	tdestroy(files->chunks, keep);
}
