/* OpenCSD, which is loaded only when it is needed: it brings the C++ runtime with it. */
#ifndef HARDWARE_CORESIGHT_LIBRARY_H
#define HARDWARE_CORESIGHT_LIBRARY_H

#include <opencsd/c_api/opencsd_c_api.h>

#include "hardware/coresight.h"

struct coresight_tree {
	dcd_tree_handle_t handle;
	__typeof__(ocsd_dt_process_data) *process;
};

/* Fails, saying what to install, if OpenCSD is missing. */
struct trail_error *coresight_library_load(void);

/* A decoder for one unit's bytes. Both functions are given `context`. */
struct trail_error *coresight_tree_create(const struct coresight_unit *unit, FnTraceElemIn take,
					  Fn_MemAcc_CB read, void *context,
					  struct coresight_tree *out);

/* Accepts a zeroed one. */
void coresight_tree_destroy(struct coresight_tree *tree);

#endif
