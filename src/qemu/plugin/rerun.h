/* The part of the plugin that captures regions while a program runs again: see rerun_protocol.h.
 * It needs the functions that Debian's QEMU 7.2 exports. */
#ifndef QEMU_PLUGIN_RERUN_H
#define QEMU_PLUGIN_RERUN_H

#include "qemu/plugin/user.h"
#include "qemu/rerun_protocol.h"

/* rerun_link.c. Any thread may send, and so may the handler of a fault in the guest's memory. */

void rerun_link_open(int descriptor);
void rerun_link_close(void); /* later notes are dropped */
void rerun_send(uint32_t kind, uint64_t address, uint64_t number, const void *tail, size_t size);
void rerun_flush(void);
bool rerun_receive(struct rerun_order *out);
__attribute__((noreturn)) void rerun_fail(const char *why);

/* One of QEMU's own symbols. It fails the rerun if that is absent. */
void *rerun_need(const char *name);

/* rerun_flow.c */

void rerun_flow_install(int argc, char **argv);
void rerun_flow_instrument(struct api_tb *tb);

/* Whether this is the part of an s390x `execute` that runs its target, which does not count. */
bool rerun_is_execute_target(const struct api_insn *insn);

/* rerun_others.c: threads other than the region's. */

/* Returns once each is waiting, or is in a system call. */
void rerun_others_hold(void);
void rerun_others_release(void);

/* They call these, which wait while they are held. */
void rerun_others_enter_block(void);
void rerun_others_enter_call(void);

/* In a forked child. */
void rerun_others_forget(void);

/* rerun_sharing.c */

void rerun_sharing_instrument(struct api_tb *tb);
void rerun_sharing_begin(unsigned cpu);
void rerun_sharing_end(void);

/* rerun_accesses.c */

void rerun_accesses_install(uint64_t harness);
void rerun_accesses_instrument(struct api_tb *tb);

/* rerun_pages.c */

struct rerun_pages {
	bool are_closed;
	_Atomic uint64_t offset; /* of the running block, in the region */
	uint32_t epoch;		 /* changes whenever they are closed */
};

extern struct rerun_pages rerun_pages;

/* From the region's thread. While they are closed, the first read and write of each is noted. */
void rerun_pages_close(void);
void rerun_pages_open(void);
void rerun_pages_fetch(uint64_t address);

/* rerun_registers.c. These work only at the start of a block, whose address they are given. */

void rerun_read_general(uint64_t pc, uint64_t out[RERUN_GENERAL_REGISTERS]);
void rerun_send_registers(uint32_t kind, uint64_t pc, uint64_t number);

#endif
