/* What the harness needs from its ISA. Each has a file of its own that defines these, and `_start`,
 * which calls harness_main() on a stack in the harness's own memory. */
#ifndef HARNESS_TARGET_H
#define HARNESS_TARGET_H

#include <stdbool.h>

#include "extract/harness/payload.h"

/* `initial_stack` is as the kernel left it. */
__attribute__((noreturn)) void harness_main(const uint64_t *initial_stack);

long target_call(long number, long a, long b, long c, long d, long e, long f);

/* The handler runs on the signal stack, with every signal blocked. */
typedef void target_handler(int number, void *info, void *context);
bool target_catch(int number, target_handler *handler);

/* Returns why the region can't run on this processor, or NULL. */
const char *target_prepare(const struct payload_registers *initial);

/* The processor's steadiest counter, once earlier instructions have finished. */
uint64_t target_cycles(void);

#define TARGET_TRAP_BYTES_MAX 4

/* Writes a trap over an instruction, and keeps what was there. Returns the trap's size. */
size_t target_set_trap(uint8_t *instruction, uint8_t kept[TARGET_TRAP_BYTES_MAX]);
void target_code_changed(const uint8_t *start, size_t size);

#define TARGET_JUMP_BYTES 5

/* Only x86-64 has this. It writes a jump over the `size` bytes of instructions at `site`, to code
 * that runs them so many times and then traps in their place. Returns the trap's address, or NULL.
 */
__attribute__((weak)) uint8_t *target_set_counter(uint8_t *site, size_t size, uint64_t passes);

/* It traps at once. */
void target_trap(void);

/* The rest take a signal's context. */

/* The address of the trap that raised the signal, or of the instruction that faulted. */
uint64_t target_stopped_at(const void *context, int number);
void target_set_pc(void *context, uint64_t pc);
void target_set_register(void *context, uint64_t number, uint64_t value);
void target_load(void *context, const struct payload_registers *registers);

/* The name of a register that differs, or NULL. */
const char *target_compare(const void *context, const struct payload_registers *registers);

#endif
