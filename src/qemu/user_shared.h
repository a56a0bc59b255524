/* What the recorder and the plugin tell each other in user mode.
 *
 * A thread's log is claimed by its creator, which announces it in its own log before the thread
 * exists. So the recorder knows every thread's parent and birthplace, whoever is killed when. A log
 * is CLAIMED again while its thread starts another QEMU for an exec. The plugin takes `log=N` and
 * `code=N` as arguments, and `exec=1,mask=BITS` after an exec. */
#ifndef QEMU_USER_SHARED_H
#define QEMU_USER_SHARED_H

#include "qemu/guests.h"
#include "qemu/shared.h"

#define USER_CALLS_MAX 512
#define USER_REGISTERS_MAX 128
#define USER_FILE_START_BYTES 2048
#define USER_NO_LOG UINT32_MAX

enum user_kind {
	USER_REGION = SHARED_USER_KINDS, /* in a code log: struct user_region, then any user_file */
	USER_SPAWN,			 /* struct user_spawn */
	USER_NEW_SPACE,			 /* a uint32_t: its code log */
};

/* A mapped file as it was when its code first ran. The recorder looks later, and by then the path
 * may name another. */
struct user_file {
	uint64_t size; /* 0 if it had been deleted or replaced */
	uint64_t modified;
	uint8_t start[USER_FILE_START_BYTES]; /* linkers put the build id here */
	char path[PATH_BYTES];		      /* the record ends with its last letter */
};

/* Regions count from 1 in each space, and go on counting in a fork. A block's tag is its region's
 * number, and so is the `module` of a MAP or an UNMAP event. */
struct user_region {
	uint64_t address;
	uint64_t size;
	uint64_t offset;
};

struct user_spawn {
	uint32_t log;
	uint32_t code_log; /* USER_NO_LOG for a thread */
	uint32_t blocks;   /* that a fork inherits */
	uint32_t regions;
};

/* The system calls that the plugin must understand. */
enum user_role {
	ROLE_NONE,
	ROLE_CLONE,
	ROLE_FORK,
	ROLE_EXECVE,
	ROLE_EXECVEAT,
	ROLE_EXIT,
	ROLE_MMAP,
	ROLE_OLD_MMAP, /* its arguments are in memory */
	ROLE_MUNMAP,
	ROLE_MREMAP,
	ROLE_PRCTL,
	ROLE_SIGACTION,
	ROLE_SIGRETURN,
};

struct user_call {
	uint8_t role;
	uint8_t path_argument; /* from 1, or 0 */
};

struct user_guest {
	char qemu[PATH_BYTES]; /* "" if it is not installed */
	struct user_call calls[USER_CALLS_MAX];
};

/* The recorder changes it only while QEMU is stopped for GDB. */
struct user_tracing {
	int experiment_id; /* a System V segment with a struct agent_experiment */
	uint32_t serial;   /* of that, from 1 */
	uint32_t pc_register;
	/* By GDB's numbers. A frame holds them end to end. */
	uint8_t register_sizes[USER_REGISTERS_MAX];
};

struct user_settings {
	bool logs_data;
	bool has_debugger;
	bool can_trace; /* the plugin's answer to that */
	struct user_tracing tracing;
	char plugin_option[2 * PATH_BYTES];
	char sysroot[PATH_BYTES]; /* the first program's */
	struct user_guest guests[GUEST_COUNT];
};

_Static_assert(sizeof(struct user_settings) <= sizeof(((struct shared_arena *)0)->settings), "fit");

static inline struct user_settings *user_settings_of(struct shared_arena *arena)
{
	return (struct user_settings *)arena->settings;
}

#endif
