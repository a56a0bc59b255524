/* record --source pt, bts and coresight. */
#ifndef CLI_RECORD_HARDWARE_H
#define CLI_RECORD_HARDWARE_H

#include "cli/command.h"
#include "record/record.h"

bool record_uses_hardware(const struct arguments *arguments);

/* As record_run(). */
struct trail_error *record_with_hardware(const struct arguments *arguments,
					 const struct record_options *options,
					 struct record_outcome *out);

#endif
