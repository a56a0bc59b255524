#ifndef FUZZ_TRAIL_TARGET_H
#define FUZZ_TRAIL_TARGET_H

#include <stddef.h>
#include <stdint.h>

/* Reads the bytes as a trail in every way, and aborts if the library breaks a promise. Returns how
 * many runs it met. */
size_t fuzz_trail(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
