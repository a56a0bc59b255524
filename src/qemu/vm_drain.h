/* Takes a machine's logs to a store: one stream for each CPU, all in one space. */
#ifndef QEMU_VM_DRAIN_H
#define QEMU_VM_DRAIN_H

#include "qemu/drain.h"
#include "qemu/vm_kernel.h"
#include "qemu/vm_protocol.h"
#include "qemu/vm_symfs.h"

/* Set the members before `pool`, and zero the rest. */
struct vm_drain {
	struct code_drain code;
	struct arena *arena;
	struct store *store;
	struct vm_kernel *kernel; /* may be NULL */
	struct vm_symfs *symfs;	  /* likewise */
	bool has_ring;
	bool snapshots_on_panic;
	void (*notify)(const char *message);

	struct encoder_pool pool;
	struct flow_drain *cpus[VM_CPUS_MAX];
	uint32_t busy_stream; /* the one that a snapshot interrupts, or 0 */
	bool has_panicked;
	uint64_t threads[VM_CPUS_MAX]; /* differs when the CPU's thread does */
	uint64_t landmarks;
	uint64_t user_blocks, named_user_blocks;
};

void vm_drain_open(struct vm_drain *drain);

/* Returns how many words it took. */
uint64_t vm_drain_run(struct vm_drain *drain);

/* Hands all that was taken to the store, so that a reader can follow the trail. */
void vm_drain_flush(struct vm_drain *drain);

/* Goes on in a new space, if the plugin waits for one. */
void vm_drain_renew_space(struct vm_drain *drain);

void vm_drain_snapshot(struct vm_drain *drain, const char *why);

/* Once QEMU has ended. */
void vm_drain_close(struct vm_drain *drain);

#endif
