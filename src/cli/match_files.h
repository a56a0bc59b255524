/* The files that `match` reads and writes, besides trails. */
#ifndef CLI_MATCH_FILES_H
#define CLI_MATCH_FILES_H

#include "analysis/normal_model.h"
#include "analysis/rules.h"

/* `name` is a model, a file of rules, a shipped rule, or "all". Fills in either the rules or the
 * model. Release both even after a failure. */
struct trail_error *match_load(const char *name, struct rules *rules, struct normal_model *model);

/* Leaves the model alone if there is no such file, or it is empty. */
struct trail_error *match_load_to_learn(const char *path, struct normal_model *model);

/* Replaces the file in one step. */
struct trail_error *match_save(const char *path, const struct normal_model *model);

#endif
