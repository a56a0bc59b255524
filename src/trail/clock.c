/* A clock holds one page of points: a time chunk, or else the anchors that events and the edges of
 * a flow chunk give. */
#include "trail/clock.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "trail/search.h"
#include "trail/thread_view.h"

/* How many points are tried in order before a search. */
#define NEARBY 4u

struct trail_clock {
	const struct trail *trail;
	struct trail_events *events;
	struct bytes_out damaged;  /* uint64_t: the offsets of time chunks */
	struct trail_clock **cpus; /* for threads that are a view: one each, to keep its page */
	size_t cpu_count;

	/* The page. It holds the instructions from `low` up to `high`. */
	uint32_t stream;
	uint64_t low;
	uint64_t high;
	struct bytes_out points;
	size_t measured_from; /* the points that were measured */
	size_t measured_to;
	size_t latest; /* the last that was found */
};

struct edge {
	struct time_point point;
	bool measured;
};

bool trail_has_timing(const struct trail *trail)
{
	return catalog_of_type(trail, CHUNK_TIME).count > 0;
}

struct trail_error *trail_clock_create(const struct trail *trail, struct trail_clock **out)
{
	struct trail_clock *clock = calloc(1, sizeof(*clock));
	if (!clock)
		return error_no_memory();
	clock->trail = trail;
	*out = clock;
	return NULL;
}

void trail_clock_destroy(struct trail_clock *clock)
{
	if (!clock)
		return;
	for (size_t i = 0; i < clock->cpu_count; i++)
		trail_clock_destroy(clock->cpus[i]);
	free(clock->cpus);
	trail_events_destroy(clock->events);
	bytes_release(&clock->damaged);
	bytes_release(&clock->points);
	free(clock);
}

static struct time_point *points_of(const struct trail_clock *clock)
{
	return (void *)clock->points.data;
}

static size_t point_count(const struct trail_clock *clock)
{
	return clock->points.size / sizeof(struct time_point);
}

static bool is_damaged(const struct trail_clock *clock, const struct chunk *chunk)
{
	const uint64_t *offsets = (const void *)clock->damaged.data;
	for (size_t i = 0; i < clock->damaged.size / sizeof(*offsets); i++)
		if (offsets[i] == chunk->offset)
			return true;
	return false;
}

static struct trail_error *load_points(struct trail_clock *clock, const struct chunk *chunk)
{
	AUTO_FREE uint8_t *bytes = NULL;
	struct trail_error *err = chunk_load(clock->trail, chunk, &bytes);
	struct time_payload payload = {bytes, chunk->raw_size, (uint32_t)chunk->count, chunk->low,
				       chunk->high};
	if (!err && (err = time_decode(&payload, &clock->points)))
		err = error_wrap(err, "%s: time chunk at byte %" PRIu64, clock->trail->info.path,
				 chunk->offset);
	if (!err || trail_error_code(err) != TRAIL_ERROR_CORRUPT)
		return err;
	put_bytes(&clock->damaged, &chunk->offset, sizeof(chunk->offset));
	if (!clock->damaged.failed)
		return err;
	trail_error_destroy(err);
	return error_no_memory();
}

static struct edge estimated_edge(uint64_t position, uint64_t time)
{
	return (struct edge){{position, MIN(time, TIME_MAX), 0}, false};
}

/* The edges of the flow chunk, or of the range between two, that holds the position. */
static void find_flow_edges(const struct stream *stream, uint64_t position, struct edge *low,
			    struct edge *high)
{
	const struct flow_chunk *chunks = stream->chunks;
	const struct trail_stream *facts = &stream->facts;
	size_t next = COUNT_LEADING(stream->chunk_count, chunks[i].first.index <= position);
	*low = estimated_edge(facts->first, facts->start_time);
	*high = next < stream->chunk_count
			? estimated_edge(chunks[next].first.index, chunks[next].start_time)
			: estimated_edge(MAX(facts->end, position + 1), facts->end_time);
	if (next > 0) {
		const struct flow_chunk *chunk = &chunks[next - 1];
		*low = estimated_edge(chunk->first.index + chunk->instructions, chunk->end_time);
		if (position < low->point.position) {
			*high = *low;
			*low = estimated_edge(chunk->first.index, chunk->start_time);
		}
	}
}

/* Makes the estimates join up with the time chunks on either side, each of which may be NULL. */
static struct trail_error *join_edges(struct trail_clock *clock, const struct chunk *before,
				      const struct chunk *after, struct edge *low,
				      struct edge *high)
{
	struct trail_error *err = after ? load_points(clock, after) : NULL;
	if (after && !err) {
		low->point.off_cpu = points_of(clock)->off_cpu;
		if (after->low <= high->point.position)
			*high = (struct edge){*points_of(clock), true};
	}
	if (before && !err && !(err = load_points(clock, before))) {
		struct time_point last = points_of(clock)[point_count(clock) - 1];
		low->point.off_cpu = last.off_cpu;
		low->point.time = MAX(low->point.time, last.time);
		if (last.position >= low->point.position)
			*low = (struct edge){last, true};
	}
	return err;
}

