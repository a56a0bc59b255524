#include "base/memory_limit.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/cleanup.h"

/* "max" stands for no limit. */
static uint64_t read_limit(const char *path)
{
	char text[32] = "";
	FILE *file = fopen(path, "re");
	if (!file)
		return UINT64_MAX;
	uint64_t limit = fgets(text, sizeof(text), file) ? strtoull(text, NULL, 10) : 0;
	fclose(file);
	return limit ? limit : UINT64_MAX;
}

/* A container may see its own group as the root, so the parents count too. It shortens `group`. */
static uint64_t limit_of_group(const char *tree, bool is_version_1, char *group)
{
	uint64_t least = UINT64_MAX;
	for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
		char path[PATH_MAX];
		*end = '\0';
		snprintf(path, sizeof(path),
			 is_version_1 ? "%s/memory%s/memory.limit_in_bytes" : "%s%s/memory.max",
			 tree, group);
		uint64_t limit = read_limit(path);
		least = MIN(least, limit);
	}
	return least;
}

uint64_t memory_limit_of_groups(const char *list_path, const char *tree)
{
	FILE *list = fopen(list_path, "re");
	if (!list)
		return UINT64_MAX;
	uint64_t least = UINT64_MAX;
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	while (getline(&line, &capacity, list) > 0) {
		char *controllers = strchr(line, ':');
		bool is_version_1 = controllers && strncmp(controllers, ":memory:", 8) == 0;
		if (!is_version_1 && (!controllers || controllers[1] != ':'))
			continue;
		uint64_t limit =
			limit_of_group(tree, is_version_1, strchr(controllers + 1, ':') + 1);
		least = MIN(least, limit);
	}
	fclose(list);
	return least;
}

uint64_t memory_limit(void)
{
	uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t groups = memory_limit_of_groups("/proc/self/cgroup", "/sys/fs/cgroup");
	return MIN(machine, groups);
}
