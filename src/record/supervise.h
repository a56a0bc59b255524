/* The recorder's main thread: signals, timers, and waiting for the end. */
#ifndef RECORD_SUPERVISE_H
#define RECORD_SUPERVISE_H

#include "record/launch.h"
#include "record/recording.h"

/* Those that supervise() takes. Every thread must block them. */
sigset_t supervise_signals(const struct recording *recording);

/* Blocks them. Call it before starting any thread. */
void supervise_prepare(const struct recording *recording, struct inheritance *inheritance);

/* Returns when every server has ended, and `launched` has too, unless it is 0 or was detached. */
void supervise(struct recording *recording, pid_t launched);

/* Waits for a program that was detached, still passing signals on. */
void supervise_until_exit(struct recording *recording, pid_t launched);

#endif
