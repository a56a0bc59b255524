/* Plays a made-up program to a store, and remembers what each stream ran, to check snapshots by. */
#ifndef TESTS_RECORD_SIMULATION_H
#define TESTS_RECORD_SIMULATION_H

#include "record/store.h"
#include "trail/testing.h"

#define SIMULATED_BLOCK_LENGTH 8

struct simulated_space {
	uint32_t id;
	uint32_t base;
	uint32_t count;	     /* of the blocks from `base` on */
	uint64_t *addresses; /* theirs, which are unique and even */
	unsigned threads;
};

struct simulated_run {
	uint64_t index;
	uint64_t address;
};

struct simulated_thread {
	uint32_t id;
	uint32_t base;
	uint64_t index;
	struct simulated_space *space; /* NULL once it has ended */
	char program[32];	       /* empty before an exec */
	uint64_t exec_index;
	struct simulated_run *runs;
	size_t run_count;
	size_t run_capacity;
	struct simulated_thread *next;
};

struct simulation {
	struct store *store;
	struct flow_encoder *encoder;
	uint64_t seed;
	uint64_t time;
	uint64_t blocks_made;
	uint32_t thread_count;
	bool forgets; /* keeps no runs and no ended threads, so that its own memory is flat */
	struct simulated_thread *threads; /* newest first */
};

void simulation_start(struct simulation *simulation, const struct record_options *options,
		      uint64_t seed);

/* The store must have been finished. */
void simulation_release(struct simulation *simulation);

/* With no parent it is launched. */
struct simulated_thread *simulate_start(struct simulation *simulation,
					struct simulated_thread *parent, enum trail_origin origin);
void simulate_exec(struct simulation *simulation, struct simulated_thread *thread);
void simulate_exit(struct simulation *simulation, struct simulated_thread *thread, int code);

/* The blocks come from a module of their own. */
void simulate_new_code(struct simulation *simulation, struct simulated_space *space,
		       uint32_t count);

/* Leaves the space with no code to run. */
void simulate_emptying(struct simulated_space *space);

/* One stretch of random runs, which ends with a system call that tells its position. */
void simulate_runs(struct simulation *simulation, struct simulated_thread *thread, uint32_t runs);

/* Checks that each stream of the trail is a piece of its thread's history, with no gap. */
void simulation_check(const struct simulation *simulation, const struct trail *trail);

#endif