/* Damaged events are passed over: they only make the estimates coarser. */
static struct trail_error *next_event(struct trail_clock *clock, const struct trail_event **out)
{
	struct trail_error *err;
	while ((err = trail_events_next(clock->events, out)) && trail_events_skip(clock->events))
		trail_error_destroy(err);
	return err;
}

static void add_point(struct trail_clock *clock, struct time_point point)
{
	size_t count = point_count(clock);
	if (count) {
		const struct time_point *last = &points_of(clock)[count - 1];
		point.time = MAX(point.time, last->time);
		point.off_cpu = MAX(point.off_cpu, last->off_cpu);
	}
	/* Of many at one position, only the first and the last tell anything. */
	if (count >= 3 && points_of(clock)[count - 2].position == point.position)
		points_of(clock)[count - 1] = point;
	else
		put_bytes(&clock->points, &point, sizeof(point));
}

static struct trail_error *gather_anchors(struct trail_clock *clock, uint32_t stream,
					  struct edge low, struct edge high)
{
	struct trail_position from = {stream, low.point.position};
	struct trail_error *err =
		clock->events ? trail_events_seek(clock->events, from, TRAIL_BEFORE_EVENTS)
			      : trail_events_create(clock->trail, from, TRAIL_BEFORE_EVENTS,
						    &clock->events);
	clock->points.size = 0;
	add_point(clock, low.point);
	const struct trail_event *event = NULL;
	while (!err && !(err = next_event(clock, &event)) && event &&
	       event->position.index <= high.point.position) {
		uint64_t position = event->position.index;
		if ((low.measured && position == low.point.position) ||
		    (high.measured && position == high.point.position))
			continue;
		uint64_t time = MIN(event->time, high.measured ? high.point.time : TIME_MAX);
		if (position == high.point.position) {
			high.point.time = MIN(high.point.time, time);
			break;
		}
		add_point(clock, (struct time_point){position, time, 0});
	}
	add_point(clock, high.point);
	if (err || clock->points.failed)
		return err ? err : error_no_memory();

	size_t count = point_count(clock);
	clock->measured_from = low.measured ? 0 : count - 1;
	clock->measured_to = low.measured ? 1 : count - !high.measured;
	return NULL;
}

static struct trail_error *load_page(struct trail_clock *clock, struct trail_position at)
{
	clock->low = clock->high = 0;
	struct trail_error *err = trail_position_check(clock->trail, at);
	if (err)
		return err;

	struct entry_range all = catalog_find(clock->trail, CHUNK_TIME, at.stream);
	size_t started = COUNT_LEADING(all.count, all.entries[i].chunk.low <= at.index);
	const struct chunk *before = NULL;
	const struct chunk *after = NULL;
	for (size_t i = started; i > 0 && !before; i--)
		if (!is_damaged(clock, &all.entries[i - 1].chunk))
			before = &all.entries[i - 1].chunk;
	for (size_t i = started; i < all.count && !after; i++)
		if (!is_damaged(clock, &all.entries[i].chunk))
			after = &all.entries[i].chunk;

	if (before && at.index < before->high) {
		err = load_points(clock, before);
		clock->measured_from = 0;
		clock->measured_to = point_count(clock);
	} else {
		struct edge low;
		struct edge high;
		find_flow_edges(reader_stream(clock->trail, at.stream), at.index, &low, &high);
		err = join_edges(clock, before, after, &low, &high);
		if (!err)
			err = gather_anchors(clock, at.stream, low, high);
	}
	if (err)
		return err;
	clock->stream = at.stream;
	clock->low = points_of(clock)[0].position;
	clock->high = points_of(clock)[point_count(clock) - 1].position;
	clock->latest = 0;
	return NULL;
}

/* Sets `latest` to the last point at or before the position. There is always one after it. */
static inline struct trail_error *find_point(struct trail_clock *clock, struct trail_position at)
{
	if (at.stream != clock->stream || at.index - clock->low >= clock->high - clock->low) {
		struct trail_error *err = load_page(clock, at);
		if (err)
			return err;
	}
	const struct time_point *points = points_of(clock);
	if (points[clock->latest].position <= at.index) {
		for (size_t i = clock->latest; i < clock->latest + NEARBY; i++) {
			if (points[i + 1].position > at.index) {
				clock->latest = i;
				return NULL;
			}
		}
	}
	clock->latest = COUNT_LEADING(point_count(clock), points[i].position <= at.index) - 1;
	return NULL;
}

static bool is_measured(const struct trail_clock *clock, size_t point)
{
	return point >= clock->measured_from && point < clock->measured_to;
}

/* A thread's instruction, as its CPU's clock knows it. */
struct on_cpu {
	struct trail_clock *clock;
	const struct cpu_segment *segment;
	struct trail_position position;
};

