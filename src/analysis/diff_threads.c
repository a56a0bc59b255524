#include "analysis/diff.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "trail/threads.h"

struct thread {
	struct selection_range range;
	struct trail_position parent; /* stream 0 unless that is selected too */
	uint32_t birth;		      /* its place among its parent's children */
};

static int compare_births(const void *left, const void *right)
{
	const struct thread *a = left, *b = right;
	if (a->parent.stream != b->parent.stream)
		return COMPARE(a->parent.stream, b->parent.stream);
	return a->parent.index != b->parent.index ? COMPARE(a->parent.index, b->parent.index)
						  : COMPARE(a->range.stream, b->range.stream);
}

static int compare_streams(const void *left, const void *right)
{
	return COMPARE(((const struct thread *)left)->range.stream,
		       ((const struct thread *)right)->range.stream);
}

/* By ascending stream. A thread with several ranges gets one that spans them. */
static struct thread *list_threads(const struct diff_run *run, size_t *out)
{
	struct thread *threads = calloc(run->threads->count + 1, sizeof(*threads));
	size_t count = 0;
	if (!threads)
		return NULL;
	for (size_t i = 0; i < run->threads->count; i++) {
		struct selection_range range = run->threads->ranges[i];
		const struct trail_stream *stream = trail_stream_find(run->trail, range.stream);
		/* A machine's trail also lists the threads that ran outside its scope. */
		if (trail_has_cpus(run->trail) && stream->first == stream->end)
			continue;
		if (count && threads[count - 1].range.stream == range.stream)
			threads[count - 1].range.to = range.to;
		else
			threads[count++].range = range;
	}
	for (size_t i = 0; i < count; i++) {
		struct trail_position parent =
			trail_stream_find(run->trail, threads[i].range.stream)->parent;
		if (bsearch(&(struct thread){.range.stream = parent.stream}, threads, i,
			    sizeof(*threads), compare_streams))
			threads[i].parent = parent;
	}
	qsort(threads, count, sizeof(*threads), compare_births);
	for (size_t i = 1; i < count; i++)
		if (threads[i].parent.stream == threads[i - 1].parent.stream)
			threads[i].birth = threads[i - 1].birth + 1;
	qsort(threads, count, sizeof(*threads), compare_streams);
	*out = count;
	return threads;
}

struct family {
	struct pair_map by_stream; /* {side, stream} to a pair's number, from 1 */
	struct pair_map by_birth;  /* {the parent's pair, birth} likewise */
	struct diff_pair *pairs;
	uint32_t count;
};

static bool place_thread(struct family *family, uint64_t side, const struct thread *thread)
{
	struct pair birth = {
		pair_map_get(&family->by_stream, (struct pair){side, thread->parent.stream}),
		thread->birth};
	uint32_t number = pair_map_get(&family->by_birth, birth);
	if (!number && !pair_map_add(&family->by_birth, birth, number = ++family->count))
		return false;
	family->pairs[number - 1].ranges[side] = thread->range;
	return pair_map_add(&family->by_stream, (struct pair){side, thread->range.stream}, number);
}

struct trail_error *diff_pair_threads(const struct diff_run runs[2], struct diff_pair **out,
				      size_t *count)
{
	AUTO_FREE struct diff_pair *pairs =
		calloc(runs[0].threads->count + runs[1].threads->count + 1, sizeof(*pairs));
	struct family family = {.pairs = pairs};
	bool done = pairs;
	for (uint64_t side = 0; done && side < 2; side++) {
		size_t listed = 0;
		AUTO_FREE struct thread *threads = list_threads(&runs[side], &listed);
		done = threads;
		for (size_t i = 0; done && i < listed; i++)
			done = place_thread(&family, side, &threads[i]);
	}
	pair_map_release(&family.by_stream);
	pair_map_release(&family.by_birth);
	if (!done)
		return error_no_memory();
	*out = TAKE(pairs);
	*count = family.count;
	return NULL;
}
