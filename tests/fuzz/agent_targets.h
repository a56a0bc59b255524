#ifndef FUZZ_AGENT_TARGETS_H
#define FUZZ_AGENT_TARGETS_H

#include "agent/machine.h"

#define TOY_MEMORY_START 0x1000
#define TOY_MEMORY_SIZE 0x20000
#define TOY_REGISTERS 4

/* A made-up thread. Register N holds `seed` + N, and the byte at A is the low one of A + `seed`. */
struct toy {
	struct agent_machine machine;
	uint64_t seed;
};

void toy_start(struct toy *toy, uint64_t seed, bool big_endian);

/* Takes the bytes as a breakpoint's condition, and as a tracepoint's action. Returns whether they
 * ran to their end. */
bool fuzz_bytecode(const uint8_t *data, size_t size);

/* Takes each line as a tracepoint packet, for a big-endian toy. Returns whether none failed. */
bool fuzz_tracing(const uint8_t *data, size_t size);

/* The same, giving a line for each reply. The caller frees them. */
char *tracing_converse(const char *packets, size_t size);

#endif
