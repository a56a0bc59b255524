#include "record/timeline.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"

/* Points past this are dropped, which leaves room for the reading that ends a chunk. A stream takes
 * its chunks long before. */
#define INTERVALS_MAX (TIME_POINTS_MAX / 2)

/* A counter that is further behind was reset, as by a suspend, and will not catch up. */
#define TICKS_BEHIND_MAX (UINT64_C(1) << 24)

/* Over a year of cycles. A counter that seems to be further ahead is behind. */
#define TICKS_AHEAD_MAX (UINT64_C(1) << 57)

#define WRAP (UINT64_C(1) << STAMP_CYCLE_BITS)
#define GROUP 16u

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

static uint64_t cycles_at(const struct stamp_batch *batch, size_t i)
{
	return stamp_cycles(batch->firsts[i], batch->seconds[i]);
}

/* The counters of two cores may differ a little, but time never goes back. There must be room. */
static void add_stamps_singly(struct timeline *timeline, uint64_t position,
			      const struct stamp_batch *batch, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++) {
		uint64_t ticks = (cycles_at(batch, i) - timeline->ticks) % WRAP;
		uint64_t reached = position + batch->offsets[i];
		if (ticks >= WRAP / 2)
			ticks = 0;
		store_interval(timeline, interval_count(timeline), reached - timeline->position,
			       ticks);
		move_on(timeline, 1, reached, timeline->ticks + ticks);
	}
}

#ifdef __x86_64__
#include <emmintrin.h>

/* Stores the differences between GROUP + 1 values as bytes, with TIME_ESCAPE for the large ones. */
static inline __m128i store_differences(const uint32_t *values, uint8_t *to)
{
	__m128i steps[4];
#pragma GCC unroll 4
	for (unsigned i = 0; i < 4; i++)
		steps[i] = _mm_sub_epi32(_mm_loadu_si128((const __m128i *)(values + 4 * i + 1)),
					 _mm_loadu_si128((const __m128i *)(values + 4 * i)));
	__m128i low = _mm_packs_epi32(steps[0], steps[1]);
	__m128i high = _mm_packs_epi32(steps[2], steps[3]);
	__m128i negative = _mm_cmpgt_epi8(_mm_setzero_si128(), _mm_packs_epi16(low, high));
	__m128i bytes = _mm_or_si128(_mm_packus_epi16(low, high), negative);
	_mm_storeu_si128((__m128i *)to, bytes);
	return bytes;
}

/* Stores a group of each column. Returns a bit for each place where either has TIME_ESCAPE. */
static inline unsigned store_group(const uint32_t *offsets, const uint32_t *cycles,
				   uint8_t *instructions, uint8_t *ticks)
{
	__m128i larger = _mm_max_epu8(store_differences(offsets, instructions),
				      store_differences(cycles, ticks));
	return (unsigned)_mm_movemask_epi8(
		_mm_cmpeq_epi8(larger, _mm_set1_epi8((char)TIME_ESCAPE)));
}
#else
static inline unsigned store_group(const uint32_t *offsets, const uint32_t *cycles,
				   uint8_t *instructions, uint8_t *ticks)
{
	unsigned escapes = 0;
	for (unsigned i = 0; i < GROUP; i++) {
		instructions[i] = (uint8_t)MIN(offsets[i + 1] - offsets[i], TIME_ESCAPE);
		ticks[i] = (uint8_t)MIN(cycles[i + 1] - cycles[i], TIME_ESCAPE);
		escapes |= (unsigned)(MAX(instructions[i], ticks[i]) == TIME_ESCAPE) << i;
	}
	return escapes;
}
#endif

/* Adds the stamps after the first, which is the latest point, for as long as the low half of the
 * counter will do. Returns the first that it did not add. There must be room, and a GROUP more. */
static size_t add_stamps_in_groups(struct timeline *timeline, uint64_t position,
				   const struct stamp_batch *batch)
{
	size_t count = batch->stamp_count - 1;
	if (cycles_at(batch, 0) != timeline->ticks % WRAP ||
	    (cycles_at(batch, count) - cycles_at(batch, 0)) % WRAP > INT32_MAX)
		return 1;
	uint32_t cycles[ARRAY_LENGTH(batch->firsts)];
	for (size_t i = 0; i <= count; i++)
		cycles[i] = stamp_low_cycles(batch->firsts[i], batch->seconds[i]);

	const size_t first = interval_count(timeline);
	uint8_t *instructions = timeline->columns[TIME_COLUMN_INSTRUCTIONS].data + first;
	uint8_t *ticks = timeline->columns[TIME_COLUMN_TICKS].data + first;
	for (size_t at = 0; at < count; at += GROUP) {
		unsigned escapes = store_group(batch->offsets + at, cycles + at, instructions + at,
					       ticks + at);
		for (size_t i; escapes && (i = at + (size_t)__builtin_ctz(escapes)) < count;
		     escapes &= escapes - 1) {
			if (cycles[i + 1] - cycles[i] >= UINT32_MAX / STAMP_BATCH_WORDS)
				count = i; /* it went back, or so far on that the batch may wrap */
			else
				store_interval(timeline, first + i,
					       batch->offsets[i + 1] - batch->offsets[i],
					       cycles[i + 1] - cycles[i]);
		}
	}
	move_on(timeline, count, position + batch->offsets[count],
		timeline->ticks + (cycles[count] - cycles[0]));
	return count + 1;
}

void timeline_add_stamps(struct timeline *timeline, uint64_t position,
			 const struct stamp_batch *batch)
{
	if (batch->stamp_count == 0 || !timeline->position ||
	    interval_count(timeline) >= INTERVALS_MAX ||
	    !make_room(timeline, batch->stamp_count + GROUP))
		return;
	add_stamps_singly(timeline, position, batch, 0, 1);
	add_stamps_singly(timeline, position, batch,
			  add_stamps_in_groups(timeline, position, batch), batch->stamp_count);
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
