/* The recorder's main thread: signals, and waiting for the end. */
#ifndef RECORD_SUPERVISE_H
#define RECORD_SUPERVISE_H

#include "record/launch.h"
#include "record/recording.h"

/* Blocks the signals that supervise() takes. Call it before starting any thread. */
void supervise_prepare(struct inheritance *inheritance);

/* Returns when `launched`, unless it is 0, has ended and every server has. */
void supervise(struct recording *recording, pid_t launched);

#endif
