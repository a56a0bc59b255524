/* Exports that have each instruction's data addresses. */
#ifndef EXPORT_DATA_TRACES_H
#define EXPORT_DATA_TRACES_H

#include "analysis/data_walk.h"
#include "export/export.h"

/* A line for each access: the position, the instruction's address, R or W, the address, the size.
 */
struct trail_error *export_accesses(struct export_job *job);

/* ChampSim's 64-byte records, uncompressed. */
struct trail_error *export_champsim(struct export_job *job);

/* For both: walks the job's selection, counts the instructions, and stops if the output fails. */
struct trail_error *export_walk_data(struct export_job *job, data_visitor *visit, void *context);

#endif
