/* What flow alone tells of a process's memory: the files that its code ran from, with their
 * read-only parts, and the recorded bytes of any other code.
 *
 * It covers the whole history, so that a breakpoint can be set in a library that is not loaded yet,
 * or no longer. Of files that had the same addresses in turn, one is shown at a time. */
#ifndef GDB_FLOW_IMAGE_H
#define GDB_FLOW_IMAGE_H

#include "analysis/stack.h"
#include "base/json.h"
#include "gdb/flow_threads.h"

struct flow_image;

/* Borrows the trail and the symbols. */
struct trail_error *flow_image_create(const struct trail *trail, struct symbols *symbols,
				      const struct flow_threads *threads, struct flow_image **out);

/* Accepts NULL. */
void flow_image_destroy(struct flow_image *image);

/* Shows the file that this code ran from. Returns whether the libraries changed. */
bool flow_image_show(struct flow_image *image, struct stack_place code);

/* Whether showing would change them: for any known file, or for this code's. */
bool flow_image_hides_any(const struct flow_image *image);
bool flow_image_hides(struct flow_image *image, struct stack_place code);

/* Gives how many of the leading bytes are known. `running` is the block at the pc, or NULL: code
 * that changed during the recording is known only there. */
size_t flow_image_read(struct flow_image *image, const struct trail_block *running,
		       uint64_t address, uint8_t *bytes, size_t size);

/* Each range that may ever be readable, as in a trace frame's description. */
void flow_image_list_memory(const struct flow_image *image, struct rsp_buffer *out);

/* See loose_code_put_functions() and unnamed_functions_put(). */
void flow_image_put_functions(struct flow_image *image, struct json_writer *json);

/* NULL if none of its files is a program. */
const char *flow_image_program(const struct flow_image *image);

void flow_image_auxv(const struct flow_image *image, const struct register_layout *layout,
		     struct rsp_buffer *out);

/* The list lasts until the next call. */
struct trail_error *flow_image_libraries(struct flow_image *image,
					 const struct target_library **out, size_t *count);

#endif
