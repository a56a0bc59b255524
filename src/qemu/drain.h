/* Takes the plugin's logs to a store. All of one recording's drains belong to one thread, which
 * sleeps on the arena's `work` bell between rounds. Failures go to the store. */
#ifndef QEMU_DRAIN_H
#define QEMU_DRAIN_H

#include "qemu/arena.h"
#include "record/store.h"
#include "record/stream.h"

/* A record without its first word. Zeros follow it, so that text at its end is terminated. */
struct drained_record {
	unsigned kind;
	size_t size; /* rounded up to whole words */
	union {
		uint64_t alignment;
		char bytes[SHARED_RECORD_BYTES_MAX + 8];
	};
};

struct code_drain;
struct flow_drain;

/* Embed a drain in your own struct to give these a context. Each may be NULL. */
struct drain_hooks {
	/* Sets `module` and `module_offset`. */
	void (*locate)(struct code_drain *code, const struct shared_block *head,
		       struct trail_block *block);
	/* For kinds from SHARED_USER_KINDS up. False means that it is malformed. */
	bool (*code_record)(struct code_drain *code, const struct drained_record *record);
	bool (*flow_record)(struct flow_drain *flow, const struct drained_record *record);
	/* In place of stream_add_event(). The stream's time has been advanced. */
	void (*event)(struct flow_drain *flow, struct trail_event *event);
};

struct code_drain {
	struct space space;
	const struct drain_hooks *hooks;
	struct shared_log *log;
	uint64_t drained;
};

struct flow_drain {
	struct stream stream;
	struct code_drain *code;
	struct shared_log *log;
	uint64_t drained;
	uint64_t epoch;
	struct trail_event *accesses; /* that wait for their runs */
	size_t access_count, access_capacity;
};

/* Adds a space, which starts with the first `inherited` blocks of `parent`, if that is not NULL. */
void code_drain_open(struct code_drain *code, struct store *store, const struct drain_hooks *hooks,
		     struct shared_log *log, struct code_drain *parent, uint32_t inherited);

/* Streams call it before they write. Call it each round too, or the plugin may wait for room. */
void code_drain_run(struct code_drain *code);
void code_drain_close(struct code_drain *code);

/* Starts stream `id` in that space. Its first events must be START and CONTEXT, from the log or
 * from stream_add_event(). */
void flow_drain_open(struct flow_drain *flow, uint32_t id, struct code_drain *code,
		     struct shared_log *log, struct encoder_pool *pool, uint64_t epoch);

/* Takes what is final, and returns how many words that was. Use stream_flush() for a snapshot. */
uint64_t flow_drain_run(struct flow_drain *flow);

/* For a log with no writer left: counts the runs that it had not. */
void flow_drain_count_rest(struct flow_drain *flow);

/* For a log with no writer left: takes its open run and its pending one too. */
void flow_drain_take_rest(struct flow_drain *flow);

/* Flushes and ends the stream. */
void flow_drain_close(struct flow_drain *flow);

#endif
