#ifndef FUZZ_RULES_TARGET_H
#define FUZZ_RULES_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Takes the bytes as `match` does: as a model, or else as rules. Returns whether they were valid.
 */
bool fuzz_rules(const uint8_t *data, size_t size);

#endif
