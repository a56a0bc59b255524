/* Logging what replay needs: see trail/state.h. Without `--state`, or once the state has ended,
 * all of this does nothing. Only the thread whose turn it is may log. */
#ifndef STATE_STATE_H
#define STATE_STATE_H

#include "engine/runtime/elf_image.h"
#include "engine/runtime/thread.h"
#include "isa/syscall_outputs.h"

extern bool state_is_on;

#define STATE_LOG(thread, kind, ...) \
	state_log(thread, kind, (const uint64_t[]){__VA_ARGS__}, \
		  sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t), NULL, 0)

/* log.c */

void state_log(struct thread *thread, enum state_kind kind, const uint64_t *fields, size_t count,
	       const void *data, size_t size);

/* As much of it as can be read. */
void state_log_memory(struct thread *thread, uint64_t address, uint64_t size,
		      enum state_writer writer);
void state_log_registers(struct thread *thread, enum state_kind kind, uint32_t mask);
void state_log_vectors(struct thread *thread);
void state_log_everything(struct thread *thread);

/* Before any entry that does not directly follow a system call or an observed instruction. */
void state_log_interrupt(struct thread *thread);

/* For good, in this address space. The flow goes on. */
void state_end(struct thread *thread, const char *why);

/* After waiting for a turn. If another thread has ended the state meanwhile, this tells replay how
 * far this one had got, by a turn that never comes. */
void state_log_missed_turn(struct thread *thread);

/* Once the state has ended, closes this thread's part in it, so that a new one can begin. */
void state_log_leaving(struct thread *thread);

/* life.c */

void state_begin_image(struct thread *thread);
void state_add_elf(struct thread *thread, int file, const struct elf_image *image);
void state_add_vdso(struct thread *thread, uint64_t address);
void state_finish_image(struct thread *thread);
void state_begin_thread(struct thread *thread);
void state_begin_fork(struct thread *thread, uint64_t tid_address);

/* If the calling thread is killed then, the kernel must be able to reach the lock. */
bool state_holds_robust_lock(void);

/* Its last words, while it still has its channel and before it takes the lock. */
void state_leave(struct thread *thread, bool ends_process);

/* What the kernel does for a thread after its turn, as when it exits. For the next to get one. */
void state_log_departure(struct thread *thread);

/* snapshot.c: a process that was attached to, or whose state begins again. */

bool state_note_mapping(const struct attached_mapping *mapping);
void state_forget_mappings(void);
void state_log_snapshot(struct thread *thread, uint64_t vdso);

/* observe.c */

/* The context is just after the instruction, which has `length` bytes. */
void state_observe(struct thread *thread, uint8_t kind, uint8_t length);

/* Of the memory operand of the instruction that the context is just after. */
uint64_t state_operand_address(const struct context *context, const uint8_t *code, uint8_t length);

/* A block has been translated from these bytes. Needs the lock. */
void state_note_code(uint64_t pc, const uint8_t *bytes, size_t size);

/* calls.c */

struct state_call {
	struct syscall_note note;
	uint32_t hash;
	bool is_known;
	uint64_t old_break;
};

/* Before the call is logged, with the registers as the instruction found them. */
void state_prepare_call(struct thread *thread, struct state_call *call, uint64_t number,
			uint64_t *arguments);

/* Just before the kernel. Returns false, with a result, if the call is not to be made. */
bool state_enter_call(struct thread *thread, const struct state_call *call, long *result);

/* Whether it failed only because memory was hidden, which it no longer is. */
bool state_should_retry(struct thread *thread, const struct state_call *call, long result);

void state_abandon_call(struct thread *thread);

/* With the registers as the call leaves them. */
void state_finish_call(struct thread *thread, const struct state_call *call, long result);
void state_finish_call_32(struct thread *thread, uint64_t number);

/* mappings.c */

void state_log_file(struct thread *thread, uint64_t start, uint64_t size, int file,
		    uint64_t offset);
void state_log_mapping_call(struct thread *thread, const struct state_call *call, long result);
void state_log_access(struct thread *thread, uint64_t start, uint64_t size);
void state_log_wiped(struct thread *thread);

#endif
