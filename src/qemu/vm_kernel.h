/* Names for a guest's kernel or bare-metal image, from its ELF file or a list of its symbols. */
#ifndef QEMU_VM_KERNEL_H
#define QEMU_VM_KERNEL_H

#include "record/store.h"

struct vm_kernel;

/* Either path may be NULL. An ELF file is preferred to the list. */
struct trail_error *vm_kernel_create(const char *elf, const char *kallsyms, enum trail_isa isa,
				     struct vm_kernel **out);

/* Accepts NULL. */
void vm_kernel_destroy(struct vm_kernel *kernel);

/* Sets the block's module and offset, and returns true, if it is this kernel's. `anchor` is a
 * privileged block's tag: see vm_protocol.h. */
bool vm_kernel_locate(struct vm_kernel *kernel, struct store *store, bool is_privileged,
		      uint64_t anchor, struct trail_block *block);

/* Stores the names of the functions that were located since the last call. */
void vm_kernel_store_names(struct vm_kernel *kernel, struct store *store);

/* Any thread may ask how far its ELF file was moved. False if it has none, or has not run. */
bool vm_kernel_loaded(const struct vm_kernel *kernel, const char **path, uint64_t *bias);

/* Whether privileged code ran, and these symbols are plainly not its own. */
bool vm_kernel_is_wrong(const struct vm_kernel *kernel);

#endif
