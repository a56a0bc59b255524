#include "gdb/vm_server.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "gdb/server.h"
#include "gdb/stub_registers.h"
#include "gdb/stub_target.h"
#include "qemu/vm_scope.h"
#include "trail/lock.h"

#define FOLDER_TEMPLATE "/tmp/backtrail-XXXXXX"
#define STUB_NAME "/stub"
#define RETRY_MICROSECONDS 10000

_Static_assert(STUB_REGISTERS_MAX <= VM_REGISTERS_MAX, "the plugin must have room for them all");

struct vm_server {
	struct rsp_listener listener;
	enum trail_isa isa;
	gdb_notice_fn *notice;
	char folder[sizeof(FOLDER_TEMPLATE)];
	char stub_path[sizeof(FOLDER_TEMPLATE STUB_NAME)];
	struct vm *vm; /* not NULL while there is a thread */
	pthread_t thread;

	pthread_mutex_t lock; /* guards the next two */
	_Atomic bool is_ending;
	int client;
};

static void publish(void *context, const struct shared_experiment *experiment, bool is_new)
{
	struct vm *vm = ((struct vm_server *)context)->vm;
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
	const char *path = vm_flush(((struct vm_server *)context)->vm);
	return path ? trail_open(path, out) : NULL;
}

static struct trail_error *run_scope(struct gdb_server *gdb, void *context, const char *text)
{
	struct vm_server *server = context;
	struct vm_settings *settings = vm_settings(server->vm);
	struct vm_scope scope = settings->scope;
	struct trail_error *err = *text ? vm_scope_parse(text, server->isa, &scope) : NULL;
	if (err)
		return err;
	if (*text && vm_scope_needs_tasks(&scope) && settings->tasks == VM_TASKS_MISSED)
		return vm_scope_lacks_tasks(&scope);
	if (memcmp(&scope, &settings->scope, sizeof(scope)) != 0) {
		settings->scope = scope;
		settings->scope_changes++;
		settings->has_matched = false;
		vm_publish_settings(server->vm);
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
	if (vm_list_loaded(((struct vm_server *)context)->vm, print_loaded, &gdb->client))
		return NULL;
	return error_new(TRAIL_ERROR_RANGE,
			 "no code from --symfs or --vmlinux has run in the scope");
}

static const struct gdb_monitor_command commands[] = {
	{"scope", "[SCOPE]", "show or change what is recorded and can hit tracepoints", run_scope},
	{"loaded", "", "show where the files that ran in the scope were last loaded", run_loaded},
	{0},
};

/* QEMU may still be starting. */
static struct trail_error *connect_stub(struct vm_server *server, int *out)
{
	for (;;) {
		struct trail_error *err = rsp_connect(server->stub_path, out);
		if (!err || server->is_ending)
			return err;
		trail_error_destroy(err);
		usleep(RETRY_MICROSECONDS);
	}
}

static struct trail_error *serve_client(struct vm_server *server, int client)
{
	AUTO_CLOSE int stub = -1;
	struct stub_owner owner = {server, publish, open_trail, commands};
	struct target *target = NULL;
	struct trail_error *err = connect_stub(server, &stub);
	if (!err)
		err = stub_target_create(stub, server->isa, &owner, &target);
	if (err)
		return err;
	bool is_over;
	err = gdb_serve(target, client, client, server->notice, &is_over);
	target->ops->destroy(target);
	return err;
}

static bool set_client(struct vm_server *server, int client)
{
	HOLD_LOCK(&server->lock);
	server->client = client;
	return !server->is_ending;
}

static void *serve(void *context)
{
	struct vm_server *server = context;
	for (bool can_accept = true; can_accept && !server->is_ending;) {
		AUTO_CLOSE int client = -1;
		struct trail_error *err = rsp_listener_accept(&server->listener, &client);
		can_accept = !err;
		if (!err && set_client(server, client))
			err = serve_client(server, client);
		if (set_client(server, -1) && err)
			server->notice(trail_error_message(err));
		trail_error_destroy(err);
	}
	return NULL;
}

struct trail_error *vm_server_create(const char *address, enum trail_isa isa, gdb_notice_fn *notice,
				     struct vm_server **out)
{
	AUTO_FREE struct vm_server *server = malloc(sizeof(*server));
	if (!server)
		return error_no_memory();
	*server = (struct vm_server){.isa = isa,
				     .notice = notice,
				     .folder = FOLDER_TEMPLATE,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .client = -1};
	if (!mkdtemp(server->folder))
		return error_system(errno, "can't make a folder in /tmp for QEMU's socket");
	stpcpy(stpcpy(server->stub_path, server->folder), STUB_NAME);
	struct trail_error *err = rsp_listen(address, &server->listener);
	if (err)
		rmdir(server->folder);
	else
		*out = TAKE(server);
	return err;
}

const struct rsp_listener *vm_server_listener(const struct vm_server *server)
{
	return &server->listener;
}

const char *vm_server_stub_path(const struct vm_server *server)
{
	return server->stub_path;
}

void vm_server_start(struct vm_server *server, struct vm *vm)
{
	server->vm = vm;
	if (pthread_create(&server->thread, NULL, serve, server) != 0) {
		server->vm = NULL;
		server->notice("there is no thread to spare, so GDB can't connect");
	}
}

void vm_server_destroy(struct vm_server *server)
{
	if (!server)
		return;
	/* GDB can still be told how the guest ended. */
	pthread_mutex_lock(&server->lock);
	server->is_ending = true;
	shutdown(server->client, SHUT_RD);
	shutdown(server->listener.descriptor, SHUT_RDWR);
	pthread_mutex_unlock(&server->lock);
	if (server->vm)
		pthread_join(server->thread, NULL);
	rsp_listener_close(&server->listener);
	unlink(server->stub_path);
	rmdir(server->folder);
	free(server);
}
