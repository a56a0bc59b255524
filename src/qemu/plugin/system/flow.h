/* Following a CPU from block to block. A block's run is logged when the next block starts, since
 * only then is it known how far it got. */
#ifndef QEMU_PLUGIN_SYSTEM_FLOW_H
#define QEMU_PLUGIN_SYSTEM_FLOW_H

#include "qemu/plugin/system/cpu.h"

/* QEMU calls one before each block whose gate is open, by the width of its addresses. `data` is a
 * struct translation. */
void flow_enter_block_32(unsigned index, void *data);
void flow_enter_block_64(unsigned index, void *data);

/* The CPU has stopped between blocks, maybe for good. */
void flow_pause(struct cpu *cpu);

/* QEMU calls it after each access. `data` is the low bits of the instruction's address. */
void flow_log_access(unsigned index, uint32_t access, uint64_t address, void *data);

#endif
