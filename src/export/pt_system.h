/* The machine that an export as PT pretends to have traced: two CPUs that threads take turns on,
 * and the processes and mappings that its sideband has told of.
 *
 * A thread's time is the trail's, plus however long it has had to wait for a CPU. Before each
 * record of sideband, both CPUs stop and their clocks meet, so no decoder can misplace it. */
#ifndef EXPORT_PT_SYSTEM_H
#define EXPORT_PT_SYSTEM_H

#include <backtrail/trail.h>

#include "export/perf_output.h"
#include "hardware/pt_emitter.h"
#include "hardware/space.h"

struct pt_process {
	struct pt_process *next;
	uint32_t pid;
	struct space *space;
	uint32_t layout; /* differs after code is replaced, and between processes */
	unsigned threads;
	bool leader_has_exited;
};

struct pt_thread {
	const struct trail_stream *facts;
	struct perf_task task;
	struct pt_process *process; /* NULL until it first runs */
	struct pt_cpu *cpu;	    /* NULL while it is on none */
	uint64_t time;		    /* the trail's */
	uint64_t delay;
	uint64_t left_at; /* when it last left a CPU */
};

struct pt_cpu {
	struct pt_emitter emitter;
	struct pt_thread *thread;
};

/* Failure is sticky: pt_system_finish() reports it. */
struct pt_system {
	const struct trail *trail;
	struct perf_output output;
	struct pt_cpu cpus[PERF_OUTPUT_CPUS];
	struct pt_process *processes;
	uint32_t layouts;
	struct trail_writer *nowhere; /* for the builder, which only keeps the spaces */
	struct builder *builder;
	struct binary **binaries; /* by the index of the trail's module */
	struct trail_error *failure;
};

void pt_system_start(struct pt_system *system, const struct trail *trail, FILE *file);
struct trail_error *pt_system_finish(struct pt_system *system);

/* Puts it on a CPU, if it is on none. Every thread on another must be settled or stopped. All the
 * calls below need that. False after a failure. */
bool pt_system_schedule(struct pt_system *system, struct pt_thread *thread);

void pt_system_block(struct pt_system *system, struct pt_thread *thread);
void pt_system_exit(struct pt_system *system, struct pt_thread *thread);
void pt_system_name(struct pt_system *system, struct pt_thread *thread, const char *name,
		    bool is_exec);

/* Does nothing if the process has all of that mapped already. */
void pt_system_map(struct pt_system *system, struct pt_thread *thread, uint64_t address,
		   uint64_t size, uint64_t offset, uint32_t module);

/* Writes out the traces, once there is enough. The running thread must be settled. */
#define PT_ROUND_BYTES (1u << 20)
void pt_system_end_round(struct pt_system *system);

#endif
