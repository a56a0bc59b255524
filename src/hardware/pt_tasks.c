#include "hardware/pt_tasks.h"

#include <stdio.h>

#include "base/array.h"
#include "base/text.h"
#include "trail/lock.h"

/* A PIP lacks the low 5 bits of CR3, and outside PAE the next 7 are no part of the address. */
#define PAE_FLAGS UINT64_C(0x1f)
#define PAGE_FLAGS UINT64_C(0xfff)

/* For the values that some image names; the others are 0. */
struct known_task {
	uint64_t cr3;
	uint64_t vmcs;
	struct task task;
};

struct pt_tasks {
	struct builder *builder;
	const struct image_specs *specs;
	pthread_mutex_t lock; /* guards all below */
	struct known_task *known;
	size_t count;
	size_t capacity;
};

static bool names_cr3(const struct image_spec *spec, uint64_t cr3)
{
	return cr3 && ((spec->cr3 & ~PAE_FLAGS) == cr3 || (spec->cr3 & ~PAGE_FLAGS) == cr3);
}

static bool belongs(const struct image_spec *spec, const struct known_task *known)
{
	return (!spec->cr3 || names_cr3(spec, known->cr3)) &&
	       (!spec->vmcs || spec->vmcs == known->vmcs);
}

static unsigned specificity(const struct image_spec *spec)
{
	return (spec->cr3 ? 2u : 0u) + (spec->vmcs ? 1u : 0u);
}

/* Address spaces are numbered from 1, in the order in which the user first named them. */
static uint32_t number_of(const struct image_specs *specs, size_t index)
{
	uint32_t number = 0;
	for (size_t i = 0; i <= index; i++) {
		const struct image_spec *spec = &specs->items[i];
		size_t first = 0;
		while (specs->items[first].cr3 != spec->cr3 ||
		       specs->items[first].vmcs != spec->vmcs)
			first++;
		number += first == i && specificity(spec);
	}
	return number;
}

/* The more specific an image's assignment, the later it is mapped, so that it wins. The first of
 * the most specific names the task. */
static struct trail_error *fill(struct pt_tasks *tasks, struct known_task *known)
{
	struct task *task = &known->task;
	struct trail_error *err = space_create(tasks->builder, NULL, &task->space);
	for (unsigned level = 0; level < 4; level++) {
		bool is_named = false;
		for (size_t i = 0; i < tasks->specs->count && !err; i++) {
			const struct image_spec *spec = &tasks->specs->items[i];
			if (specificity(spec) != level || !belongs(spec, known))
				continue;
			err = image_spec_load(spec, tasks->builder, task->space);
			if (!is_named) {
				task->pid = level ? number_of(tasks->specs, i) : 0;
				snprintf(task->name, sizeof(task->name), "%s",
					 text_base_name(spec->path));
			}
			is_named = true;
		}
	}
	return err;
}

static struct trail_error *find_known(struct pt_tasks *tasks, struct known_task wanted,
				      struct task *out)
{
	HOLD_LOCK(&tasks->lock);
	size_t at = 0;
	while (at < tasks->count &&
	       (tasks->known[at].cr3 != wanted.cr3 || tasks->known[at].vmcs != wanted.vmcs))
		at++;
	if (at == tasks->count) {
		if (!ARRAY_RESERVE(tasks->known, tasks->capacity, at + 1))
			return error_no_memory();
		struct trail_error *err = fill(tasks, &wanted);
		if (err)
			return err;
		tasks->known[tasks->count++] = wanted;
	}
	*out = tasks->known[at].task;
	return NULL;
}

/* A VMCS stays loaded in the host. Only a PIP tells the two apart, so with none, or where an image
 * names both values, it is the guest. */
static uint64_t guest_of(const struct image_specs *specs, struct pt_paging paging)
{
	bool is_named = false;
	for (const struct image_spec *spec = specs->items; spec < specs->items + specs->count;
	     spec++) {
		if (names_cr3(spec, paging.cr3) && !spec->vmcs && !paging.in_guest)
			return 0;
		is_named |= names_cr3(spec, paging.cr3) && spec->vmcs == paging.vmcs;
	}
	return paging.in_guest || !paging.cr3 || is_named ? paging.vmcs : 0;
}

struct trail_error *pt_tasks_find(void *context, struct pt_paging paging, struct task *out)
{
	struct pt_tasks *tasks = context;
	uint64_t guest = guest_of(tasks->specs, paging);
	struct known_task wanted = {0};
	for (size_t i = 0; i < tasks->specs->count; i++) {
		if (names_cr3(&tasks->specs->items[i], paging.cr3))
			wanted.cr3 = paging.cr3;
		if (tasks->specs->items[i].vmcs == guest)
			wanted.vmcs = guest;
	}
	struct trail_error *err = find_known(tasks, wanted, out);
	if (err)
		return err;
	out->address_space = paging.cr3;
	out->guest = guest;
	return NULL;
}

struct trail_error *pt_tasks_create(struct builder *builder, const struct image_specs *specs,
				    struct pt_tasks **out)
{
	struct space *trial = NULL;
	struct trail_error *err = space_create(builder, NULL, &trial);
	for (size_t i = 0; i < specs->count && !err; i++)
		err = image_spec_load(&specs->items[i], builder, trial);
	if (err)
		return err;
	struct pt_tasks *tasks = malloc(sizeof(*tasks));
	if (!tasks)
		return error_no_memory();
	*tasks = (struct pt_tasks){.builder = builder, .specs = specs};
	pthread_mutex_init(&tasks->lock, NULL);
	*out = tasks;
	return NULL;
}

void pt_tasks_destroy(struct pt_tasks *tasks)
{
	if (!tasks)
		return;
	pthread_mutex_destroy(&tasks->lock);
	free(tasks->known);
	free(tasks);
}
