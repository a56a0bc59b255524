#ifndef FUZZ_VM_TARGET_H
#define FUZZ_VM_TARGET_H

#include "gdb/stub_registers.h"
#include "recorder_targets.h"

/* Reads the input as a list of kernel symbols, a scope, and QEMU's description of its registers. */
bool fuzz_vm(const uint8_t *data, size_t size);

/* `text` is the description, and also every file that it includes. */
struct trail_error *layout_from_text(const char *text, struct register_layout *out);

#endif
