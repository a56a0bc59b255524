/* Gathers one thread's runs and events into stretches for the store. It outlasts exec, and belongs
 * to one recorder thread at a time. */
#ifndef RECORD_STREAM_H
#define RECORD_STREAM_H

#include "record/encoder_pool.h"
#include "record/sieve.h"
#include "record/space.h"
#include "record/timeline.h"

struct stream {
	struct store *store;
	struct encoder_pool *pool;
	struct space *space;
	uint32_t id;
	uint32_t block_base;
	uint64_t time;	    /* the latest that is known, since the recording began */
	bool timed;	    /* there are stamps among the runs; set it before the first note */
	struct sieve sieve; /* used only if the space has a filter */

	/* The stretch being gathered. */
	uint64_t first;
	uint64_t start_time;
	struct flow_encoder *encoder;
	bool keeps_encoder;
	struct trail_event *events; /* `text` and `registers` are offsets into `extras` */
	size_t event_count;
	size_t event_capacity;
	uint8_t *extras;
	size_t extras_size;
	size_t extras_capacity;
	struct state_payload state;
	bool has_state; /* in its present address space */

	struct timeline timeline;
	uint32_t half_stamp; /* for stamps_split() */
};

struct trail_position stream_position(const struct stream *stream);

/* Time never goes back. */
void stream_advance_time(struct stream *stream, uint64_t time);

/* At the stream's time, the cycle counter read `cycles`, and the thread had been on a CPU for
 * `worked` nanoseconds. Only for `--timing`. */
void stream_note_clocks(struct stream *stream, uint64_t cycles, uint64_t worked);

/* The stream's position has exactly the stream's time. Only if it is not `timed`. */
void stream_add_anchor(struct stream *stream);

/* Takes words until one starts a record, and returns how many. */
size_t stream_add_runs(struct stream *stream, const uint32_t *words, size_t count);

/* The same, for words that have been through the sieve. */
size_t stream_add_sifted_runs(struct stream *stream, const uint32_t *words, size_t count);

/* For the sieve to write into. It is not full. NULL if the recording has failed. */
struct flow_encoder *stream_encoder(struct stream *stream);

/* Copies the event, and gives it the stream's position and time. */
void stream_add_event(struct stream *stream, const struct trail_event *event);
/* Adds runs, with events that lie inside them. Each event's `position.index` counts the
 * instructions of those runs that come before it. Not for a space with a filter. */
void stream_add_runs_with_events(struct stream *stream, const uint32_t *words, size_t word_count,
				 const struct trail_event *events, size_t event_count);
void stream_add_gap(struct stream *stream, enum trail_gap_reason reason, const char *why);

/* `body` is a state entry's, and is not empty. */
void stream_add_state(struct stream *stream, const uint8_t *body, size_t size);
void stream_leave_state(struct stream *stream);

void stream_set_block_base(struct stream *stream, uint32_t base);

bool stream_has_news(const struct stream *stream);
void stream_flush(struct stream *stream);

/* Call it before waiting for anything. */
void stream_pause(struct stream *stream);

/* Flushes it, ends it, and frees its memory. */
void stream_close(struct stream *stream);

#endif
