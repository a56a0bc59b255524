/* Finding the fields of Linux's task_struct with no symbols, by watching a boot.
 *
 * The first task is named "swapper". Its pid and tgid are the one adjacent pair of words that is 0
 * there, and 1 and 2 in the next two tasks: init and kthreadd. */
#ifndef QEMU_PLUGIN_SYSTEM_TASK_LAYOUT_H
#define QEMU_PLUGIN_SYSTEM_TASK_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TASK_BYTES 8192u

/* Zero it first. */
struct task_layout {
	unsigned tasks; /* seen so far, from the first */
	bool is_known;
	bool is_hopeless;
	size_t name_offset;				    /* once `tasks` is not 0 */
	size_t pid_offset;				    /* once `is_known` */
	uint8_t second_pids[TASK_BYTES / sizeof(uint32_t)]; /* 0 where it can't be */
};

/* Takes the start of each task that has not been seen before, as it first runs. */
void task_layout_learn(struct task_layout *layout, const uint8_t *task, size_t size);

#endif
