#include "trail/time_codec.h"

#include <sys/param.h>
#define ZSTD_STATIC_LINKING_ONLY /* for the names of two parameters */
#include <zstd.h>

#include "base/cleanup.h"

#define TIME_ENCODING 1
#define COLUMN_BYTES_MAX (16u << 20)

/* Nanoseconds for each tick, in fixed point. It is rounded up, so that all the ticks give all the
 * time. A tick of more than 65 microseconds is taken to be that long. */
#define RATE_BITS 48

static uint64_t rate_of(const struct time_totals *totals)
{
	if (totals->ticks == 0)
		return 0;
	unsigned __int128 scaled = (unsigned __int128)totals->elapsed << RATE_BITS;
	return (uint64_t)MIN((scaled + totals->ticks - 1) / totals->ticks, UINT64_MAX);
}

static inline uint64_t nanoseconds(uint64_t ticks, uint64_t rate, uint64_t most)
{
	uint64_t scaled = (uint64_t)((unsigned __int128)ticks * rate >> RATE_BITS);
	return MIN(scaled, most);
}

struct time_point time_last_point(struct time_point first, const struct time_totals *totals)
{
	uint64_t rate = rate_of(totals);
	return (struct time_point){
		first.position + totals->instructions,
		first.time + nanoseconds(totals->ticks, rate, totals->elapsed),
		first.off_cpu + nanoseconds(totals->waited, rate, totals->elapsed),
	};
}

/* Ticks are noise around a few values. A search for repeats in them finds many that are too short
 * to pay, and takes most of the time, so they get Huffman codes alone. A library that refuses these
 * parameters is only slower. */
static void tune(ZSTD_CCtx *zstd, enum time_column column)
{
	ZSTD_CCtx_reset(zstd, ZSTD_reset_session_and_parameters);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, 1);
	if (column == TIME_COLUMN_INSTRUCTIONS) {
		ZSTD_CCtx_setParameter(zstd, ZSTD_c_minMatch, 7);
	} else if (!ZSTD_isError(ZSTD_CCtx_setParameter(zstd, ZSTD_c_literalCompressionMode,
							ZSTD_ps_enable))) {
		ZSTD_CCtx_setParameter(zstd, ZSTD_c_targetLength, ZSTD_TARGETLENGTH_MAX);
	}
}

static void put_column(ZSTD_CCtx *zstd, struct bytes_in column, struct bytes_out *out)
{
	size_t bound = ZSTD_compressBound(column.left);
	put_varint(out, column.left);
	uint8_t *room = column.left ? bytes_room(out, bound) : NULL;
	size_t size = room ? ZSTD_compress2(zstd, room, bound, column.next, column.left) : 0;
	out->failed |= column.failed || ZSTD_isError(size);
	out->size += out->failed ? 0 : size;
}

struct trail_error *time_encode(struct time_point first, const struct time_totals *totals,
				const struct bytes_in columns[TIME_COLUMNS], struct bytes_out *room,
				struct time_payload *out)
{
	ZSTD_CCtx *zstd = ZSTD_createCCtx();
	if (!zstd)
		return error_no_memory();
	room->size = 0;
	put_byte(room, TIME_ENCODING);
	put_varint(room, first.time);
	put_varint(room, first.off_cpu);
	put_varint(room, totals->elapsed);
	put_varint(room, totals->ticks);
	for (enum time_column i = 0; i < TIME_COLUMNS; i++) {
		tune(zstd, i);
		put_column(zstd, columns[i], room);
	}
	ZSTD_freeCCtx(zstd);
	if (room->failed)
		return error_no_memory();
	*out = (struct time_payload){room->data, room->size,
				     (uint32_t)columns[TIME_COLUMN_TICKS].left + 1, first.position,
				     first.position + totals->instructions};
	return NULL;
}

static struct trail_error *undecodable(void)
{
	return error_new(TRAIL_ERROR_CORRUPT, "the times do not decode");
}

/* Puts the columns in `room`, one after another, and gives only their sizes. */
static struct trail_error *get_columns(struct bytes_in *in, struct bytes_out *room,
				       struct bytes_in columns[TIME_COLUMNS])
{
	for (unsigned i = 0; i < TIME_COLUMNS; i++) {
		uint32_t size = get_bounded(in, COLUMN_BYTES_MAX);
		uint8_t *to = bytes_room(room, size);
		if (!to)
			return error_no_memory();
		columns[i] = (struct bytes_in){.left = size};
		room->size += size;
		if (size == 0)
			continue;
		size_t stored = ZSTD_findFrameCompressedSize(in->next, in->left);
		const uint8_t *frame = ZSTD_isError(stored) ? NULL : get_bytes(in, stored);
		if (!frame || ZSTD_decompress(to, size, frame, stored) != size)
			return undecodable();
	}
	return in->failed ? undecodable() : NULL;
}

