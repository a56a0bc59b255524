/* The recorder's end of the memory that it shares with the plugin. */
#ifndef QEMU_ARENA_H
#define QEMU_ARENA_H

#include "base/error.h"
#include "qemu/shared.h"

struct arena {
	struct shared_arena *shared;
	int id;
	uint32_t log_count;
	uint64_t epoch; /* CLOCK_MONOTONIC when it was made: the trail's time 0 */
	/* For QEMU's -plugin. More arguments may be appended, each after a comma. */
	char plugin_option[2 * PATH_BYTES];
};

/* The start of QEMU's -plugin, which names only the file. */
struct trail_error *arena_spell_plugin(char out[2 * PATH_BYTES]);

/* The calling thread must outlive it: the plugin takes that thread's death for the recorder's. */
struct trail_error *arena_create(uint32_t log_count, struct arena *out);

/* Lets the guest run on, unrecorded. */
void arena_dismiss(struct arena *arena);
void arena_destroy(struct arena *arena);

/* Empties a log that has no writer left, for the plugin to claim again. */
void arena_free_log(struct shared_log *log);

/* For a QEMU that has ended: NULL if the plugin was loaded and knows its interface. Otherwise says
 * so, and then `remedy`, which names what to install. */
struct trail_error *arena_check_plugin(const struct arena *arena, const char *qemu,
				       const char *remedy);

#endif
