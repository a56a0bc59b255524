#include "trail/copy.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "trail/event_codec.h"
#include "trail/reader.h"

static struct trail_error *copy_chunk(const struct trail *trail, const struct entry *entry,
				      struct sink *sink)
{
	AUTO_FREE uint8_t *stored = NULL;
	struct trail_error *err = chunk_read(trail, &entry->chunk, &stored);
	if (err)
		return err;
	AUTO_SEALED struct sealed_chunk sealed = {
		.chunk = entry->chunk,
		.payload = stored,
		.checksum = payload_checksum(stored, entry->chunk.size)};
	const struct trail_event *landmarks = (const void *)trail->landmarks.data;
	struct event_base base = {0};
	for (size_t i = 0; i < entry->landmark_count; i++)
		event_encode(&sealed.landmarks, &base, &landmarks[entry->first_landmark + i]);
	return sealed.landmarks.failed ? error_no_memory() : sink_append(sink, &sealed);
}

static int compare_offsets(const void *left, const void *right)
{
	return COMPARE(((const struct entry *)left)->chunk.offset,
		       ((const struct entry *)right)->chunk.offset);
}

struct trail_error *copy_start(const struct copy_job *job, int descriptor, const char *name,
			       struct sink *sink)
{
	const struct trail *trail = job->trail;
	if (trail->info.damaged)
		return error_new(
			TRAIL_ERROR_CORRUPT,
			"%s is damaged; `backtrail cut` makes a sound trail of what is left",
			trail->info.path);
	size_t count = trail->catalog.size / sizeof(struct entry);
	AUTO_FREE struct entry *entries = malloc(trail->catalog.size);
	if (!entries)
		return error_no_memory();
	/* In the file's order, so that every prefix is still a trail. */
	qsort(memcpy(entries, trail->catalog.data, trail->catalog.size), count, sizeof(*entries),
	      compare_offsets);
	struct trail_error *err = sink_start(sink, descriptor, 0, name);
	for (size_t i = 0; i < count && !err; i++) {
		if (entries[i].chunk.type != job->left_out)
			err = copy_chunk(trail, &entries[i], sink);
		job->progress(job->context, CHUNK_HEADER_SIZE + entries[i].chunk.size);
	}
	return err;
}

struct trail_error *copy_finish(const struct trail *trail, struct sink *sink)
{
	return trail->info.complete ? sink_finish(sink) : NULL;
}
