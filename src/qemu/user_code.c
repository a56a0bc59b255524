#include "qemu/user_code.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "qemu/user_shared.h"
#include "symbols/image.h"

struct placed_region {
	uint64_t bias; /* an address plus this is the offset in the file */
	uint32_t module;
	char *path; /* NULL with no module */
};

/* 0 unless it is an ELF file. */
static uint32_t add_module(struct store *store, struct user_file *file)
{
	struct trail_module module;
	struct trail_error *err = image_describe(file->path, &module);
	trail_error_destroy(err);
	if (err || module.file_size != file->size || module.modified != file->modified) {
		module = (struct trail_module){
			.path = file->path, .file_size = file->size, .modified = file->modified};
		if (!image_describe_start(file->start, sizeof(file->start), &module))
			return 0;
	}
	return store_add_module(store, &module);
}

static void add_region(struct user_code *code, uint64_t bias, uint32_t module, const char *path)
{
	char *copy = module ? strdup(path) : NULL;
	if ((module && !copy) ||
	    !ARRAY_RESERVE(code->regions, code->region_capacity, code->region_count + 1)) {
		free(copy);
		store_fail(code->drain.space.store, error_no_memory());
		return;
	}
	code->regions[code->region_count++] = (struct placed_region){bias, module, copy};
}

bool user_code_take_record(struct code_drain *drain, const struct drained_record *record)
{
	struct user_region region;
	if (record->kind != USER_REGION || record->size < sizeof(region))
		return false;
	memcpy(&region, record->bytes, sizeof(region));
	struct user_file file = {0};
	size_t rest = record->size - sizeof(region);
	memcpy(&file, record->bytes + sizeof(region), rest < sizeof(file) ? rest : sizeof(file));
	file.path[sizeof(file.path) - 1] = '\0';
	add_region((struct user_code *)drain, region.offset - region.address,
		   *file.path ? add_module(drain->space.store, &file) : 0, file.path);
	return true;
}

void user_code_locate(struct code_drain *drain, const struct shared_block *head,
		      struct trail_block *block)
{
	const struct user_code *code = (struct user_code *)drain;
	if (head->tag - 1 < code->region_count && code->regions[head->tag - 1].module) {
		block->module = code->regions[head->tag - 1].module;
		block->module_offset = head->address + code->regions[head->tag - 1].bias;
	} else {
		anonymous_code_place(&drain->space.anonymous, drain->space.id, block);
	}
}

bool user_code_inherit(struct user_code *code, const struct user_code *parent, size_t regions)
{
	if (regions > parent->region_count)
		return false;
	for (const struct placed_region *at = parent->regions; at < parent->regions + regions; at++)
		add_region(code, at->bias, at->module, at->path);
	return true;
}

bool user_code_describe(struct user_code *code, struct trail_event *event)
{
	size_t index = (size_t)event->map.module - 1;
	if (index >= code->region_count)
		code_drain_run(&code->drain);
	if (index >= code->region_count)
		return false;
	const struct placed_region *region = &code->regions[index];
	event->map.module = region->module;
	event->map.offset = region->module ? event->map.address + region->bias : 0;
	event->text = event->kind == TRAIL_EVENT_MAP ? region->path : NULL;
	return true;
}

void user_code_close(struct user_code *code)
{
	code_drain_close(&code->drain);
	for (size_t i = 0; i < code->region_count; i++)
		free(code->regions[i].path);
	free(code->regions);
}
