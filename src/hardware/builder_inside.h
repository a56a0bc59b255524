/* What a builder holds, for the files that fill it. */
#ifndef HARDWARE_BUILDER_INSIDE_H
#define HARDWARE_BUILDER_INSIDE_H

#include <pthread.h>
#include <stdatomic.h>

#include "hardware/code_store.h"

struct builder {
	struct trail_writer *writer;
	struct code_store *code;
	_Atomic uint32_t replacements; /* of code, in any space */
	_Atomic uint64_t landmark_bytes;
	pthread_mutex_t lock; /* guards the lists, and each binary's module number */
	struct binary *binaries;
	struct space *spaces;
};

void binaries_destroy(struct binary *first);
void spaces_destroy(struct space *first);

#endif
