#include "perf_map_target.h"

#include <stdlib.h>
#include <string.h>

#include "record/jit_names.h"

#define BLOCK_MARK 1

static void run_block(struct jit_names *names, uint8_t where, uint8_t what)
{
	uint8_t bytes[64];
	memset(bytes, what, sizeof(bytes));
	uint64_t address = (uint64_t)where * 16;
	uint64_t offset = jit_names_place(names, address, bytes, 1 + what % sizeof(bytes));
	if (offset % ANONYMOUS_LAYER_BYTES != address)
		abort();
}

size_t fuzz_perf_map(const uint8_t *data, size_t size)
{
	struct jit_names *names = jit_names_create();
	for (size_t i = 0; i < size; i++) {
		if (data[i] == BLOCK_MARK && size - i > 2) {
			run_block(names, data[i + 1], data[i + 2]);
			i += 2;
		} else {
			jit_names_add_text(names, (const char *)data + i, 1);
		}
	}

	size_t count;
	const struct code_name *given = jit_names_take(names, &count);
	for (size_t i = 0; i < count; i++) {
		if (!code_name_is_sound(&given[i]))
			abort();
		for (size_t j = 0; j < i; j++) {
			if (given[i].offset < given[j].offset + given[j].size &&
			    given[j].offset < given[i].offset + given[i].size)
				abort();
		}
	}
	jit_names_destroy(names);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_perf_map(data, size);
	return 0;
}
