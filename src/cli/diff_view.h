/* What `diff` prints. */
#ifndef CLI_DIFF_VIEW_H
#define CLI_DIFF_VIEW_H

#include "analysis/diff.h"
#include "cli/reader_list.h"

/* A list of lines is cut to this many in text. */
#define DIFF_LINES_SHOWN 12

struct comparison {
	struct reader readers[2];
	struct diff_run runs[2];
	struct code_counts counts[2];
	struct shared_code code;
	struct pair_map builds;
	struct diff_pair *pairs;
	size_t pair_count;
	struct diff_parting *partings; /* of one pair after another */
	size_t parting_count;
	bool has_more; /* partings than were asked for, in some pair */
	struct diff_exclusive *exclusive[2];
	size_t exclusive_count[2];
	bool differs;
};

struct trail_error *comparison_print(const struct comparison *comparison, size_t most_functions);
struct trail_error *comparison_put(const struct comparison *comparison);

struct source_line {
	const char *file;
	uint32_t line;
};

/* The distinct lines of that code, in order. The caller frees them. NULL if memory runs out. */
struct source_line *comparison_lines(const struct comparison *comparison, int side,
				     const struct diff_exclusive *exclusive, size_t *count);

/* `trails` are in the order that `code` got them. */
struct trail_error *ranking_show(const struct shared_code *code, const struct trail_list *trails,
				 const struct diff_suspect *suspects, size_t count, bool as_json);

#endif
