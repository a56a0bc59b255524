/* A track's fields, for a decoder that writes runs straight into the flow encoder and takes the
 * pieces itself. */
#ifndef HARDWARE_TRACK_INSIDE_H
#define HARDWARE_TRACK_INSIDE_H

#include "hardware/code_store.h"
#include "hardware/piece.h"

/* While `next` is below `limit`, this many words may be written from it. */
#define TRACK_SLACK 16u

/* The most that lie between `next` and `limit`. */
#define TRACK_ROOM_MAX 16384u

struct track {
	uint32_t *next;
	uint32_t *limit;
	uint64_t instructions; /* in the piece, up to `next` */
	uint64_t time;
	struct piece piece;
	struct trail_error *failure;

	struct flow_encoder *encoder;
	uint32_t *unsettled; /* the first word that the encoder has not been told of */
	uint64_t settled_instructions;

	struct task task;
	bool is_announced;
	bool owes_switch; /* no CONTEXT has ended the previous task */

	/* For a track that writes its own pieces. */
	struct piece_writer writer;
	struct code_view view;
	uint32_t replacements; /* the builder's, when the view was made */
	struct known_range *ranges;
};

/* Takes the error, which may be NULL. */
void track_fail(struct track *track, struct trail_error *error);

/* Afterwards `next` is below `limit`. */
void track_make_room(struct track *track);

/* Writes the task's CONTEXT if that is due. Call it before the task's first run. */
void track_announce(struct track *track);

static inline void track_run(struct track *track, uint32_t word)
{
	if (track->next >= track->limit)
		track_make_room(track);
	*track->next++ = word;
	track->instructions += word & 0xff;
}

/* Positions must not go back. Of those at one position, only the first and the last are kept. */
static inline void track_stamp(struct track *track, uint64_t position, uint64_t time)
{
	struct bytes_out *points = &track->piece.points;
	struct piece_point *end = (void *)bytes_room(points, sizeof(*end));
	track->time = time;
	if (!end)
		return;
	if (points->size >= 2 * sizeof(*end) && end[-2].position == position) {
		end[-1].time = time > end[-1].time ? time : end[-1].time;
	} else {
		*end = (struct piece_point){position, time};
		points->size += sizeof(*end);
	}
}

/* Whether the latest event is a gap, with no instruction after it. */
bool track_ends_in_gap(const struct track *track, enum trail_gap_reason reason);

/* Swaps the finished piece for `piece`, which it empties. Fails with the track's failure. */
struct trail_error *track_take(struct track *track, struct piece *piece);

#endif
