#ifndef TESTS_FUZZ_PT_TARGET_H
#define TESTS_FUZZ_PT_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The input is a byte for the processor's model, a byte of settings, 16 bits for the size of the
 * code, that code, and a trace. The code repeats through the 64 KiB from address 0. Aborts if
 * decoding fails, or if cutting the trace into jobs changes its result. True if anything ran. */
bool fuzz_pt(const uint8_t *data, size_t size);

/* The input is a PE file. True if its headers were accepted. */
bool fuzz_pe(const uint8_t *data, size_t size);

#endif
