#include "replay/images.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"
#include "trail/search.h"

static int compare_threads(const void *left, const void *right)
{
	const struct image_thread *a = left;
	const struct image_thread *b = right;
	return a->space != b->space ? COMPARE(a->space, b->space) : COMPARE(a->stream, b->stream);
}

/* Entries are numbered, so a chunk that the file lost ends the stream's state. */
static void list_threads(const struct trail *trail, uint32_t stream, struct bytes_out *threads)
{
	struct image_thread thread = {0};
	uint64_t next_entry = 0;
	const struct chunk *chunk;
	for (size_t i = 0; (chunk = trail_chunk_at(trail, CHUNK_STATE, stream, i)) &&
			   chunk->first == next_entry && chunk->link >= thread.space;
	     i++) {
		if (chunk->link != thread.space) {
			if (thread.space)
				put_bytes(threads, &thread, sizeof(thread));
			thread = (struct image_thread){chunk->link, stream, i, 0, chunk->low, 0};
		}
		thread.chunk_count++;
		thread.last = chunk->high;
		next_entry += chunk->count;
	}
	if (thread.space)
		put_bytes(threads, &thread, sizeof(thread));
}

static struct replay_image begin_image(const struct trail *trail, const struct image_thread *first)
{
	const struct trail_stream *stream = trail_stream_find(trail, first->stream);
	struct replay_image image = {.space = first->space, .threads = first};
	if (first->first_chunk == 0 && first->first == stream->first &&
	    stream->origin == TRAIL_ORIGIN_FORK)
		image.fork = stream->parent;
	return image;
}

struct trail_error *images_list(const struct trail *trail, struct images *out)
{
	AUTO_BYTES struct bytes_out list = {0};
	for (size_t i = 0; i < trail_stream_count(trail); i++)
		list_threads(trail, trail_stream_at(trail, i)->id, &list);
	struct image_thread *threads = (void *)list.data;
	size_t count = list.size / sizeof(*threads);
	struct images images = {list.failed ? NULL : calloc(count + 1, sizeof(*images.items)), 0,
				threads};
	if (!images.items)
		return error_no_memory();
	if (count)
		qsort(threads, count, sizeof(*threads), compare_threads);
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || threads[i].space != threads[i - 1].space)
			images.items[images.count++] = begin_image(trail, &threads[i]);
		images.items[images.count - 1].thread_count++;
	}
	list = (struct bytes_out){0};
	*out = images;
	return NULL;
}

void images_release(struct images *images)
{
	free(images->items);
	free(images->threads);
}

size_t image_thread_of(const struct replay_image *image, uint32_t stream)
{
	size_t at = COUNT_LEADING(image->thread_count, image->threads[i].stream < stream);
	return at < image->thread_count && image->threads[at].stream == stream
		       ? at
		       : image->thread_count;
}

const struct replay_image *images_find(const struct images *images, const struct trail *trail,
				       struct trail_position position, bool arriving)
{
	const struct replay_image *found = NULL;
	const struct chunk *chunk;
	for (size_t next = 0;
	     (chunk = trail_chunk_at(trail, CHUNK_STATE, position.stream, next));) {
		size_t at = COUNT_LEADING(images->count, images->items[i].space < chunk->link);
		const struct replay_image *image = &images->items[at];
		size_t place = at < images->count ? image_thread_of(image, position.stream) : 0;
		if (at == images->count || place == image->thread_count ||
		    image->threads[place].first_chunk != next)
			break;
		const struct image_thread *thread = &image->threads[place];
		if (thread->first <= position.index && position.index <= thread->last &&
		    !(found && arriving))
			found = image;
		next += thread->chunk_count;
	}
	return found;
}
