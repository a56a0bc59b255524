/* AFL++'s fork server, with edge coverage from translated code. Nothing is recorded.
 *
 * Each run is a fork, whose translations die with it. So it lists the blocks that it lacked, and
 * the server translates and links those before the next. */
#ifndef FUZZ_FORK_SERVER_H
#define FUZZ_FORK_SERVER_H

#include "engine/runtime/cache.h"
#include "engine/runtime/elf_image.h"

/* Where the server takes over; 0 once it has, or if it never will. */
extern uint64_t fork_server_address;

/* Reads the header that the command left in the file, and closes that. */
struct channel *fork_server_make_channel(int file);

void fork_server_prepare(const struct elf_image *program);

/* At that address, outside the cache. Returns in each run's process. */
void fork_server_serve(struct thread *thread);

/* For the cache, under the lock. */
void fork_server_shape_block(struct block_source *source);
void fork_server_note_miss(uint64_t pc, bool for_lookup);

#endif
