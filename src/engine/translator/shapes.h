/* Remembers what Zydis said of common instructions, since asking it is half the cost of
 * translating.
 *
 * Instructions have the same shape if they differ only in their registers, address and immediate.
 * The first of each shape teaches its kind and the size of its immediate. Not thread-safe. */
#ifndef TRANSLATOR_SHAPES_H
#define TRANSLATOR_SHAPES_H

#include "engine/translator/decode.h"

/* Both may read INSN_BYTES_MAX bytes. The first fails for a shape that has not been learned, and
 * for an instruction that may use r11. */
bool shapes_decode(const uint8_t *bytes, struct insn *out);
void shapes_learn(const struct insn *insn);

/* In decode.c: like decode_insn(), but it always asks Zydis. */
enum decode_status decode_insn_afresh(const uint8_t *bytes, size_t available, struct insn *out);

#endif
