/* What a thread of the target calls to take part in an experiment. Before each instruction:
 *
 *	if (stepping.count)
 *		agent_step(experiment, &machine, &place, &stepping);
 *	if (a tracepoint is hooked at place.pc)
 *		agent_hit(experiment, &machine, &place, &stepping);
 *
 * Both do nothing unless the experiment is running, and either may stop it. Any number of threads
 * may call them at once, but no thread may be held or diverted inside one. */
#ifndef AGENT_COLLECT_H
#define AGENT_COLLECT_H

#include "agent/experiment.h"

enum {
	AGENT_STEPPING_MAX = 16
}; /* while-stepping runs that overlap in one thread */

/* The instruction that the thread is about to execute. */
struct agent_place {
	uint64_t pc;
	uint64_t stream, instruction; /* its position in the trail; 0 where unknown */
};

/* One for each thread, zeroed when an experiment starts. */
struct agent_stepping {
	uint32_t count; /* not 0: the thread must call agent_step() after its next instruction */
	uint32_t tracepoints[AGENT_STEPPING_MAX];
	uint64_t remaining[AGENT_STEPPING_MAX];
};

/* Collects for every enabled tracepoint at place->pc. Like agent_step(), it returns how many
 * more steps the thread owes. */
uint64_t agent_hit(struct agent_experiment *experiment, const struct agent_machine *machine,
		   const struct agent_place *place, struct agent_stepping *stepping);

uint64_t agent_step(struct agent_experiment *experiment, const struct agent_machine *machine,
		    const struct agent_place *place, struct agent_stepping *stepping);

#endif
