/* Starting afresh. QEMU drops its translations when it is out of room, or when asked to.
 *
 * Each process that runs a library at a new address adds blocks, for as long as the guest runs. So
 * past a limit the blocks are dropped too, and the trail goes on in a new space. */
#ifndef QEMU_PLUGIN_SYSTEM_RENEWAL_H
#define QEMU_PLUGIN_SYSTEM_RENEWAL_H

#include "qemu/plugin/system/cpu.h"

/* `reinstall` is called after a request, when QEMU has also dropped all callbacks. */
void renewal_start(void (*reinstall)(api_id id));

/* On a CPU's thread. It happens once every CPU has finished its present block. */
void renewal_request(void);
void renewal_request_if_due(void);

/* QEMU calls it when it has dropped them, with no CPU running. */
void renewal_finish(api_id id);

#endif
