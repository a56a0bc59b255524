/* The user's triggers: what each waits for, where that is in the program, and whether it came. */
#ifndef RECORD_TRIGGERS_H
#define RECORD_TRIGGERS_H

#include <backtrail/code.h>
#include <pthread.h>

#include "engine/protocol.h"
#include "record/record.h"
#include "record/when.h"

enum trigger_action {
	TRIGGER_START,
	TRIGGER_STOP,
	TRIGGER_SNAPSHOT,
	TRIGGER_TIMING,
	TRIGGER_ACTIONS,
};

struct trigger {
	enum trigger_action action;
	const char *text;
	struct when when;
};

/* Sets of triggers have a bit for each. */
struct triggers {
	struct trigger items[TRIGGERS_MAX];
	unsigned count;
	uint32_t of_action[TRIGGER_ACTIONS];
	uint32_t of_kind[WHEN_MANUAL + 1];
	struct trigger_plan plan;
	_Atomic uint32_t found; /* their place is in some code */
	_Atomic uint32_t reached;
	_Atomic uint32_t fired;
	_Atomic uint32_t crowded; /* they match more functions than a module's answer holds */
	pthread_mutex_t lock;
	struct resolved_module *modules;
};

#define FOR_EACH_TRIGGER(index, set) \
	for (uint32_t left_ = (set), (index); \
	     left_ && ((index) = (uint32_t)__builtin_ctz(left_), true); left_ &= left_ - 1)

struct trail_error *triggers_parse(const struct record_options *options, struct triggers *out);
void triggers_release(struct triggers *triggers);

/* Fills in the channel's `probes`. Any thread may call it. */
void triggers_find_in_module(struct triggers *triggers, const struct trail_module *module,
			     struct channel *channel);
void triggers_note_mapping(struct triggers *triggers, uint64_t address, uint64_t size);

uint32_t triggers_of_signal(const struct triggers *triggers, int number);

/* Tells of each that never went off, and why. */
void triggers_explain_idle(const struct triggers *triggers, void (*notify)(const char *message));

#endif
