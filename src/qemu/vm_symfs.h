/* Finding a guest's programs and libraries in a copy of its files. A page of code in memory is the
 * same as in its file, wherever it was loaded, so its hash tells which file and which offset. */
#ifndef QEMU_VM_SYMFS_H
#define QEMU_VM_SYMFS_H

#include "record/store.h"

struct vm_symfs;

/* Reads the code of every ELF file under `folders`, which ends with NULL. Each may be a file. */
struct trail_error *vm_symfs_create(char *const *folders, enum trail_isa isa,
				    struct vm_symfs **out);

/* Accepts NULL. */
void vm_symfs_destroy(struct vm_symfs *symfs);

/* Sets the block's module and offset, and returns true, if some file has its page. */
bool vm_symfs_locate(struct vm_symfs *symfs, struct store *store, uint64_t page_hash,
		     struct trail_block *block);

/* Any thread may walk the files that were located, from a `*next` of 0. */
bool vm_symfs_next_loaded(const struct vm_symfs *symfs, size_t *next, const char **path,
			  uint64_t *bias);

/* Whether an ELF file's code can run on a machine whose main ISA is `isa`. */
bool vm_runs_elf_machine(enum trail_isa isa, unsigned machine);

#endif
