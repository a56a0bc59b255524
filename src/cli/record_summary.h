/* What a command that records says at its end, on standard error. */
#ifndef CLI_RECORD_SUMMARY_H
#define CLI_RECORD_SUMMARY_H

#include "record/record.h"
#include "rsp/socket.h"

void record_print_summary(const struct record_options *options,
			  const struct record_outcome *outcome);

/* `err` may be NULL. */
void record_print_summary_json(const struct record_outcome *outcome, const struct trail_error *err);

/* For a server in front of QEMU. `state` says whether its guest waits. */
void record_announce_gdb(const struct rsp_listener *listener, const char *state, bool is_quiet);

#endif
