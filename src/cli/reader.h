/* What the commands with OPERANDS_TRAIL share: finding and opening the trail, the options --json,
 * --stream, --pid, --from and --to, and what to say about a trail that is cut short or damaged. */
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
	bool narrowed; /* the user chose streams or a range */
	bool json;
	bool damaged;			 /* as far as is known so far */
	struct trail_error *last_damage; /* private */
};

/* Opens the trail, calls `read`, prints its error if any, and returns the exit status. */
int reader_run(const struct arguments *arguments, struct trail_error *(*read)(struct reader *));

/* For a caller with no command line. Sets `trail` and `symbols` from `path`. Close the reader even
 * after a failure. */
struct trail_error *reader_open(struct reader *reader);
void reader_close(struct reader *reader);

/* For damage that the command went on past: prints and destroys the error, and makes the exit
 * status a failure. Accepts NULL. */
void reader_note_damage(struct reader *reader, struct trail_error *error);

/* The same, as a callback whose context is the reader. */
void reader_take_damage(void *reader, struct trail_error *error);

/* The instructions between the selection's edges, to scale progress by. */
uint64_t reader_selected_length(const struct reader *reader);

#endif
