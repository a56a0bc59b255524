/* The flow of a cut. Chunks that lie whole in a range are copied, and the others encoded again. */
#ifndef EXPORT_CUT_FLOW_H
#define EXPORT_CUT_FLOW_H

#include "export/cut_code.h"
#include "export/export.h"

struct cut_flow;

struct trail_error *cut_flow_create(struct export_job *job, struct cut_code *code,
				    struct trail_writer *writer, struct cut_flow **out);

/* Accepts NULL. */
void cut_flow_destroy(struct cut_flow *cut);

/* Names the blocks that the range needs. Reports damaged chunks, which are then left out. */
struct trail_error *cut_flow_plan(struct cut_flow *cut, struct selection_range range);

/* In the same order, once the code is written. `*end` is where the flow that it wrote ends. */
struct trail_error *cut_flow_write(struct cut_flow *cut, struct selection_range range,
				   uint64_t *end);

/* When the stream arrived there, measured or estimated. */
uint64_t cut_time_at(const struct trail *trail, struct trail_position at);

#endif
