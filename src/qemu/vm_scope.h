/* Scopes as users write them. */
#ifndef QEMU_VM_SCOPE_H
#define QEMU_VM_SCOPE_H

#include "base/error.h"
#include "qemu/vm_protocol.h"

#define VM_SCOPE_CHOICES "all, kernel, user, task:NAME, task:PID, process:NAME, process:PID or none"

struct vm_scope_text {
	char text[32];
};

/* A name is cut to what Linux keeps. Fails for a scope that guests of `isa` can't have. */
struct trail_error *vm_scope_parse(const char *text, enum trail_isa isa, struct vm_scope *out);
struct vm_scope_text vm_scope_format(const struct vm_scope *scope);

/* Says that the kernel's tasks can't be found, so that this scope is empty. */
NEVER_NULL struct trail_error *vm_scope_lacks_tasks(const struct vm_scope *scope);

#endif
