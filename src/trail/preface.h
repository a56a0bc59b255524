/* What a stream's dropped history said about it, restated where the kept history begins. */
#ifndef TRAIL_PREFACE_H
#define TRAIL_PREFACE_H

#include "trail/writer.h"

enum preface_slot {
	PREFACE_START,
	PREFACE_CONTEXT,
	PREFACE_EXEC,
	PREFACE_GAP,
	PREFACE_FATAL_SIGNAL,
	PREFACE_EXIT,
	PREFACE_SLOTS,
};

/* The latest landmark of each kind, or NULL. They are borrowed. */
struct preface {
	const struct trail_event *latest[PREFACE_SLOTS];
};

/* Returns whether the event is one to keep. */
bool preface_note(struct preface *preface, const struct trail_event *event);

/* Writes START, CONTEXT and EXEC at `at`. A gap or an ending is restated only if no instruction has
 * come since. */
struct trail_error *preface_write(const struct preface *preface, struct trail_position at,
				  uint64_t time, struct trail_writer *writer);

#endif
