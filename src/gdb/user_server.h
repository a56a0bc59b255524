/* Serves GDB for a program that is being recorded under qemu-user. */
#ifndef GDB_USER_SERVER_H
#define GDB_USER_SERVER_H

#include "gdb/stub_server.h"
#include "qemu/user_record.h"

struct user_server {
	struct user_debugger debugger; /* for user_record_run() */
	struct stub_server *server;
	struct user_settings *settings;
	pid_t pid;
};

/* It must not move afterwards. */
struct trail_error *user_server_create(const char *address, gdb_notice_fn *notice,
				       struct user_server *out);

/* Accepts a zeroed one. */
void user_server_release(struct user_server *server);

#endif
