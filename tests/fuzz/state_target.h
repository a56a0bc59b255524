#ifndef FUZZ_STATE_TARGET_H
#define FUZZ_STATE_TARGET_H

#include <stddef.h>
#include <stdint.h>

/* Takes the bytes as the state of up to four threads, split at each 0xff 0xff, and walks their
 * schedule without running anything. Returns how many steps that had. */
size_t fuzz_state(const uint8_t *data, size_t size);

#endif
