/* The blocks, spaces and modules that a cut needs. They keep their numbers. */
#ifndef EXPORT_CUT_CODE_H
#define EXPORT_CUT_CODE_H

#include "export/export.h"
#include "trail/reader.h"
#include "trail/writer.h"

struct cut_code;

struct trail_error *cut_code_create(struct export_job *job, struct trail_writer *writer,
				    struct cut_code **out);

/* Accepts NULL. */
void cut_code_destroy(struct cut_code *code);

/* First name each block that is needed, by a number that must be intact or by an address. Then
 * write them all. */
struct trail_error *cut_code_need(struct cut_code *code, uint32_t space, uint32_t number);
struct trail_error *cut_code_need_address(struct cut_code *code, uint32_t space, uint64_t address);
struct trail_error *cut_code_write(struct cut_code *code);

/* After that, these write what has not been written yet. */
struct trail_error *cut_code_write_space(struct cut_code *code, uint32_t space);
struct trail_error *cut_code_write_module(struct cut_code *code, uint32_t module);

/* Writes a block that the trail lacks, under a number that the space has not used. */
struct trail_error *cut_code_add_block(struct cut_code *code, uint32_t space,
				       const struct trail_block *block, uint32_t *number);

/* Writes one of the trail's chunks as it is. */
struct trail_error *cut_copy_chunk(const struct trail *trail, const struct chunk *chunk,
				   struct trail_writer *writer);

/* The same for one that a trail can do without: if it is damaged, that is reported and it is left
 * out. */
struct trail_error *cut_copy_optional(struct export_job *job, const struct chunk *chunk,
				      struct trail_writer *writer);

#endif
