/* Spotting code that moves to another stack, or far along its own. */
#ifndef ISA_STACK_POINTER_H
#define ISA_STACK_POINTER_H

#include <backtrail/code.h>
#include <stdbool.h>

/* Whether the block may replace the stack pointer, as longjmp, unwinders and context switches do.
 * An epilogue that restores it from the frame pointer does not count. True for an instruction set
 * that this can't read. */
bool isa_may_load_stack_pointer(const struct trail_block *block);

#endif
