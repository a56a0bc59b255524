/* How much memory this process can count on. */
#ifndef BASE_MEMORY_LIMIT_H
#define BASE_MEMORY_LIMIT_H

#include <stdint.h>

/* The machine's, or less if a control group limits it. */
uint64_t memory_limit(void);

/* The tightest limit of the groups that a file like /proc/self/cgroup lists, and of their parents,
 * in a tree like /sys/fs/cgroup. UINT64_MAX if there is none. */
uint64_t memory_limit_of_groups(const char *list_path, const char *tree);

#endif
