/* Serves GDB in front of QEMU's own stub: one at a time, on a thread of its own. */
#ifndef GDB_STUB_SERVER_H
#define GDB_STUB_SERVER_H

#include "gdb/client.h"
#include "gdb/stub_target.h"
#include "rsp/socket.h"

struct stub_server;

/* Listens at `address`, as rsp/socket.h takes it. */
struct trail_error *stub_server_create(const char *address, gdb_notice_fn *notice,
				       struct stub_server **out);

const struct rsp_listener *stub_server_listener(const struct stub_server *server);

/* Where QEMU's stub must listen. Only this user can reach it. */
const char *stub_server_stub_path(const struct stub_server *server);

/* Copies `owner`. */
void stub_server_start(struct stub_server *server, enum trail_isa isa,
		       const struct stub_owner *owner);

/* Call it once QEMU has ended, and while the owner's context lasts. Accepts NULL. */
void stub_server_destroy(struct stub_server *server);

#endif
