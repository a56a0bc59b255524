#include "gdb/vm_server.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "gdb/server.h"
#include "gdb/stub_registers.h"
#include "qemu/vm_scope.h"

_Static_assert(STUB_REGISTERS_MAX <= VM_REGISTERS_MAX, "the plugin must have room for them all");

static void publish(void *context, const struct shared_experiment *experiment, bool is_new)
{
	struct vm *vm = context;
	struct vm_settings *settings = vm_settings(vm);
	settings->experiment_id = experiment->id;
	settings->experiment_serial += is_new;
	settings->register_count = 0;
	for (size_t i = 0; i < experiment->layout->count; i++) {
		const struct register_slot *slot = &experiment->layout->slots[i];
		struct vm_register *to = &settings->registers[settings->register_count];
		*to = (struct vm_register){.number = (uint16_t)i, .size = slot->size};
		memcpy(to->name, slot->name, sizeof(to->name));
		settings->register_count += slot->size > 0;
	}
	vm_publish_settings(vm);
}

static struct trail_error *open_trail(void *context, struct trail **out)
{
	const char *path = vm_flush(context);
	return path ? trail_open(path, out) : NULL;
}

static struct trail_error *run_scope(struct gdb_server *gdb, void *context, const char *text)
{
	struct vm *vm = context;
	struct vm_settings *settings = vm_settings(vm);
	struct vm_scope scope = settings->scope;
	struct trail_error *err = *text ? vm_scope_parse(text, vm_isa(vm), &scope) : NULL;
	if (err)
		return err;
	if (*text && vm_scope_needs_tasks(&scope) && settings->tasks == VM_TASKS_MISSED)
		return vm_scope_lacks_tasks(&scope);
	if (memcmp(&scope, &settings->scope, sizeof(scope)) != 0) {
		settings->scope = scope;
		settings->scope_changes++;
		settings->has_matched = false;
		vm_publish_settings(vm);
	}
	client_print(&gdb->client, "The scope is %s.", vm_scope_format(&scope).text);
	return NULL;
}

static void print_loaded(void *client, const char *path, uint64_t bias)
{
	client_print(client, "add-symbol-file %s -o 0x%" PRIx64, path, bias);
}

static struct trail_error *run_loaded(struct gdb_server *gdb, void *context, const char *text)
{
	(void)text;
	if (vm_list_loaded(context, print_loaded, &gdb->client))
		return NULL;
	return error_new(TRAIL_ERROR_RANGE,
			 "no code from --symfs or --vmlinux has run in the scope");
}

static const struct gdb_monitor_command commands[] = {
	{"scope", "[SCOPE]", "show or change what is recorded and can hit tracepoints", run_scope},
	{"loaded", "", "show where the files that ran in the scope were last loaded", run_loaded},
	{0},
};

void vm_server_start(struct stub_server *server, struct vm *vm, bool starts_running)
{
	stub_server_start(server, vm_isa(vm),
			  &(struct stub_owner){.context = vm,
					       .publish = publish,
					       .open_trail = open_trail,
					       .commands = commands,
					       .starts_running = starts_running});
}
