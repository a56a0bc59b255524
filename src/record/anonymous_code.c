#include "record/anonymous_code.h"

static bool has_names(struct anonymous_code *code)
{
	if (!code->names)
		code->names = jit_names_create();
	return code->names;
}

void anonymous_code_add_text(struct anonymous_code *code, const uint8_t *text, size_t size)
{
	code->is_watched = true;
	if (has_names(code))
		jit_names_add_text(code->names, (const char *)text, size);
}

static void poll_file(struct anonymous_code *code)
{
	if (!code->is_watched && !code->has_polled && code->file.pid)
		perf_map_file_read(&code->file, code->names);
	code->has_polled = true;
}

void anonymous_code_place(struct anonymous_code *code, uint32_t space, struct trail_block *block)
{
	if (!has_names(code))
		return;
	/* The store would merge equal modules. */
	struct trail_module module = {.path = ANONYMOUS_MODULE, .file_size = space};
	if (!code->module)
		code->module = store_add_module(code->store, &module);
	poll_file(code);
	block->module = code->module;
	block->module_offset =
		jit_names_place(code->names, block->address, block->bytes, block->size);
}

void anonymous_code_store_names(struct anonymous_code *code)
{
	size_t count = 0;
	const struct code_name *names = code->module ? jit_names_take(code->names, &count) : NULL;
	if (count)
		store_add_names(code->store, code->module, names, count);
	code->has_polled = false;
}

void anonymous_code_finish(struct anonymous_code *code)
{
	if (code->module)
		poll_file(code);
	anonymous_code_store_names(code);
	jit_names_destroy(code->names);
	code->names = NULL;
}
