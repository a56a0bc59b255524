/* Names for code that no file describes, such as a JIT compiler's: the NAMES chunk. */
#ifndef TRAIL_CODE_NAMES_H
#define TRAIL_CODE_NAMES_H

#include <backtrail/trail.h>

#include "trail/bytes.h"

/* The path of a module that stands for an address space's code from no file. */
#define ANONYMOUS_MODULE "[anonymous]"

/* The path of a module whose only description is a kernel's list of symbols. */
#define KALLSYMS_MODULE "[kernel.kallsyms]"

/* In an anonymous module an offset is the address plus a multiple of this, which tells apart
 * functions that had one address in turn. */
#define ANONYMOUS_LAYER_BYTES (UINT64_C(1) << 47)

#define CODE_NAME_BYTES_MAX 1024u
#define MODULE_NAME_BYTES_MAX (256u << 20)

struct code_name {
	uint64_t offset; /* in the module */
	uint64_t size;	 /* at least 1 */
	const char *text;
};

struct code_names {
	struct code_name *items;
	size_t count;
	size_t capacity;
	struct bytes_out payloads; /* uint8_t *: what the texts point into */
};

bool code_name_is_sound(const struct code_name *name);
void code_names_encode(struct bytes_out *out, const struct code_name *names, size_t count);

/* Adds a module's names to `names`, which starts zeroed, in the file's order. On damage it keeps
 * those of the other chunks, so release it whatever the result. */
struct trail_error *trail_names_read(const struct trail *trail, uint32_t module,
				     struct code_names *names);
void code_names_release(struct code_names *names);

#endif
