#include "gdb/stub_server.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "gdb/server.h"
#include "trail/lock.h"

#define FOLDER_TEMPLATE "/tmp/backtrail-XXXXXX"
#define STUB_NAME "/stub"
#define RETRY_MICROSECONDS 10000

struct stub_server {
	struct rsp_listener listener;
	enum trail_isa isa;
	gdb_notice_fn *notice;
	char folder[sizeof(FOLDER_TEMPLATE)];
	char stub_path[sizeof(FOLDER_TEMPLATE STUB_NAME)];
	struct stub_owner owner;
	struct target *target; /* it outlasts a connection, and so may its tracing */
	bool has_thread;
	pthread_t thread;

	pthread_mutex_t lock; /* guards the next two */
	_Atomic bool is_ending;
	int client;
};

/* QEMU may still be starting. */
static struct trail_error *connect_stub(struct stub_server *server, int *out)
{
	for (;;) {
		struct trail_error *err = rsp_connect(server->stub_path, out);
		if (!err || server->is_ending)
			return err;
		trail_error_destroy(err);
		usleep(RETRY_MICROSECONDS);
	}
}

static struct trail_error *serve_client(struct stub_server *server, int client)
{
	AUTO_CLOSE int stub = -1;
	struct trail_error *err = connect_stub(server, &stub);
	if (!err && !server->target)
		err = stub_target_create(server->isa, &server->owner, &server->target);
	if (err)
		return err;
	bool is_over;
	err = stub_target_connect(server->target, stub);
	if (!err)
		err = gdb_serve(server->target, client, client, server->notice, &is_over);
	stub_target_disconnect(server->target);
	return err;
}

static bool set_client(struct stub_server *server, int client)
{
	HOLD_LOCK(&server->lock);
	server->client = client;
	return !server->is_ending;
}

static void *serve(void *context)
{
	struct stub_server *server = context;
	for (bool can_accept = true; can_accept && !server->is_ending;) {
		AUTO_CLOSE int client = -1;
		struct trail_error *err = rsp_listener_accept(&server->listener, &client);
		can_accept = !err && !server->owner.takes_one_client;
		if (!err && set_client(server, client))
			err = serve_client(server, client);
		if (set_client(server, -1) && err)
			server->notice(trail_error_message(err));
		trail_error_destroy(err);
	}
	shutdown(server->listener.descriptor, SHUT_RDWR);
	return NULL;
}

struct trail_error *stub_server_create(const char *address, gdb_notice_fn *notice,
				       struct stub_server **out)
{
	AUTO_FREE struct stub_server *server = malloc(sizeof(*server));
	if (!server)
		return error_no_memory();
	*server = (struct stub_server){.notice = notice,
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

const struct rsp_listener *stub_server_listener(const struct stub_server *server)
{
	return &server->listener;
}

const char *stub_server_stub_path(const struct stub_server *server)
{
	return server->stub_path;
}

void stub_server_start(struct stub_server *server, enum trail_isa isa,
		       const struct stub_owner *owner)
{
	server->isa = isa;
	server->owner = *owner;
	server->has_thread = pthread_create(&server->thread, NULL, serve, server) == 0;
	if (!server->has_thread)
		server->notice("there is no thread to spare, so GDB can't connect");
}

void stub_server_destroy(struct stub_server *server)
{
	if (!server)
		return;
	/* GDB can still be told how the guest ended. */
	pthread_mutex_lock(&server->lock);
	server->is_ending = true;
	shutdown(server->client, SHUT_RD);
	shutdown(server->listener.descriptor, SHUT_RDWR);
	pthread_mutex_unlock(&server->lock);
	if (server->has_thread)
		pthread_join(server->thread, NULL);
	if (server->target)
		server->target->ops->destroy(server->target);
	rsp_listener_close(&server->listener);
	unlink(server->stub_path);
	rmdir(server->folder);
	free(server);
}
