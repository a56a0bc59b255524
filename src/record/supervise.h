/* The recorder's main thread: signals, timers, and waiting for the end. */
#ifndef RECORD_SUPERVISE_H
#define RECORD_SUPERVISE_H

#include "record/launch.h"
#include "record/recording.h"

/* Those that supervise() takes. Every thread must block them. */
sigset_t supervise_signals(const struct recording *recording);

/* Blocks them, and returns them. Call it before starting any thread. */
sigset_t supervise_prepare(const struct triggers *triggers, struct inheritance *inheritance);

/* Whether a signal that the recorder got must not be passed on. */
bool supervise_program_has_it_too(int number, int code, pid_t sender, pid_t launched);

/* Returns when every server has ended, and `launched` has too, unless it is 0 or was detached. */
void supervise(struct recording *recording, pid_t launched);

/* Waits for a program that was detached, still passing signals on. */
void supervise_until_exit(struct recording *recording, pid_t launched);

#endif
