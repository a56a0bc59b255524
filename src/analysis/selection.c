#include "analysis/selection.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/error.h"
#include "trail/bytes.h"
#include "trail/threads.h"

/* Takes the ranges' memory. */
static struct trail_error *finish(struct bytes_out *ranges, struct selection *out)
{
	if (!bytes_room(ranges, sizeof(struct selection_range)) || ranges->failed)
		return error_no_memory();
	*out = (struct selection){(void *)ranges->data,
				  ranges->size / sizeof(struct selection_range)};
	*ranges = (struct bytes_out){0};
	return NULL;
}

struct trail_error *selection_copy(const struct selection *selection, struct selection *out)
{
	AUTO_BYTES struct bytes_out ranges = {0};
	if (selection->count)
		put_bytes(&ranges, selection->ranges,
			  selection->count * sizeof(*selection->ranges));
	return finish(&ranges, out);
}

static void add_segments(const struct trail *trail, struct selection_range range,
			 struct bytes_out *ranges)
{
	bool to_the_end = range.to == trail_stream_find(trail, range.stream)->end;
	size_t index =
		trail_segment_find(trail, (struct trail_position){range.stream, range.from - 1});
	const struct thread_segment *segment;
	while ((segment = trail_segment_at(trail, range.stream, index++)) &&
	       segment->on_cpu.index < range.to + to_the_end) {
		uint64_t end = segment->on_cpu.index + segment->instructions;
		bool is_last = !trail_segment_at(trail, range.stream, index);
		if (!segment->in_thread.stream ||
		    end + (!segment->instructions || is_last) <= range.from)
			continue;
		struct selection_range part = {segment->in_thread.stream,
					       thread_position_of(segment, range.from).index,
					       thread_position_of(segment, range.to).index};
		put_bytes(ranges, &part, sizeof(part));
	}
}

static int compare_ranges(const void *left, const void *right)
{
	const struct selection_range *a = left;
	const struct selection_range *b = right;
	return a->stream != b->stream ? COMPARE(a->stream, b->stream) : COMPARE(a->from, b->from);
}

static void join_touching(struct selection *selection)
{
	size_t kept = 0;
	for (size_t i = 0; i < selection->count; i++) {
		struct selection_range range = selection->ranges[i];
		struct selection_range *last = kept ? &selection->ranges[kept - 1] : NULL;
		if (last && last->stream == range.stream && last->to >= range.from)
			last->to = MAX(last->to, range.to);
		else
			selection->ranges[kept++] = range;
	}
	selection->count = kept;
}

struct trail_error *selection_of_threads(const struct trail *trail,
					 const struct selection *selection, struct selection *out)
{
	AUTO_BYTES struct bytes_out ranges = {0};
	for (size_t i = 0; i < selection->count; i++) {
		const struct selection_range *range = &selection->ranges[i];
		if (trail_is_cpu(trail, range->stream))
			add_segments(trail, *range, &ranges);
		else
			put_bytes(&ranges, range, sizeof(*range));
	}
	struct trail_error *err = finish(&ranges, out);
	if (err)
		return err;
	qsort(out->ranges, out->count, sizeof(*out->ranges), compare_ranges);
	join_touching(out);
	return NULL;
}

static const struct thread_segment *segment_of(const struct trail *trail,
					       const struct selection_range *range)
{
	struct trail_position start = {range->stream, range->from};
	return trail_segment_at(trail, range->stream, trail_segment_find(trail, start));
}

static int compare_starts(const void *left, const void *right, void *trail)
{
	const struct thread_segment *a = segment_of(trail, left);
	const struct thread_segment *b = segment_of(trail, right);
	if (a->start_time != b->start_time)
		return COMPARE(a->start_time, b->start_time);
	return a->on_cpu.stream != b->on_cpu.stream ? COMPARE(a->on_cpu.stream, b->on_cpu.stream)
						    : COMPARE(a->on_cpu.index, b->on_cpu.index);
}

struct trail_error *selection_by_time(const struct trail *trail, const struct selection *threads,
				      struct selection *out)
{
	AUTO_BYTES struct bytes_out ranges = {0};
	for (size_t i = 0; i < threads->count; i++) {
		for (struct selection_range rest = threads->ranges[i]; rest.from < rest.to;) {
			const struct thread_segment *segment = segment_of(trail, &rest);
			struct selection_range part = rest;
			part.to = MIN(rest.to, segment->in_thread.index + segment->instructions);
			put_bytes(&ranges, &part, sizeof(part));
			rest.from = part.to;
		}
	}
	struct trail_error *err = finish(&ranges, out);
	if (!err)
		qsort_r(out->ranges, out->count, sizeof(*out->ranges), compare_starts,
			(void *)trail);
	return err;
}

struct trail_error *selection_intersect(const struct selection *a, const struct selection *b,
					struct selection *out)
{
	AUTO_BYTES struct bytes_out ranges = {0};
	for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
		struct selection_range left = a->ranges[i];
		struct selection_range right = b->ranges[j];
		struct selection_range both = {left.stream, MAX(left.from, right.from),
					       MIN(left.to, right.to)};
		/* A range that is empty may still have events. */
		bool only_events = left.from == left.to || right.from == right.to;
		if (left.stream == right.stream && both.from < both.to + only_events)
			put_bytes(&ranges, &both, sizeof(both));
		if (left.stream != right.stream ? left.stream < right.stream : left.to < right.to)
			i++;
		else
			j++;
	}
	return finish(&ranges, out);
}

size_t selection_stream_count(const struct selection *selection)
{
	size_t count = 0;
	for (size_t i = 0; i < selection->count; i++)
		count += i == 0 || selection->ranges[i].stream != selection->ranges[i - 1].stream;
	return count;
}

void selection_release(struct selection *selection)
{
	free(selection->ranges);
	*selection = (struct selection){0};
}
