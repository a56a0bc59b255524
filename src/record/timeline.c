#include "record/timeline.h"

#include <string.h>
#include <sys/param.h>

/* Points past this are dropped, which leaves room for the reading that ends a chunk. A stream takes
 * its chunks long before. */
#define INTERVALS_MAX (TIME_POINTS_MAX / 2)

/* A counter that is further behind was reset, as by a suspend, and will not catch up. */
#define TICKS_BEHIND_MAX (UINT64_C(1) << 24)

/* Over a year of cycles. A counter that seems to be further ahead is behind. */
#define TICKS_AHEAD_MAX (UINT64_C(1) << 57)

static size_t interval_count(const struct timeline *timeline)
{
	return timeline->columns[TIME_COLUMN_TICKS].size;
}

static uint8_t shorten(struct bytes_out *long_column, uint64_t value)
{
	if (value < TIME_ESCAPE)
		return (uint8_t)value;
	put_varint(long_column, value);
	return TIME_ESCAPE;
}

static bool make_room(struct timeline *timeline, size_t intervals)
{
	return bytes_room(&timeline->columns[TIME_COLUMN_INSTRUCTIONS], intervals) &&
	       bytes_room(&timeline->columns[TIME_COLUMN_TICKS], intervals);
}

/* There must be room. */
static inline void store_interval(struct timeline *timeline, size_t index, uint64_t instructions,
				  uint64_t ticks)
{
	struct bytes_out *columns = timeline->columns;
	columns[TIME_COLUMN_INSTRUCTIONS].data[index] =
		shorten(&columns[TIME_COLUMN_LONG_INSTRUCTIONS], instructions);
	columns[TIME_COLUMN_TICKS].data[index] = shorten(&columns[TIME_COLUMN_LONG_TICKS], ticks);
	if (ticks >= OFF_CPU_TICKS_MIN) {
		struct off_cpu_interval suspect = {index + 1, ticks, instructions, 0};
		put_bytes(&timeline->suspects, &suspect, sizeof(suspect));
	}
}

static void move_on(struct timeline *timeline, size_t intervals, uint64_t position, uint64_t ticks)
{
	timeline->columns[TIME_COLUMN_INSTRUCTIONS].size += intervals;
	timeline->columns[TIME_COLUMN_TICKS].size += intervals;
	timeline->unsettled_ticks += ticks - timeline->ticks;
	timeline->position = position;
	timeline->ticks = ticks;
}

static void add_interval(struct timeline *timeline, uint64_t position, uint64_t ticks)
{
	uint64_t gained = ticks - timeline->ticks;
	if (gained > TICKS_AHEAD_MAX)
		gained = 0;
	if ((position == timeline->position && gained == 0) || !make_room(timeline, 1))
		return;
	store_interval(timeline, interval_count(timeline), position - timeline->position, gained);
	move_on(timeline, 1, position, timeline->ticks + gained);
}

void timeline_add_point(struct timeline *timeline, uint64_t position, uint64_t ticks)
{
	if (timeline->position && interval_count(timeline) < INTERVALS_MAX)
		add_interval(timeline, position, ticks);
}

void timeline_add_stamps(struct timeline *timeline, uint64_t position,
			 const struct stamp_batch *batch)
{
	const size_t count = batch->stamp_count;
	const size_t first = interval_count(timeline);
	if (!timeline->position || first >= INTERVALS_MAX || !make_room(timeline, count))
		return;

	uint8_t *short_instructions = timeline->columns[TIME_COLUMN_INSTRUCTIONS].data + first;
	uint8_t *short_ticks = timeline->columns[TIME_COLUMN_TICKS].data + first;
	const uint64_t wrap = UINT64_C(1) << STAMP_CYCLE_BITS;
	uint64_t offset = timeline->position - position;
	uint64_t last = timeline->ticks % wrap;
	uint64_t gained = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t cycles = stamp_cycles(batch->firsts[i], batch->seconds[i]);
		uint64_t ticks = cycles - last;
		uint64_t instructions = batch->offsets[i] - offset;
		offset = batch->offsets[i];
		if (__builtin_expect(MAX(ticks, instructions) < TIME_ESCAPE, 1)) {
			short_instructions[i] = (uint8_t)instructions;
			short_ticks[i] = (uint8_t)ticks;
		} else {
			/* The counters of two cores may differ a little; time never goes back. */
			ticks %= wrap;
			if (ticks >= wrap / 2) {
				ticks = 0;
				cycles = last;
			}
			store_interval(timeline, first + i, instructions, ticks);
		}
		last = cycles;
		gained += ticks;
	}
	move_on(timeline, count, position + offset, timeline->ticks + gained);
}

