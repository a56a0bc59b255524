#include "hardware/resumption.h"

#include <search.h>
#include <string.h>

#include "base/cleanup.h"

struct known_task {
	uint64_t key[3];
	struct resumption resumption;
};

static int compare_entries(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(((struct known_task *)NULL)->key));
}

void resumptions_release(struct resumptions *resumptions)
{
	tdestroy(resumptions->tree, free);
}

struct resumption *resumption_of(struct resumptions *resumptions, const struct task *task,
				 uint32_t stream)
{
	bool has_id = task->tid || task->address_space;
	struct known_task wanted = {.key = {has_id ? task->tid : (uint64_t)stream << 32,
					    task->tid ? 0 : task->address_space, task->guest}};
	struct known_task **found = tfind(&wanted, &resumptions->tree, compare_entries);
	if (!found) {
		struct known_task *added = malloc(sizeof(*added));
		found = added ? tsearch(memcpy(added, &wanted, sizeof(wanted)), &resumptions->tree,
					compare_entries)
			      : NULL;
		if (!found) {
			free(added);
			return NULL;
		}
	}
	/* After exec, it starts afresh. */
	struct resumption *resumption = &(*found)->resumption;
	if (resumption->space != task->space)
		*resumption = (struct resumption){.space = task->space};
	return resumption;
}

void resumption_forget(struct resumptions *resumptions, const struct task *task, uint32_t stream)
{
	struct resumption *resumption = resumption_of(resumptions, task, stream);
	if (resumption)
		*resumption = (struct resumption){.space = task->space};
}
