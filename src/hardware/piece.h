/* A stretch of one stream, encoded before its place in the stream is known. Threads make pieces in
 * any order, and they are written in the stream's. Positions in a piece count from 0. */
#ifndef HARDWARE_PIECE_H
#define HARDWARE_PIECE_H

#include "hardware/track.h"

struct piece_flow {
	uint64_t instructions;
	size_t size;
};

struct piece_event {
	struct trail_event event;
	size_t text; /* its offset in `texts` */
};

struct piece_point {
	uint64_t position;
	uint64_t time;
};

/* Zero it before first use. */
struct piece {
	struct bytes_out flows; /* struct piece_flow */
	struct bytes_out payloads;
	struct bytes_out events; /* struct piece_event */
	struct bytes_out texts;
	struct bytes_out points; /* struct piece_point */
};

/* Empties it, and keeps its memory. */
void piece_clear(struct piece *piece);
void piece_release(struct piece *piece);

/* The end of a stream so far. Set `builder` and `stream`, and zero the rest. */
struct piece_writer {
	struct builder *builder;
	uint32_t stream;
	struct track_totals totals;
	bool has_started;
	bool has_task;
	struct task task;
	struct trail_event latest; /* without its text */
	struct piece_point point;  /* the latest; its position is the stream's, or 0 if none */
	struct bytes_out events;
	struct bytes_out columns[TIME_COLUMNS];
	struct bytes_out room;
};

/* Appends the piece, less the contexts and gaps that only repeat the one before. */
struct trail_error *piece_write(struct piece_writer *writer, struct piece *piece);
void piece_writer_release(struct piece_writer *writer);

#endif
