/* The user's own QEMU command line. */
#ifndef QEMU_VM_COMMAND_H
#define QEMU_VM_COMMAND_H

#include <backtrail/code.h>
#include <stdbool.h>

#include "base/error.h"

struct vm_command {
	enum trail_isa isa;
	const char *kernel; /* the value of -kernel, or NULL */
	bool has_stub;	    /* it asks for QEMU's own GDB server */
	bool starts_stopped;
};

/* Fails if that QEMU can't be traced. `words` ends with NULL, and `*out` borrows from it. */
struct trail_error *vm_command_read(char *const *words, struct vm_command *out);

#endif