static struct trail_error *find_cpu(struct trail_clock *clock, struct trail_position at,
				    bool arrival, struct on_cpu *out)
{
	const struct trail *trail = clock->trail;
	struct trail_error *err = trail_position_check(trail, at);
	if (err)
		return err;
	if (!clock->cpus &&
	    !(clock->cpus = calloc(trail->stream_count, sizeof(struct trail_clock *))))
		return error_no_memory();
	clock->cpu_count = trail->stream_count;

	const struct stream *thread = reader_stream(trail, at.stream);
	const struct cpu_segment *segment =
		thread->segments[threads_find_segment(thread, at.index - arrival)];
	struct trail_clock **own = &clock->cpus[segment->cpu - trail->streams];
	if (!*own && (err = trail_clock_create(trail, own)))
		return err;
	*out = (struct on_cpu){*own, segment, segment->facts.on_cpu};
	out->position.index += at.index - segment->facts.in_thread.index;
	return NULL;
}

/* A thread is off the CPU between its segments. */
static struct trail_error *find_in_thread(struct trail_clock *clock, struct trail_position at,
					  struct clock_interval *out)
{
	struct on_cpu cpu = {0};
	struct clock_interval whole = {0};
	struct trail_error *err = find_cpu(clock, at, false, &cpu);
	if (!cpu.clock || (err = clock_find(cpu.clock, cpu.position, &whole)))
		return err;
	const struct thread_segment *segment = &cpu.segment->facts;
	uint64_t from = MAX(whole.start.position, segment->on_cpu.index);
	uint64_t to = MIN(whole.start.position + whole.length,
			  segment->on_cpu.index + segment->instructions);
	struct trail_moment start = clock_interval_read(&whole, from);
	if (to > cpu.position.index) {
		*out = (struct clock_interval){
			{thread_position_of(segment, from).index, start.time, cpu.segment->off_cpu},
			to - from,
			whole.pace,
			.measured = start.measured,
		};
		return NULL;
	}

	/* At the thread's end, what the CPU does next is another's. */
	err = trail_clock_read(cpu.clock, cpu.position, TRAIL_BEFORE_EVENTS, &start);
	if (!err)
		*out = (struct clock_interval){{at.index, start.time, cpu.segment->off_cpu},
					       1,
					       .measured = start.measured};
	return err;
}

static struct trail_error *read_in_thread(struct trail_clock *clock, struct trail_position at,
					  enum trail_side side, struct trail_moment *out)
{
	const struct trail_stream *thread = trail_stream_find(clock->trail, at.stream);
	bool arrival = at.index > 1 && (side == TRAIL_BEFORE_EVENTS || at.index == thread->end);
	struct on_cpu cpu = {0};
	struct trail_error *err = find_cpu(clock, at, arrival, &cpu);
	if (cpu.clock &&
	    !(err = trail_clock_read(cpu.clock, cpu.position,
				     arrival ? TRAIL_BEFORE_EVENTS : TRAIL_AFTER_EVENTS, out)))
		out->off_cpu = cpu.segment->off_cpu;
	return err;
}

struct trail_error *clock_find(struct trail_clock *clock, struct trail_position at,
			       struct clock_interval *out)
{
	if (trail_is_thread_view(clock->trail, at.stream))
		return find_in_thread(clock, at, out);
	struct trail_error *err = find_point(clock, at);
	if (err)
		return err;
	const struct time_point *start = &points_of(clock)[clock->latest];
	uint64_t length = start[1].position - start->position;
	double share = 1 / (double)(int64_t)length;
	*out = (struct clock_interval){
		.start = *start,
		.length = length,
		.pace = (double)(int64_t)(start[1].time - start->time) * share,
		.off_cpu_pace = (double)(int64_t)(start[1].off_cpu - start->off_cpu) * share,
		.measured = is_measured(clock, clock->latest),
	};
	return NULL;
}

struct trail_error *trail_clock_read(struct trail_clock *clock, struct trail_position at,
				     enum trail_side side, struct trail_moment *out)
{
	if (trail_is_thread_view(clock->trail, at.stream))
		return read_in_thread(clock, at, side, out);
	struct trail_error *err = trail_position_check(clock->trail, at);
	if (err)
		return err;
	bool arrival = side == TRAIL_BEFORE_EVENTS &&
		       at.index > trail_stream_find(clock->trail, at.stream)->first;
	struct clock_interval interval;
	err = clock_find(clock, (struct trail_position){at.stream, at.index - arrival}, &interval);
	if (err)
		return err;

	const struct time_point *next = &points_of(clock)[clock->latest + 1];
	*out = next->position == at.index
		       ? (struct trail_moment){next->time, next->off_cpu,
					       is_measured(clock, clock->latest + 1)}
		       : clock_interval_read(&interval, at.index);
	return NULL;
}
