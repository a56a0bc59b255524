/* Passes on what the program writes to /tmp/perf-PID.map.
 *
 * The file has no times, and JIT compilers reuse addresses. So its text goes through the code ring,
 * where the recorder finds it in order with the blocks. */
#ifndef RUNTIME_PERF_MAP_WATCH_H
#define RUNTIME_PERF_MAP_WATCH_H

#include "engine/runtime/thread.h"

/* After each of the guest's calls, without the lock. `path` is its first, or empty. */
void perf_map_watch_call(const struct thread *thread, uint64_t number, const uint64_t *arguments,
			 const char *path, long result);

#endif
