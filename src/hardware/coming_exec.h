/* An exec that falls somewhere in trace that has no times. Only the addresses show where. */
#ifndef HARDWARE_COMING_EXEC_H
#define HARDWARE_COMING_EXEC_H

#include "hardware/track.h"

struct coming_exec {
	struct space *space; /* the new program's; NULL if none is to come */
	uint64_t time;	     /* that selects mappings */
	/* Writes its events, goes on to the next, and gives the task that then runs. */
	struct task (*pass)(struct coming_exec *exec);
};

/* Whether the new program has code there, and the task has none. */
bool coming_exec_has_alone(const struct coming_exec *exec, const struct task *task,
			   uint64_t address);

/* Whether that is the entry point of an ELF file that the new program maps. */
bool coming_exec_starts_at(const struct coming_exec *exec, uint64_t address);

#endif
