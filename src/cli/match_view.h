/* What `match` prints, as it is found. */
#ifndef CLI_MATCH_VIEW_H
#define CLI_MATCH_VIEW_H

#include "analysis/normal_model.h"
#include "analysis/rules.h"
#include "base/json.h"
#include "cli/reader.h"

struct match_view {
	struct reader *reader;
	bool is_quiet;
	bool names_trail;
	bool shows_stacks;
	struct stacks *stacks;	   /* its own, since the walk is using another; made when needed */
	struct json_writer json;   /* if the reader asks for that */
	struct pair_map described; /* the rules whose descriptions were shown */
};

struct match_score {
	uint64_t seen[FEATURE_KINDS];
	uint64_t fresh[FEATURE_KINDS];
	uint64_t total; /* of the fresh ones */
	uint64_t tolerance;
};

/* `key` names the list in JSON. */
void match_view_start(struct match_view *view, const char *key);
struct trail_error *match_view_match(struct match_view *view, const struct rule_match *match);
struct trail_error *match_view_feature(struct match_view *view, const struct feature *feature);

/* Call it before the trail is refreshed. */
void match_view_let_go(struct match_view *view);

/* `score` is NULL for rules. */
void match_view_finish(struct match_view *view, const struct match_score *score);

#endif
