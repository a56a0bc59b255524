/* The rules for traces of whole processors: exceptions, and threads that lose their CPU. */
#ifndef ANALYSIS_STACK_EXCEPTIONS_H
#define ANALYSIS_STACK_EXCEPTIONS_H

#include "analysis/stack_rules.h"

void exceptions_enter(struct tracker *tracker, const struct cue *cue, uint64_t position);
void exceptions_leave(struct tracker *tracker, const struct cue *cue, uint64_t position);

/* A signal's own event says where the kernel went, so the turn that was cut short is made first. */
void exceptions_explain_diversion(struct tracker *tracker);

void exceptions_take_context(struct tracker *tracker, uint32_t tid, uint64_t position);

/* Whether the stack stays for now, since the filtered gap may stand only for the kernel's work or
 * another thread's. */
bool exceptions_excuse_gap(struct tracker *tracker, uint64_t position);

#endif
