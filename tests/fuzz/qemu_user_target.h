#ifndef FUZZ_QEMU_USER_TARGET_H
#define FUZZ_QEMU_USER_TARGET_H

#include "recorder_targets.h"

/* The input is a program's file. It is also a 16-bit count of the words in a code log, those words,
 * and then a thread's log. Returns whether either was accepted. */
bool fuzz_qemu_user(const uint8_t *data, size_t size);

/* The logs alone, into a trail at `path`. Returns the recording's failure. */
struct trail_error *qemu_user_record_logs(const uint8_t *data, size_t size, const char *path);

#endif
