#include "vm_target.h"

#include <string.h>

#include "base/cleanup.h"
#include "qemu/vm_scope.h"
#include "symbols/kallsyms.h"

static bool is_accepted(struct trail_error *err)
{
	trail_error_destroy(err);
	return !err;
}

static bool try_kallsyms(const char *text)
{
	struct kallsyms list;
	if (!is_accepted(kallsyms_parse(text, strlen(text), &list)))
		return false;
	for (size_t i = 0; i < list.count; i++) {
		const struct kallsyms_symbol *found =
			kallsyms_function_at(&list, list.symbols[i].address);
		promise(i == 0 || list.symbols[i - 1].address <= list.symbols[i].address);
		promise(!found || (found->address == list.symbols[i].address &&
				   code_name_is_sound(&(struct code_name){
					   found->address, found->size, found->name})));
	}
	kallsyms_release(&list);
	return true;
}

static bool try_scope(const char *text)
{
	struct vm_scope scope;
	if (!is_accepted(vm_scope_parse(text, TRAIL_ISA_ARM, &scope)))
		return false;
	promise(vm_scope_needs_tasks(&scope) == (scope.pid || scope.name[0]));
	promise(strlen(scope.name) < sizeof(scope.name));
	promise(!strncmp(vm_scope_format(&scope).text, text, strcspn(text, ":")));
	return true;
}

static struct trail_error *give_text(void *text, const char *name, struct rsp_buffer *out)
{
	(void)name;
	rsp_put(out, text);
	return NULL;
}

struct trail_error *layout_from_text(const char *text, struct register_layout *out)
{
	return stub_layout_build(give_text, (void *)text, TRAIL_ISA_ARM, true, out);
}

static bool try_description(const char *text)
{
	struct register_layout layout;
	if (!is_accepted(layout_from_text(text, &layout)))
		return false;
	size_t size = 0;
	for (size_t i = 0; i < layout.count; i++) {
		promise(layout.slots[i].offset == size);
		size += layout.slots[i].size;
	}
	promise(size == layout.size && size <= REGISTER_BYTES_MAX && layout.pc < layout.count);
	register_layout_release(&layout);
	return true;
}

bool fuzz_vm(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)data, size);
	promise(text);
	return try_kallsyms(text) + try_scope(text) + try_description(text) > 0;
}
