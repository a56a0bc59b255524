/* Serves GDB for a machine that is being recorded: one at a time, on a thread of its own. */
#ifndef GDB_VM_SERVER_H
#define GDB_VM_SERVER_H

#include "gdb/client.h"
#include "qemu/vm.h"
#include "rsp/socket.h"

struct vm_server;

/* Listens at `address`, as rsp/socket.h takes it. */
struct trail_error *vm_server_create(const char *address, enum trail_isa isa, gdb_notice_fn *notice,
				     struct vm_server **out);

const struct rsp_listener *vm_server_listener(const struct vm_server *server);

/* Where QEMU's own server must listen. Only this user can reach it. */
const char *vm_server_stub_path(const struct vm_server *server);

void vm_server_start(struct vm_server *server, struct vm *vm);

/* Call it once QEMU has ended, and before vm_destroy(). Accepts NULL. */
void vm_server_destroy(struct vm_server *server);

#endif
