#ifndef FUZZ_HTTP_TARGET_H
#define FUZZ_HTTP_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Takes the bytes as the head of a request to the viewer. Returns whether that parsed. */
bool fuzz_http(const uint8_t *data, size_t size);

#endif
