/* Frames in modules that were left out. One frame, marked STACK_FILTERED, stands for all those
 * that lie in a row, and counts them from what each passage says. These move such a frame when it
 * is the top one. */
#ifndef ANALYSIS_STACK_HIDDEN_H
#define ANALYSIS_STACK_HIDDEN_H

#include "analysis/stack_state.h"

/* So many returns, none of them to recorded code. */
void hidden_take_returns(struct tracker *tracker, uint32_t returns, uint64_t position);

/* A longjmp or an exception that began and ended in such code, and may have passed over frames. */
void hidden_take_leap(struct tracker *tracker, uint64_t position);

#endif
