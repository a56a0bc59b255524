/* Code that makes sure that a part of a block is still what was translated. */
#ifndef TRANSLATOR_CHANGE_CHECK_H
#define TRANSLATOR_CHANGE_CHECK_H

#include "engine/translator/emit.h"
#include "engine/translator/translate.h"

/* Compares the block's bytes from `from` to `to`, of `size` in all, and runs on if they are equal.
 * Returns the last of its other jumps: each one's distance holds the way back to the one before. */
uint8_t *change_check_emit(struct emitter *out, const struct block_source *source, size_t size,
			   size_t from, size_t to);

/* Makes those jumps come here. It runs on with the guest's flags, and rax and rcx in their slots.
 */
void change_check_emit_failure(struct emitter *out, uint8_t *last_jump);

/* If the instruction, which is no op, is one of a check's loads: where the check goes when it
 * fails. Otherwise NULL. Code that can't be read any more has changed too. */
const uint8_t *change_check_failure_of(const uint8_t *instruction);

#endif
