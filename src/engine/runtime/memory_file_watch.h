/* A write to /proc/self/mem can change code that is not writable, which no block checks. */
#ifndef RUNTIME_MEMORY_FILE_WATCH_H
#define RUNTIME_MEMORY_FILE_WATCH_H

#include <stdint.h>

/* After each of the guest's calls, without the lock. `path` is its first, or empty. */
void memory_file_watch_call(uint64_t number, const uint64_t *arguments, const char *path,
			    long result);

#endif
