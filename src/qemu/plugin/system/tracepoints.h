/* GDB's tracepoints, evaluated on the CPU's own thread. Only recorded code can hit one. */
#ifndef QEMU_PLUGIN_SYSTEM_TRACEPOINTS_H
#define QEMU_PLUGIN_SYSTEM_TRACEPOINTS_H

#include "qemu/plugin/system/cpu.h"

/* On a CPU's thread: has QEMU translate everything again, if other addresses are now traced. */
void tracepoints_follow_settings(void);

void tracepoints_instrument(struct api_tb *tb, const struct translation *translation);

/* That instruction of the running block hit one, but will be started again. */
void tracepoints_note_retry(struct cpu *cpu, unsigned instruction);

#endif
