/* --follow: reading a trail while it is being written.
 *
 * A command passes its `read` to reader_run_following(), and calls follow_run() from there. That
 * tells it of each part of the selection once, as the part arrives. */
#ifndef CLI_FOLLOW_H
#define CLI_FOLLOW_H

#include "analysis/pair_map.h"
#include "analysis/stack.h"
#include "cli/reader.h"
#include "trail/bytes.h"

/* One growth. The reader's own selections are all that has arrived, and its streams are new. */
struct growth {
	struct reader *reader;
	struct selection fresh; /* a range is empty if it has only new events */
	struct selection fresh_threads;
	struct stacks *stacks; /* keeps its snapshots from one growth to the next */
	bool is_first;
	bool is_last;
	bool has_new_symbols;	       /* all functions and names from earlier growths are gone */
	struct selection told_threads; /* only then: this growth's and all the earlier ones' */
	bool wants_another;	       /* set it to be called again soon, even if nothing arrives */
};

typedef struct trail_error *follow_fn(void *context, struct growth *growth);

/* Ends once the trail is complete, its writer is gone, or the user interrupts. A stream's growth
 * may repeat the events at the position where its last one ended. */
struct trail_error *follow_run(struct reader *reader, follow_fn *take, void *context);

/* The same for a reader of events alone. It misses none, but its growths may share instructions. */
struct trail_error *follow_run_events(struct reader *reader, follow_fn *take, void *context);

/* Tells those repeats from new events. Zero it before use, and rewind it at each growth. */
struct follow_echoes {
	struct pair_map by_stream;
	struct bytes_out latest;
};

bool follow_is_echo(struct follow_echoes *echoes, struct trail_position event);
void follow_echoes_rewind(struct follow_echoes *echoes);
void follow_echoes_release(struct follow_echoes *echoes);

/* Waits a little for a file to appear, and for as long as its writer has put no header in it. */
void follow_await_file(const char *path);

#define FOLLOW_OPTION \
	{ \
		"follow", \
			.help = "Go on showing the trail as it grows, until it is complete. With " \
				"--json, print one object on each line." \
	}

#endif
