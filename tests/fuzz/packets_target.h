#ifndef FUZZ_PACKETS_TARGET_H
#define FUZZ_PACKETS_TARGET_H

#include "rsp/payload.h"

/* Serves these bytes, as they are, from a made-up target. It has the threads 7.7 and 7.8, and a
 * page at 0x1000. Adds each reply to `replies`, with a newline. */
void packets_serve(const void *bytes, size_t size, struct rsp_buffer *replies);

/* Takes the bytes as they are, and then as lines that are each a packet's payload. Returns whether
 * none of those lines got an error. */
bool fuzz_packets(const uint8_t *data, size_t size);

#endif
