/* Puts an address space's code from no file in a module of its own, and stores its names. The
 * space's lock guards it. */
#ifndef RECORD_ANONYMOUS_CODE_H
#define RECORD_ANONYMOUS_CODE_H

#include "record/perf_map_file.h"
#include "record/store.h"

/* Set `store`, `file.since` and, once it is known, `file.pid`. The rest starts as zero. */
struct anonymous_code {
	struct store *store;
	struct perf_map_file file;
	struct jit_names *names;
	uint32_t module;
	bool is_watched; /* the runtime passes on the map's text, so the file is not read */
	bool has_polled; /* since names were last stored */
};

/* What the program wrote to its perf map. */
void anonymous_code_add_text(struct anonymous_code *code, const uint8_t *text, size_t size);

/* Gives a block that has no module its module and offset. */
void anonymous_code_place(struct anonymous_code *code, uint32_t space, struct trail_block *block);

/* Call it before the blocks are stored. */
void anonymous_code_store_names(struct anonymous_code *code);

/* Stores the last names, and frees everything. */
void anonymous_code_finish(struct anonymous_code *code);

#endif