static void add_waits(struct timeline *timeline, const struct off_cpu_window *window)
{
	struct off_cpu_interval *suspects = (void *)timeline->suspects.data;
	size_t count = timeline->suspects.size / sizeof(*suspects);
	struct bytes_out *waits = &timeline->columns[TIME_COLUMN_WAITS];
	off_cpu_share(window, &timeline->balance, suspects, count);
	for (size_t i = 0; i < count; i++) {
		if (!suspects[i].waited)
			continue;
		put_varint(waits, suspects[i].point - timeline->last_wait - 1);
		put_varint(waits, suspects[i].waited);
		timeline->last_wait = suspects[i].point;
		timeline->settled.waited += suspects[i].waited;
	}
	timeline->suspects.size = 0;
}

/* The reading is of the latest point. */
static void settle(struct timeline *timeline, const struct clock_reading *reading)
{
	const struct clock_reading *earlier = &timeline->reading;
	struct off_cpu_window window = {
		.elapsed = reading->time - earlier->time,
		.worked = reading->worked - MIN(earlier->worked, reading->worked),
		.ticks = timeline->unsettled_ticks,
		.instructions = timeline->position - earlier->position,
	};
	add_waits(timeline, &window);
	timeline->lifetime.ticks += window.ticks;
	timeline->lifetime.elapsed += window.elapsed;
	timeline->unsettled_ticks = 0;
	timeline->reading = *reading;
	timeline->reading.position = timeline->position;

	timeline->settled.instructions += window.instructions;
	timeline->settled.ticks += window.ticks;
	timeline->settled.elapsed = reading->time - timeline->first.time;
	for (unsigned i = 0; i < TIME_COLUMNS; i++)
		timeline->settled_sizes[i] = timeline->columns[i].size;
}

void timeline_add_reading(struct timeline *timeline, const struct clock_reading *reading)
{
	struct clock_reading taken = *reading;
	taken.time = MIN(MAX(taken.time, timeline->reading.time), TIME_MAX / 2);
	if (!timeline->position) {
		timeline->reading = taken;
		timeline->position = taken.position;
		timeline->ticks = taken.ticks;
		timeline->first = (struct time_point){taken.position, taken.time, 0};
		return;
	}
	add_interval(timeline, taken.position, taken.ticks);
	if (timeline->ticks - taken.ticks > TICKS_BEHIND_MAX)
		timeline->ticks = taken.ticks;
	settle(timeline, &taken);
}

void timeline_settle(struct timeline *timeline)
{
	if (interval_count(timeline) == timeline_ready(timeline))
		return;
	if (timeline->lifetime.ticks == 0) {
		/* Nothing says how long a tick is. */
		for (unsigned i = 0; i < TIME_COLUMNS; i++)
			timeline->columns[i].size = timeline->settled_sizes[i];
		timeline->suspects.size = 0;
		timeline->unsettled_ticks = 0;
		timeline->position = timeline->reading.position;
		timeline->ticks = timeline->reading.ticks;
		return;
	}
	struct clock_reading guess = timeline->reading;
	unsigned __int128 elapsed = (unsigned __int128)timeline->unsettled_ticks *
				    timeline->lifetime.elapsed / timeline->lifetime.ticks;
	uint64_t gained = (uint64_t)MIN(elapsed, TIME_MAX / 2 - guess.time);
	guess.time += gained;
	guess.worked += gained;
	settle(timeline, &guess);
}

struct trail_error *timeline_take(struct timeline *timeline, struct time_payload *out)
{
	*out = (struct time_payload){0};
	size_t taken = timeline_ready(timeline);
	if (taken == 0)
		return NULL;
	struct bytes_in columns[TIME_COLUMNS];
	for (unsigned i = 0; i < TIME_COLUMNS; i++)
		columns[i] =
			(struct bytes_in){timeline->columns[i].data, timeline->settled_sizes[i],
					  timeline->columns[i].failed};
	struct trail_error *err =
		time_encode(timeline->first, &timeline->settled, columns, &timeline->payload, out);

	for (unsigned i = 0; i < TIME_COLUMNS; i++) {
		struct bytes_out *column = &timeline->columns[i];
		column->size -= timeline->settled_sizes[i];
		if (column->size)
			memmove(column->data, column->data + timeline->settled_sizes[i],
				column->size);
		timeline->settled_sizes[i] = 0;
	}
	struct off_cpu_interval *suspects = (void *)timeline->suspects.data;
	for (size_t i = 0; i < timeline->suspects.size / sizeof(*suspects); i++)
		suspects[i].point -= taken;
	timeline->first = time_last_point(timeline->first, &timeline->settled);
	timeline->settled = (struct time_totals){0};
	timeline->last_wait = 0;
	return err;
}

static void trim(struct bytes_out *bytes)
{
	struct bytes_out trimmed = {.failed = bytes->failed};
	put_bytes(&trimmed, bytes->data, bytes->size);
	if (trimmed.size != bytes->size)
		return;
	bytes_release(bytes);
	*bytes = trimmed;
}

void timeline_trim(struct timeline *timeline)
{
	for (unsigned i = 0; i < TIME_COLUMNS; i++)
		trim(&timeline->columns[i]);
	trim(&timeline->suspects);
	bytes_release(&timeline->payload);
}
