/* Telling the controller of breakpoints and of what touches watched memory: see
 * engine/watch_protocol.h. Also running a tracing experiment. */
#ifndef MACHINE_WATCH_H
#define MACHINE_WATCH_H

#include "engine/runtime/cache.h"

/* These take an order's fields. */
bool machine_set_watch(const uint64_t *fields);
bool machine_set_experiment(const uint64_t *fields);

/* Deals with EXIT_WATCH and EXIT_PROBE. Returns whether the thread may go on at `host_pc`;
 * otherwise it needs settling, and a block. */
bool machine_watch_exit(struct thread *thread, const struct exit *exit);

/* Whether the thread must run one instruction at a time, in partial blocks. */
bool machine_is_stepping(void);

/* Before a partial block, in place of its EXIT_PROBE. */
void machine_visit(struct thread *thread);

/* Tracepoints see an instruction that faults, though a replay never runs it. */
void machine_collect_fault(struct thread *thread, uint64_t pc, uint64_t index);

/* Before a state entry is applied. */
void machine_watch_entry(struct thread *thread, uint8_t kind, const uint64_t *fields, size_t size);

/* When another thread gets the turn. */
void machine_watch_switch(uint64_t slot, uint32_t stream);

#endif
