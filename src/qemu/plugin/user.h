/* The half of the plugin for qemu-user, where each guest thread is a thread of QEMU's.
 *
 * Entering a block logs all of it, and nothing more runs for its instructions. That word is
 * corrected if the block turns out to be left early, or to end in a conditional return that fell
 * through. Either is known by the time that the thread arrives somewhere else.
 *
 * QEMU tells plugins of neither early exits nor signals, but it calls the C library for both: it
 * leaves a block by siglongjmp, and works out a handler's mask with sigorset. So we listen there.
 */
#ifndef QEMU_PLUGIN_USER_H
#define QEMU_PLUGIN_USER_H

#include <signal.h>

#include "qemu/plugin/blocks.h"
#include "qemu/user_shared.h"

#define USER_NAME_BYTES 16
#define USER_NOWHERE UINT64_MAX /* an address that is not known */

struct user_process {
	const struct guest *guest;
	struct user_settings *settings;
	char program[PATH_BYTES];
	uintptr_t guest_base; /* where guest address 0 is in QEMU */
	/* Registers can be read between callbacks. Otherwise each instruction that can fault says
	 * when it starts, which is slower. */
	bool sees_registers;
};

struct user_thread {
	struct shared_log *log; /* NULL if it is not recorded */
	const struct plugin_block *undecided;
	uint64_t left_at; /* the pc at the latest longjmp, if it has not arrived anywhere since */
	unsigned flushes_when_left;
	uint64_t started;    /* without `sees_registers`: the instruction that would be to blame */
	uint64_t after_call; /* where its latest system call returns to */
	bool in_call;
	char name[USER_NAME_BYTES];
};

extern struct user_process user;
extern __thread struct user_thread user_thread;

/* user_flow.c */

bool user_flow_install(void);
void user_flow_instrument(struct api_tb *tb);

/* Gives the calling thread a log, or none. */
void user_use_log(struct shared_log *log);

/* The thread's next instruction is at `address`: settles all that was waiting to know. */
void user_arrive(uint64_t address);

/* Brings the log's count up to date, and has the next block call user_arrive(). Call one of the two
 * before touching the log. */
void user_await_arrival(void);

/* The block that was entered last ran to its end, or else as far as `left_at`. */
void user_complete_block(void);
bool user_abandon_block(void); /* returns whether that was inside it */

/* Forgets `left_at`, if that is a transfer at the end of the block. */
void user_acquit_transfer(void);

/* Where the block that was entered last leads, if its code alone says so. */
uint64_t user_certain_successor(void);

/* user_signals.c */

bool user_signals_install(void);
void user_signals_arrive(uint64_t address);
void user_signals_note_leaving(void); /* before a longjmp */
bool user_signals_saw_fault(void);    /* since the last arrival */
void user_signals_note_action(uint64_t number, uint64_t action);
void user_signals_note_return(void);
void user_signals_end_thread(void);

/* user_calls.c */

void user_calls_install(void);

/* user_tasks.c */

bool user_tasks_install(void);

/* Makes the calling thread the writer of a log that was claimed for it. */
void user_task_start(struct shared_log *log);
void user_task_log_context(void);

/* Before and after clone. */
void user_task_prepare(bool is_thread);
bool user_task_conclude(int64_t result); /* returns whether this is the child */

/* Lets go of the log, leaving it in this state. */
void user_task_release(enum shared_log_state state);

/* user_exec.c: returns only if QEMU is to make the call itself. */

void user_exec(const char *path, uint64_t arguments, uint64_t environment);

/* user_memory.c */

const void *user_host_address(uint64_t address);

/* Returns how many bytes could be read. */
size_t user_read(uint64_t address, void *out, size_t size);
bool user_read_word(uint64_t address, uint64_t *out);

/* Returns false, with what there was, if it is unreadable or does not fit. */
bool user_read_string(uint64_t address, char *out, size_t room);

/* Fills in the tag and the generation of a block that is about to run. */
void user_place_block(struct shared_block *head);
void user_forget_regions(uint64_t address, uint64_t size);

/* Around a fork. The first returns how many there have been. */
uint32_t user_regions_lock(void);
void user_regions_unlock(void);

/* user_registers.c. These number them as isa_register_name() does. */

/* Call it from a translation. Returns whether they can be read between callbacks. */
bool user_registers_find(void);
bool user_read_register(size_t index, uint64_t *out);

bool user_write_pc(uint64_t pc);

/* Returns how many: 0 if they can't be read. */
uint32_t user_read_registers(uint64_t out[TRAIL_REGISTERS_MAX]);
void user_registers_end_thread(void);

/* By GDB's number, in the guest's byte order; empty if unknown. It lasts until the next. */
const struct api_array *user_read_stub_register(int number);

/* user_data.c */

void user_data_instrument(struct api_insn *insn, size_t index_in_block);

/* Once the open run is final. */
void user_data_flush(void);
void user_data_end_thread(void);

/* user_tracepoints.c */

/* Returns whether this QEMU can have any. */
bool user_tracepoints_install(void);
void user_tracepoints_instrument(struct api_tb *tb);

/* While QEMU flushes its translations. */
void user_tracepoints_follow_settings(void);

/* In a forked child. */
void user_tracepoints_leave(void);

#endif
