/* What GDB can do with a machine that is being recorded, beyond what QEMU's stub offers. */
#ifndef GDB_VM_SERVER_H
#define GDB_VM_SERVER_H

#include "gdb/stub_server.h"
#include "qemu/vm.h"

/* Destroy the server before the machine. */
void vm_server_start(struct stub_server *server, struct vm *vm, bool starts_running);

#endif
