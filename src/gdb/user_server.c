#include "gdb/user_server.h"

#include <signal.h>

#include "base/cleanup.h"
#include "gdb/stub_registers.h"

_Static_assert(STUB_REGISTERS_MAX <= USER_REGISTERS_MAX, "the plugin must have room for them all");

static void publish(void *context, const struct shared_experiment *experiment, bool is_new)
{
	struct user_tracing *tracing = &((struct user_server *)context)->settings->tracing;
	if (!is_new)
		return;
	tracing->experiment_id = experiment->id;
	tracing->pc_register = (uint32_t)experiment->layout->pc;
	for (size_t i = 0; i < experiment->layout->count; i++)
		tracing->register_sizes[i] = (uint8_t)experiment->layout->slots[i].size;
	SHARED_STORE(tracing->serial, tracing->serial + 1);
}

static void interrupt(void *context)
{
	kill(((struct user_server *)context)->pid, SIGINT);
}

static struct trail_error *check_tracing(void *context)
{
	if (((struct user_server *)context)->settings->can_trace)
		return NULL;
	return error_new(TRAIL_ERROR_UNSUPPORTED,
			 "tracepoints need Debian 12's build of qemu-user, version 7.2");
}

static void begin(struct user_debugger *debugger, const struct guest *guest, pid_t pid,
		  struct user_settings *settings)
{
	static const struct gdb_monitor_command no_commands[] = {{0}};
	struct user_server *self = (struct user_server *)debugger;
	self->settings = settings;
	self->pid = pid;
	stub_server_start(self->server, guest->isa,
			  &(struct stub_owner){.context = self,
					       .publish = publish,
					       .commands = no_commands,
					       .interrupt = interrupt,
					       .check_tracing = check_tracing,
					       .takes_one_client = true,
					       .collects_only_core = true});
}

void user_server_release(struct user_server *server)
{
	stub_server_destroy(TAKE(server->server));
}

static void end(struct user_debugger *debugger)
{
	user_server_release((struct user_server *)debugger);
}

struct trail_error *user_server_create(const char *address, gdb_notice_fn *notice,
				       struct user_server *out)
{
	struct trail_error *err = stub_server_create(address, notice, &out->server);
	if (!err)
		out->debugger =
			(struct user_debugger){stub_server_stub_path(out->server), begin, end};
	return err;
}
