/* Which modules `record --module` keeps. Any thread may use it. */
#ifndef RECORD_MODULE_FILTER_H
#define RECORD_MODULE_FILTER_H

#include <backtrail/code.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct module_filter;

/* Borrows `names`, which ends with NULL. */
struct trail_error *module_filter_create(char *const *names, struct module_filter **out);

/* Accepts NULL. */
void module_filter_destroy(struct module_filter *filter);

/* Comes before any block of the module. */
struct trail_error *module_filter_meet(struct module_filter *filter, uint32_t id, const char *path);

bool module_filter_keeps(struct module_filter *filter, uint32_t id);

/* Whether it would keep code that came from no file. */
bool module_filter_wants_anonymous(const struct module_filter *filter);

/* Gives the blocks that are left out a count of 0, so that they are not stored. `anonymous` is
 * their space's module for code from no file. */
void module_filter_empty_blocks(struct module_filter *filter, uint32_t anonymous,
				struct trail_block *blocks, size_t count);

/* Tells of each name that no module had. */
void module_filter_report(const struct module_filter *filter, void (*notify)(const char *message));

/* Whether a user who typed `name` means the module at `path`, going by the text alone. */
bool module_name_matches(const char *name, const char *path);

#endif
