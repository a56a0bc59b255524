#include "qemu/vm_scope.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define PID_MAX (1u << 22)

static const char *const names[] = {
	[VM_SCOPE_ALL] = "all",	   [VM_SCOPE_KERNEL] = "kernel",    [VM_SCOPE_USER] = "user",
	[VM_SCOPE_TASK] = "task:", [VM_SCOPE_PROCESS] = "process:", [VM_SCOPE_NONE] = "none",
};

static struct trail_error *parse_process(const char *text, struct vm_scope *scope)
{
	uint64_t pid;
	if (text[0] == '/')
		text = text_base_name(text);
	if (!*text)
		return error_new(TRAIL_ERROR_ARGUMENT, "give a name or a process id after `%s`",
				 names[scope->kind]);
	if (text[strspn(text, "0123456789")]) {
		snprintf(scope->name, sizeof(scope->name), "%s", text);
		return NULL;
	}
	if (!text_to_number(text, &pid) || pid == 0 || pid >= PID_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT, "a process id is from 1 to %u, not %s",
				 PID_MAX - 1, text);
	scope->pid = (uint32_t)pid;
	return NULL;
}

struct trail_error *vm_scope_parse(const char *text, enum trail_isa isa, struct vm_scope *out)
{
	for (enum vm_scope_kind kind = 0; kind < ARRAY_LENGTH(names); kind++) {
		struct vm_scope scope = {.kind = kind};
		size_t length = strlen(names[kind]);
		bool needs_tasks = vm_scope_needs_tasks(&scope);
		if (strncmp(text, names[kind], length) != 0 || (text[length] && !needs_tasks))
			continue;
		if (needs_tasks && isa != TRAIL_ISA_ARM && isa != TRAIL_ISA_AARCH64)
			return error_new(TRAIL_ERROR_UNSUPPORTED,
					 "the kernel's tasks can be found only in Arm guests; for "
					 "this one, use the scope all, kernel or user");
		struct trail_error *err = needs_tasks ? parse_process(text + length, &scope) : NULL;
		if (!err)
			*out = scope;
		return err;
	}
	return error_new(TRAIL_ERROR_ARGUMENT, "there is no scope `%s`; use " VM_SCOPE_CHOICES,
			 text);
}

struct vm_scope_text vm_scope_format(const struct vm_scope *scope)
{
	struct vm_scope_text out;
	if (scope->pid)
		snprintf(out.text, sizeof(out.text), "%s%" PRIu32, names[scope->kind], scope->pid);
	else
		snprintf(out.text, sizeof(out.text), "%s%s", names[scope->kind], scope->name);
	return out;
}

struct trail_error *vm_scope_lacks_tasks(const struct vm_scope *scope)
{
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "the kernel's tasks can't be found, so the scope %s holds nothing. That "
			 "takes Linux (5.16 or later on 32-bit Arm), watched from its boot; the "
			 "scopes all, kernel and user work on any guest",
			 vm_scope_format(scope).text);
}
