/* Which code a CPU records, and telling the trail whose code that is. */
#ifndef QEMU_PLUGIN_SYSTEM_SCOPE_H
#define QEMU_PLUGIN_SYSTEM_SCOPE_H

#include "qemu/plugin/system/cpu.h"

/* For some thread. */
bool scope_kind_includes(enum vm_scope_kind kind, enum zone zone);

/* For the thread that the CPU runs. */
bool scope_includes(const struct cpu *cpu, enum zone zone);

/* Whether it does, or may once scope_follow() has been called. */
bool scope_may_include(const struct cpu *cpu, enum zone zone);

/* Between blocks: takes up a switch of threads, and new settings. Returns whether the scope itself
 * changed. */
bool scope_follow(struct cpu *cpu, bool was_recording);

/* Logs whose code `now` is, if that is news. `is_wanted` if something of it will be logged. */
void scope_log_context(struct cpu *cpu, const struct placement *now, bool is_wanted);

/* Has blocks call the plugin only if they end a recorded block or may start one. */
void scope_set_gates(struct cpu *cpu, bool is_recording);

#endif
