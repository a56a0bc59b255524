/* Decodes PT into a trail in memory, and reads that back. */
#ifndef TESTS_HARDWARE_PT_RIG_H
#define TESTS_HARDWARE_PT_RIG_H

#include <backtrail/trail.h>

#include "hardware/pt.h"

struct rig {
	int descriptor;
	struct trail_writer *writer;
	struct builder *builder;
	struct task task; /* with an empty space */
	struct pt_decoder *decoder;
	struct pt_stream *stream;

	/* After rig_finish(). */
	struct pt_totals totals;
	struct trail *trail;
	struct bytes_out addresses; /* uint64_t */
	struct bytes_out story;	    /* a string: a line for each event, after its position */
};

void rig_open(struct rig *rig);
void rig_map(struct rig *rig, struct space *space, uint64_t time, uint64_t address,
	     const void *bytes, size_t size);

/* Adds stream 1. */
void rig_start(struct rig *rig, const struct pt_options *options);
void rig_finish(struct rig *rig);
void rig_close(struct rig *rig);

/* How many lines of the story have these words. */
unsigned rig_count(const struct rig *rig, const char *words);

#endif
