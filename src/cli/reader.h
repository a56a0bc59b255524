/* What the commands with OPERANDS_TRAIL share: finding and opening the trail, the options --json,
 * --stream, --pid, --tid, --from and --to, and what to say about a trail that is cut short or
 * damaged. */
#ifndef CLI_READER_H
#define CLI_READER_H

#include "analysis/selection.h"
#include "cli/command.h"
#include "symbols/symbols.h"

struct reader {
	const struct arguments *arguments;
	const char *path;
	struct trail *trail;
	struct symbols *symbols; /* prints its own warnings */
	struct selection selection;
	struct selection threads; /* the same instructions by thread, as call stacks need them */
	bool narrowed;		  /* the user chose streams or a range */
	bool json;
	bool follows;
	bool damaged;			 /* as far as is known so far */
	struct trail_error *last_damage; /* private */
};

/* Opens the trail, calls `read`, prints its error if any, and returns the exit status. */
int reader_run(const struct arguments *arguments, struct trail_error *(*read)(struct reader *));

/* The same for --follow. It leaves selecting to follow_run(), which `read` calls. */
int reader_run_following(const struct arguments *arguments,
			 struct trail_error *(*read)(struct reader *));

/* Whether the options make sense for the trail, or with NULL, for any. */
struct trail_error *reader_check_request(const struct arguments *arguments,
					 const struct trail *trail);

/* Sets both selections anew. Fails with TRAIL_ERROR_RANGE if the trail lacks what was asked for. */
struct trail_error *reader_select(struct reader *reader);

void reader_report_problems(struct reader *reader);

/* Fails, saying so, if the trail has only samples. */
struct trail_error *reader_require_flow(const struct reader *reader);

/* The newest *.trail in the current folder. The caller frees the name. */
struct trail_error *reader_find_newest(char **out);

/* For a caller with no command line. Sets `trail` and `symbols` from `path`. Close the reader even
 * after a failure. */
struct trail_error *reader_open(struct reader *reader);
void reader_close(struct reader *reader);

/* For a trail that has gained modules. */
struct trail_error *reader_renew_symbols(struct reader *reader);

/* For damage that the command went on past: prints and destroys the error, and makes the exit
 * status a failure. Accepts NULL. */
void reader_note_damage(struct reader *reader, struct trail_error *error);

/* The same, as a callback whose context is the reader. */
void reader_take_damage(void *reader, struct trail_error *error);

/* The instructions between the selection's edges, to scale progress by. */
uint64_t reader_selected_length(const struct reader *reader);

#endif
