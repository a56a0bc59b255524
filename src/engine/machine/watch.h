/* Watching one range of memory: see engine/watch_protocol.h. */
#ifndef MACHINE_WATCH_H
#define MACHINE_WATCH_H

#include "engine/runtime/cache.h"
#include "engine/translator/watch_filter.h"

/* NULL unless there is one. */
const struct watch *machine_watch(void);

/* Takes ORDER_WATCH's fields. */
bool machine_set_watch(const uint64_t *fields);

/* After EXIT_WATCH. Returns whether the thread may go on at `host_pc`; otherwise it needs a block.
 */
bool machine_watch_instruction(struct thread *thread, const struct exit *exit);

/* Before a state entry is applied. */
void machine_watch_entry(struct thread *thread, uint8_t kind, const uint64_t *fields, size_t size);

#endif