static inline uint64_t get_long(struct bytes_in *column, uint64_t so_far)
{
	uint64_t value = get_varint(column);
	return so_far <= TIME_MAX && value <= TIME_MAX - so_far ? value : bytes_fail(column);
}

/* The number of the next point that ends a wait, or 0. */
static uint32_t next_wait(struct bytes_in *waits, uint32_t point)
{
	return waits->left ? point + 1 + get_bounded(waits, TIME_POINTS_MAX) : 0;
}

static bool get_points(struct bytes_in columns[TIME_COLUMNS], const struct time_totals *totals,
		       struct time_point *points, uint32_t count)
{
	const uint8_t *short_instructions = columns[TIME_COLUMN_INSTRUCTIONS].next;
	const uint8_t *short_ticks = columns[TIME_COLUMN_TICKS].next;
	struct bytes_in *waits = &columns[TIME_COLUMN_WAITS];
	const uint64_t rate = rate_of(totals);
	const uint64_t elapsed = totals->elapsed;
	const struct time_point first = points[0];
	struct time_point point = first;
	uint64_t all_ticks = 0;
	uint64_t waited = 0;
	uint32_t wait = next_wait(waits, 0);
	for (uint32_t i = 1; i < count; i++) {
		uint64_t instructions = short_instructions[i - 1];
		uint64_t ticks = short_ticks[i - 1];
		if (instructions == TIME_ESCAPE)
			instructions =
				get_long(&columns[TIME_COLUMN_LONG_INSTRUCTIONS], point.position);
		if (ticks == TIME_ESCAPE)
			ticks = get_long(&columns[TIME_COLUMN_LONG_TICKS], all_ticks);
		if (i == wait) {
			uint64_t part = get_varint(waits);
			if (part > ticks)
				return false;
			waited += part;
			point.off_cpu = first.off_cpu + nanoseconds(waited, rate, elapsed);
			wait = next_wait(waits, i);
		}
		all_ticks += ticks;
		point.position += instructions;
		point.time = first.time + nanoseconds(all_ticks, rate, elapsed);
		points[i] = point;
	}

	bool sound = wait == 0 && all_ticks == totals->ticks &&
		     point.position - first.position == totals->instructions;
	for (unsigned i = TIME_COLUMN_LONG_INSTRUCTIONS; i < TIME_COLUMNS; i++)
		sound &= !columns[i].failed && columns[i].left == 0;
	return sound;
}

struct trail_error *time_decode(const struct time_payload *payload, struct bytes_out *points)
{
	points->size = 0;
	struct bytes_in in = {payload->bytes, payload->size, false};
	uint8_t encoding = get_byte(&in);
	if (encoding > TIME_ENCODING)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "time encoding %u needs a newer release of Backtrail", encoding);
	struct time_point first = {.position = payload->low};
	struct time_totals totals = {.instructions = payload->high - payload->low};
	first.time = get_long(&in, 0);
	first.off_cpu = get_long(&in, 0);
	totals.elapsed = get_long(&in, MAX(first.time, first.off_cpu));
	totals.ticks = get_long(&in, 0);

	AUTO_BYTES struct bytes_out room = {0};
	struct bytes_in columns[TIME_COLUMNS] = {0};
	struct trail_error *err = get_columns(&in, &room, columns);
	if (err)
		return err;
	const uint8_t *next = room.data;
	for (unsigned i = 0; i < TIME_COLUMNS; next += columns[i++].left)
		columns[i].next = next;
	uint32_t count = payload->points;
	if (encoding == 0 || !room.data || count > TIME_POINTS_MAX ||
	    columns[TIME_COLUMN_INSTRUCTIONS].left + 1 != count ||
	    columns[TIME_COLUMN_TICKS].left + 1 != count)
		return undecodable();

	struct time_point *decoded = (void *)bytes_room(points, count * sizeof(*decoded));
	if (!decoded)
		return error_no_memory();
	decoded[0] = first;
	if (!get_points(columns, &totals, decoded, count))
		return undecodable();
	points->size = count * sizeof(*decoded);
	return NULL;
}
