/* An open trail's memory, its problems, and what it tells without reading. */
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "trail/code_cache.h"
#include "trail/search.h"
#include "trail/thread_view.h"

void *reader_allocate(struct trail *trail, size_t count, size_t size)
{
	if (!bytes_room(&trail->owned, sizeof(void *)))
		return NULL;
	void *memory = calloc(count ? count : 1, size);
	put_bytes(&trail->owned, &memory, sizeof(memory));
	return memory;
}

void *reader_copy(struct trail *trail, const void *data, size_t size)
{
	void *copy = reader_allocate(trail, size, 1);
	return copy ? memcpy(copy, data, size) : NULL;
}

void reader_forget_streams(struct trail *trail)
{
	void **owned = (void *)trail->owned.data;
	for (; trail->owned.size > trail->owned_for_good; trail->owned.size -= sizeof(*owned))
		free(owned[trail->owned.size / sizeof(*owned) - 1]);
	slice_cache_destroy(TAKE(trail->slices));
	trail->stream_count = trail->thread_count = 0;
	trail->info.instructions = trail->info.gaps = 0;
	trail->info.exit = NULL;
}

void trail_close(struct trail *trail)
{
	if (!trail)
		return;
	code_cache_destroy(trail->cache);
	trail->owned_for_good = 0;
	reader_forget_streams(trail);
	bytes_release(&trail->owned);
	bytes_release(&trail->catalog);
	bytes_release(&trail->landmarks);
	cleanup_close(&trail->descriptor);
	free(trail);
}

/* Consumes `cause`. */
static struct trail_error *note_problem(struct trail *trail, enum trail_problem_kind kind,
					uint64_t offset, struct trail_error *cause)
{
	if (!cause || trail_error_code(cause) != TRAIL_ERROR_CORRUPT)
		return cause;

	const char *message = trail_error_message(cause);
	trail->info.damaged |= kind == TRAIL_PROBLEM_DAMAGED;
	if (trail->problem_count < PROBLEMS_MAX) {
		message = reader_copy(trail, message, strlen(message) + 1);
		trail->problems[trail->problem_count++] =
			(struct trail_problem){kind, offset, message};
	}
	bool kept = message != NULL;
	trail_error_destroy(cause);
	return kept ? NULL : error_no_memory();
}

struct trail_error *reader_tolerate(struct trail *trail, uint64_t offset, struct trail_error *cause)
{
	return note_problem(trail, TRAIL_PROBLEM_DAMAGED, offset, cause);
}

struct trail_error *reader_note_cut(struct trail *trail, uint64_t offset)
{
	return note_problem(trail, TRAIL_PROBLEM_CUT_SHORT, offset,
			    error_new(TRAIL_ERROR_CORRUPT,
				      "%s is incomplete: it is cut short after byte %" PRIu64
				      " (still recording, recorder killed, disk full, or a partial "
				      "copy)",
				      trail->info.path, offset));
}

const struct trail_info *trail_info(const struct trail *trail)
{
	return &trail->info;
}

const char *const *trail_surroundings(const struct trail *trail)
{
	return trail->surroundings;
}

uint64_t trail_identity(const struct trail *trail)
{
	return trail->identity;
}

size_t trail_problem_count(const struct trail *trail)
{
	return trail->problem_count;
}

const struct trail_problem *trail_problem_at(const struct trail *trail, size_t index)
{
	return index < trail->problem_count ? &trail->problems[index] : NULL;
}

size_t trail_stream_count(const struct trail *trail)
{
	return trail->stream_count;
}

const struct trail_stream *trail_stream_at(const struct trail *trail, size_t index)
{
	return index < trail->stream_count ? &trail->streams[index].facts : NULL;
}

const struct trail_stream *trail_stream_find(const struct trail *trail, uint32_t id)
{
	if (trail_is_thread_view(trail, id))
		return &trail->threads[id - trail->threads->facts.id].facts;
	const struct trail_stream *stream = trail_stream_at(
		trail, COUNT_LEADING(trail->stream_count, trail->streams[i].facts.id < id));
	return stream && stream->id == id ? stream : NULL;
}

const struct stream *reader_stream(const struct trail *trail, uint32_t id)
{
	return (const struct stream *)trail_stream_find(trail, id);
}

const struct trail_event *trail_landmark_at(const struct trail_stream *stream, size_t index)
{
	return index < stream->landmark_count ? ((const struct stream *)stream)->landmarks[index]
					      : NULL;
}

size_t trail_module_count(const struct trail *trail)
{
	return trail->module_count;
}

const struct trail_module *trail_module_at(const struct trail *trail, size_t index)
{
	return index < trail->module_count ? &trail->modules[index] : NULL;
}

const struct trail_module *trail_module_find(const struct trail *trail, uint32_t id)
{
	const struct trail_module *module = trail_module_at(
		trail, COUNT_LEADING(trail->module_count, trail->modules[i].id < id));
	return module && module->id == id ? module : NULL;
}
