#include "qemu/plugin/system/task_layout.h"

#include <string.h>

#include "base/array.h"
#include "base/little_endian.h"

#define NAME_BYTES 16
#define UNDECIDED 3

static bool find_name(const uint8_t *task, size_t size, size_t *offset)
{
	static const char names[][NAME_BYTES] = {"swapper", "swapper/0"};
	unsigned found = 0;
	for (size_t at = 0; at + NAME_BYTES <= size; at += sizeof(uint32_t)) {
		if (!memcmp(task + at, names[0], NAME_BYTES) ||
		    !memcmp(task + at, names[1], NAME_BYTES)) {
			*offset = at;
			found++;
		}
	}
	return found == 1;
}

/* The value that both words have, or UINT32_MAX. */
static uint32_t pair_at(const uint8_t *task, size_t size, size_t index)
{
	uint32_t pair[2];
	if (index * sizeof(uint32_t) + sizeof(pair) > size)
		return UINT32_MAX;
	memcpy(pair, task + index * sizeof(uint32_t), sizeof(pair));
	little_endian_fields(pair, "44");
	return pair[0] == pair[1] ? pair[0] : UINT32_MAX;
}

void task_layout_learn(struct task_layout *layout, const uint8_t *task, size_t size)
{
	if (layout->is_known || layout->is_hopeless)
		return;
	if (!layout->tasks && !find_name(task, size, &layout->name_offset))
		return;

	unsigned candidates = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(layout->second_pids); i++) {
		uint8_t *second = &layout->second_pids[i];
		uint32_t pid = pair_at(task, size, i);
		if (layout->tasks == 0)
			*second = pid == 0 && i * sizeof(pid) < layout->name_offset ? UNDECIDED : 0;
		else if (layout->tasks == 1)
			*second = *second && (pid == 1 || pid == 2) ? (uint8_t)pid : 0;
		else if (layout->tasks == 2 ? pid != 3u - *second : pid <= 2 || pid == UINT32_MAX)
			*second = 0;
		if (*second) {
			candidates++;
			layout->pid_offset = i * sizeof(pid);
		}
	}
	layout->tasks++;
	layout->is_hopeless = !candidates;
	layout->is_known = candidates == 1 && layout->tasks >= 3;
}
