/* Noticing a Linux panic with no symbols.
 *
 * panic() hands a known format to printk, in code that runs for the first time. So we find that
 * format in the kernel's image, and look at the first argument of each newly translated call. */
#ifndef QEMU_PLUGIN_SYSTEM_PANIC_H
#define QEMU_PLUGIN_SYSTEM_PANIC_H

#include "qemu/plugin/system/cpu.h"

/* Searches the mapped memory around an address in the kernel's image. */
void panic_expect(struct cpu *cpu, uint64_t inside_kernel);

/* For a privileged one that is about to run. */
void panic_note_translation(struct cpu *cpu, const struct translation *translation);

/* Before a block, while `cpu->panic_looks` is not 0. It logs a mark for a panic. */
void panic_look(struct cpu *cpu);

#endif
