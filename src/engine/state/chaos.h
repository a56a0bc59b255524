/* `--chaos`: switching threads where races are likeliest to show.
 *
 * Blocks end after each access that may race, and their exits stay unlinked for the first few
 * passes. Each of those may end the turn, the first most likely, so code that runs only once gets
 * its share. A thread that loses its turn mostly stays away until the others have nothing to do,
 * since most races need another thread to get some way. */
#ifndef STATE_CHAOS_H
#define STATE_CHAOS_H

#include "engine/runtime/thread.h"

/* For the dispatcher. Returns whether to link the exit, which has had that many passes. */
bool chaos_visit(struct thread *thread, unsigned passes);

/* Needs the lock. */
void chaos_note_new_thread(const struct thread *parent);

bool chaos_ends_slice(void);

/* These need the turn, and not the lock. The first gives the time, or 0 for no absence. */
uint64_t chaos_begin_absence(struct thread *thread);
void chaos_end_absence(uint64_t start);

#endif
