/* Recorded code by its address, where no file gives it: a JIT compiler's, or a missing module's. */
#ifndef GDB_LOOSE_CODE_H
#define GDB_LOOSE_CODE_H

#include "base/json.h"
#include "rsp/payload.h"
#include "symbols/symbols.h"
#include "trail/chunks.h"

struct loose_block {
	uint64_t address;
	uint64_t reach; /* the highest end of this block and those before it */
	uint32_t space;
	uint32_t number;
	uint16_t size;
};

/* Start with {.trail = trail}, add the blocks, and then finish it. */
struct loose_code {
	const struct trail *trail;
	struct space_code *code;
	struct loose_block *blocks;
	size_t count;
	size_t capacity;
};

/* Returns false if memory ran out. */
bool loose_code_add(struct loose_code *loose, uint32_t space, uint32_t number,
		    const struct trail_block *block);
void loose_code_finish(struct loose_code *loose);
void loose_code_release(struct loose_code *loose);

/* From the address up to the next byte that it holds: 0 if it holds that one. */
uint64_t loose_code_distance(const struct loose_code *loose, uint64_t address);

/* False if it lacks the byte, or that changed during the recording. */
bool loose_code_read_byte(struct loose_code *loose, uint64_t address, uint8_t *out);

/* All that it holds, or one range, as in a trace frame's description. */
void loose_code_list(const struct loose_code *loose, struct rsp_buffer *out);
void loose_code_put_range(struct rsp_buffer *out, uint64_t address, uint64_t size);

/* Each of its functions that the trail has a name for, as an object; some may come twice. */
void loose_code_put_functions(struct loose_code *loose, struct symbols *symbols,
			      struct json_writer *json);

#endif
