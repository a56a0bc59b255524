/* Recording a whole machine: runs the user's QEMU with our plugin. */
#ifndef QEMU_VM_H
#define QEMU_VM_H

#include "qemu/vm_command.h"
#include "qemu/vm_protocol.h"
#include "record/record.h"

#define VM_BLOCKS_PER_SPACE 1000000u
#define VM_BLOCKS_PER_SPACE_MAX (SHARED_BLOCKS_MAX / 2)

struct vm_options {
	/* Uses `command`, `output`, `ring_bytes`, `snapshot_limit`, `snapshot_on` and `notify`. */
	struct record_options record;
	struct vm_command qemu;
	struct vm_scope scope;
	bool logs_data;
	uint32_t blocks_per_space; /* then the plugin starts afresh */
	char *const *symfs;	   /* ends with NULL */
	const char *vmlinux;
	const char *kallsyms;
	const char *stub_path; /* a Unix socket for QEMU's GDB server to listen on; or NULL */
};

struct vm;

/* Returns once QEMU has been started. The calling thread must be the process's only one, and must
 * call vm_finish(). It changes the signal mask for good. `*status` is set on failure. */
struct trail_error *vm_start(const struct vm_options *options, struct vm **out, int *status);

/* Another thread may use these four until vm_destroy(). */
struct vm_settings *vm_settings(struct vm *vm);
enum trail_isa vm_isa(const struct vm *vm);

/* The guest must be stopped. It follows the changed settings from its next instruction. */
void vm_publish_settings(struct vm *vm);

/* Waits until all that was logged is in the trail. Gives its path, unless it is no one file. */
const char *vm_flush(struct vm *vm);

/* Gives each ELF file that has run, with how far from its linked address it last did. Returns how
 * many there are. */
typedef void vm_loaded_fn(void *context, const char *path, uint64_t bias);
size_t vm_list_loaded(struct vm *vm, vm_loaded_fn *each, void *context);

/* Records until QEMU ends. `out` is filled in on failure too. */
struct trail_error *vm_finish(struct vm *vm, struct record_outcome *out);
void vm_destroy(struct vm *vm);

#endif
