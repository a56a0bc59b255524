/* The -o of the commands that write one trail from another. */
#ifndef CLI_TRAIL_OUTPUT_H
#define CLI_TRAIL_OUTPUT_H

#include "cli/reader.h"
#include "record/trail_file.h"

/* Like reader_run(), but refuses --json if the trail goes to standard output too. */
int trail_output_run(const struct arguments *arguments,
		     struct trail_error *(*read)(struct reader *));

/* Never the trail that is being read. Without -o, it is a new file named NAME-`suffix`.trail. */
struct trail_error *trail_output_create(const struct reader *reader, const char *suffix,
					struct trail_file *out);

#endif
