/* Samples: where a program was now and then, from sources that have no continuous flow. */
#ifndef TRAIL_SAMPLES_H
#define TRAIL_SAMPLES_H

#include <backtrail/trail.h>

#include "trail/writer.h"

#define SAMPLE_STACK_MAX 1024u
#define SAMPLE_BRANCHES_MAX 1024u
#define SAMPLE_EVENT_NAME_MAX 255u

/* `module` and `offset` are what symbols.h takes: with no module, the offset is the address. */
struct sample_place {
	uint64_t address;
	uint64_t offset;
	uint32_t module;
};

enum sample_branch_flag {
	SAMPLE_MISPREDICTED = 1 << 0,
	SAMPLE_PREDICTED = 1 << 1,
	SAMPLE_IN_TRANSACTION = 1 << 2,
	SAMPLE_ABORT = 1 << 3,
	SAMPLE_WRONG_PATH = 1 << 4, /* it ran only speculatively */
};

/* One that was taken. */
struct sample_branch {
	struct sample_place from;
	struct sample_place to;
	uint32_t flags;
	uint32_t cycles; /* since the branch before; 0 if unknown */
};

struct sample {
	uint32_t event; /* from 1 */
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu; /* its number plus 1, or 0 */
	enum trail_privilege privilege;
	uint64_t time;
	uint64_t weight; /* how many of the event it stands for */
	struct sample_place place;
	const struct sample_place *callers; /* return addresses, innermost first */
	uint32_t caller_count;
	const struct sample_branch *branches; /* newest first */
	uint32_t branch_count;
};

/* What was counted. */
struct sample_event {
	uint32_t id;
	char name[SAMPLE_EVENT_NAME_MAX + 1];
	uint64_t period; /* between samples; 0 if it varied */
	uint64_t samples;
	uint64_t lost;
};

/* The event with the lowest id above `after`. Past the last, its id is 0. */
struct trail_error *trail_sample_event(const struct trail *trail, uint32_t after,
				       struct sample_event *out);

/* Of all events. It reads nothing. */
uint64_t trail_sample_count(const struct trail *trail);

struct sample_visitor {
	void *context;
	bool (*sample)(void *context, const struct sample *sample); /* false stops */
	void (*damage)(void *context, struct trail_error *error);   /* takes it */
};

/* Visits one event's samples in the order that they were written, from its sample number `first`.
 */
struct trail_error *trail_samples_visit(const struct trail *trail, uint32_t event, uint64_t first,
					const struct sample_visitor *visitor);

/* Gathers one event's samples into chunks. It belongs to one thread at a time. */
struct sample_writer;

/* Takes only the event's id, name and period. */
struct trail_error *sample_writer_create(struct trail_writer *writer,
					 const struct sample_event *event,
					 struct sample_writer **out);

/* Accepts NULL. Drops what was not flushed. */
void sample_writer_destroy(struct sample_writer *samples);

/* Its modules must have been added. Callers and branches past the limits are left out. */
struct trail_error *sample_writer_add(struct sample_writer *samples, const struct sample *sample);
void sample_writer_lose(struct sample_writer *samples, uint64_t count);

/* Also writes an event that has had no sample, so that readers can say so. */
struct trail_error *sample_writer_flush(struct sample_writer *samples);

#endif
