/* What /proc says of a process that is to be attached to. */
#ifndef RECORD_TARGET_H
#define RECORD_TARGET_H

#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"
#include "engine/attachment.h"

struct target {
	pid_t pid;
	uid_t owner;
	char **command; /* ends with NULL */
	char *words;
};

/* Fails, saying why, if it plainly can't be attached to. */
struct trail_error *target_examine(pid_t pid, struct target *out);
void target_release(struct target *target);

/* Says why ptrace gave `error`. */
struct trail_error *target_explain_refusal(const struct target *target, int error);

/* The number after "`key`:" in a task's status, or -1. `tid` may be the pid. */
long task_status_number(pid_t tid, const char *key);

/* The letter for its state, or 0 if it is gone. */
char task_state(pid_t tid);

bool task_catches(pid_t tid, int signal);

/* Its address, or 0. */
uint64_t task_vdso(pid_t tid);

/* Whether the process has the System V segment attached. */
bool process_has_segment(pid_t pid, int number);

/* target_mappings.c */

struct target_mappings {
	bool wants_all; /* in: else only those that are executable or shared */
	struct attached_mapping *items;
	size_t count;
	size_t capacity;
	uint64_t vdso;
};

/* `memory` is the task's /proc/TID/mem. The caller frees `items`, even after a failure. */
struct trail_error *target_read_mappings(pid_t tid, int memory, struct target_mappings *out);
struct trail_error *target_parse_mappings(FILE *maps, int memory, struct target_mappings *out);

#endif
