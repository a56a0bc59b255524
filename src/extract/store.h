/* Regions, their invocations, clusters and captures, in the database. Each call that adds is one
 * transaction, so an interrupted run leaves whole ones. */
#ifndef EXTRACT_STORE_H
#define EXTRACT_STORE_H

#include "analysis/database.h"
#include "extract/clusters.h"
#include "extract/extraction.h"

struct trail_error *store_open(const char *path, const struct region_source *source,
			       struct database **out);

/* `clustering` may be NULL. Gives the id of the rule's row. */
struct trail_error *store_add_regions(struct database *store, const struct region_rule *rule,
				      const struct regions *regions,
				      const struct clustering *clustering, uint64_t *id);

struct trail_error *store_add_capture(struct database *store, uint64_t rule_id,
				      const struct benchmark *benchmark,
				      const struct capture *capture);

/* The next invocation's id after `after` that has a capture, within a rule unless that is 0. 0 if
 * there is none. */
uint64_t store_next_capture(struct database *store, uint64_t rule_id, uint64_t after);

/* Release `capture`, which starts zeroed, even after a failure. */
struct trail_error *store_load_capture(struct database *store, uint64_t id,
				       struct benchmark *benchmark, struct capture *capture);

#endif
