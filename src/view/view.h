/* What the viewer knows of a trail, and its answers to the page. docs/view.md has the design. */
#ifndef VIEW_VIEW_H
#define VIEW_VIEW_H

#include "analysis/code_counts.h"
#include "analysis/stack.h"
#include "base/json.h"

/* Deeper frames are counted, but not drawn. */
#define VIEW_DEPTH_MAX 256u

struct view_source {
	const struct trail *trail;
	struct symbols *symbols;
	const struct selection *threads;
	bool narrowed;
	/* Prints part of a line, from any thread. `result` is a system call's, or NULL. */
	void (*describe)(FILE *out, const struct trail_event *event, const int64_t *result);
	/* These are called only while the view is being created. */
	void (*damage)(void *context, struct trail_error *error);
	void *context;
	stacks_progress_fn *progress;
};

struct view;

/* Makes one pass over the selection. Borrows what `source` points to. */
struct trail_error *view_create(const struct view_source *source, struct view **out);

/* Accepts NULL. */
void view_destroy(struct view *view);

/* Each of these writes one JSON value. Different ones may run at once, but none twice at once. */

struct trail_error *view_put_overview(struct view *view, struct json_writer *json);

struct chart_request {
	uint64_t track;
	bool by_time;
	uint64_t from; /* times or positions */
	uint64_t to;
	uint64_t columns;
};

struct trail_error *view_put_chart(struct view *view, const struct chart_request *request,
				   struct json_writer *json);

/* The function table and the flame graph, of some positions in a track or, with NULL, of all. */
struct trail_error *view_put_totals(struct view *view, const struct chart_request *part,
				    struct json_writer *json);

/* A function's instructions and source, with counts. */
struct trail_error *view_put_listing(struct view *view, uint64_t id, struct json_writer *json);

/* The first events whose description holds the text, in any case. */
struct trail_error *view_put_events(struct view *view, const char *text, struct json_writer *json);

#endif
