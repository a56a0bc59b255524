/* The runtime as a replay machine: see engine/replay_protocol.h. */
#ifndef MACHINE_MACHINE_H
#define MACHINE_MACHINE_H

#include "engine/replay_protocol.h"
#include "engine/runtime/thread.h"

extern struct machine_area *machine_area;

/* process.c */

NORETURN void machine_start(int area_file, uint64_t hardware_features);

/* Reports the batch, and returns when there is another. */
void machine_finish_batch(enum machine_status status, uint64_t detail);

/* Returns in the child too, when that gets its first batch; then it gives true. */
bool machine_fork(uint32_t slot, enum machine_status *status);

/* Sleeps until the controller has read more of the path. */
void machine_await_reader(uint64_t read);

/* counting.c: the guest runs with the usual log, which a guard page ends early. */

struct machine_progress {
	uint32_t stream;
	uint64_t index;
	uint64_t clock;	   /* instructions of all the image's threads */
	int64_t remaining; /* in this run; below 0 if it has gone too far */
	bool is_exact;
	bool sends_path;
	bool met_call; /* before the run's end */
};

extern struct machine_progress machine_progress;

bool machine_make_log(struct thread *thread);

/* Counts what has been logged, and empties the log. */
void machine_count(struct thread *thread);

/* The same inside a block, for all before it. */
void machine_count_finished(struct thread *thread);

/* Puts words in the area's `path`, and waits for room if need be. */
void machine_send(const uint32_t *words, size_t count);

/* Sets the log up, and returns how many instructions the next block may have. */
uint32_t machine_allow(struct thread *thread);

/* Returns false if the run ends before this instruction. */
bool machine_count_emulated(struct thread *thread, uint32_t run, bool ends_run);

void machine_note_block(uint32_t number, uint64_t pc);
void machine_note_switch(void);

/* orders.c */

/* Carries out orders until there are instructions to run. Returns whether there were any. */
bool machine_advance(struct thread *thread);

/* memory.c. Each of these takes an order's fields. */

typedef enum machine_status memory_order(const uint64_t *fields);
memory_order machine_begin_image, machine_map, machine_unmap, machine_protect, machine_move,
	machine_discard;

/* Whether the machine keeps nothing of its own there. */
bool machine_is_guests(uint64_t start, uint64_t size);

/* Where the recording wrote or ran without a fault, its stack must have grown. */
bool machine_grow_stack(uint64_t address);
enum machine_status machine_write(uint64_t address, const void *bytes, size_t size);
bool machine_read(void *to, uint64_t address, size_t size);

/* threads.c */

bool machine_make_threads(void);
bool machine_switch(struct thread *thread, uint64_t slot);
bool machine_get_thread(struct thread *thread, uint64_t slot, struct machine_thread *out);
bool machine_set_registers(struct thread *thread, const uint64_t *fields);
bool machine_set_vectors(uint64_t mask, const uint8_t *data, size_t size);

/* Takes a `rep` instruction at the pc as far as it had got when rcx was `count`. */
void machine_repeat_until(struct thread *thread, uint64_t count);

#endif
