#ifndef FUZZ_EXPRESSION_TARGET_H
#define FUZZ_EXPRESSION_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Takes the bytes as who-wrote's EXPRESSION. Returns whether that parsed. */
bool fuzz_expression(const uint8_t *data, size_t size);

#endif
