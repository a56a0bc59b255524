/* Decides which stretches of one thread's log are kept. The program always logs everything, so
 * switching touches neither its code nor its threads.
 *
 * A switch is noted against the place that the log has reached, and takes effect when the reader
 * gets there. The thread that caused it waits until then, so whatever follows from that thread's
 * next instruction, in any thread, is on the far side. */
#ifndef RECORD_GATE_H
#define RECORD_GATE_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/protocol.h"

#define GATE_NO_SWITCH UINT64_MAX

/* A place counts words from the log's start, with each buffer as full. */
struct gate_switch {
	uint64_t place;
	bool opens;
};

struct gate {
	bool is_open;	       /* at the reader's place */
	_Atomic uint64_t next; /* the place of the first switch */

	pthread_mutex_t lock; /* guards all below */
	struct gate_switch *switches;
	size_t first;
	size_t count;
	size_t capacity;
	uint64_t scanned; /* the start of an item */
};

void gate_init(struct gate *gate, bool is_open);
void gate_release(struct gate *gate);

/* From any thread. Returns false if memory ran out. */
bool gate_switch(struct gate *gate, struct channel *channel, bool opens);

/* For the reader. Returns the place of the next switch after this one. */
uint64_t gate_advance(struct gate *gate, uint64_t place);

#endif
