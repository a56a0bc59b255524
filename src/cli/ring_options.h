/* --ring and --max-snapshots, for the commands that record. */
#ifndef CLI_RING_OPTIONS_H
#define CLI_RING_OPTIONS_H

#include "cli/command.h"
#include "record/record.h"

/* Set `options->snapshot_on` first. Returns a complaint, or NULL. */
const char *ring_options_read(const struct arguments *arguments, struct record_options *options);

#endif
