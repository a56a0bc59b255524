#include "cli/record_summary.h"

#include "base/json.h"
#include "cli/terminal.h"

void record_print_summary(const struct record_options *options,
			  const struct record_outcome *outcome)
{
	if (options->level != RECORD_LEVEL_WRITE) {
		print_notice("no trail is written at this level");
	} else if (options->ring_bytes) {
		if (!outcome->snapshots)
			print_notice("nothing set off a snapshot, so there is no trail");
	} else {
		print_notice("recorded %s instructions in %s (%s)",
			     format_count(outcome->instructions).text,
			     outcome->path ? outcome->path : "standard output",
			     format_size(outcome->bytes).text);
		if (outcome->gaps)
			print_notice("the trail has %s gap%s; `backtrail info` says where and why",
				     format_count(outcome->gaps).text,
				     format_plural(outcome->gaps));
	}
}

/* Standard output is the program's. */
void record_print_summary_json(const struct record_outcome *outcome, const struct trail_error *err)
{
	struct json_writer json = {.out = stderr};
	json_open_object(&json, NULL);
	json_put_string(&json, "output", outcome->path);
	json_put_unsigned(&json, "instructions", outcome->instructions);
	json_put_unsigned(&json, "bytes", outcome->bytes);
	json_put_unsigned(&json, "gaps", outcome->gaps);
	json_put_unsigned(&json, "snapshots", outcome->snapshots);
	json_put_signed(&json, "status", outcome->status);
	json_put_bool(&json, "crashed", outcome->crashed);
	json_put_string(&json, "error", err ? trail_error_message(err) : NULL);
	json_close_object(&json);
}

void record_announce_gdb(const struct rsp_listener *listener, const char *state, bool is_quiet)
{
	if (!listener->is_local)
		print_warning(
			"whoever can reach port %u controls QEMU, and through it this account",
			listener->port);
	if (listener->port && !is_quiet)
		print_notice("listening for GDB on port %u (%s)", listener->port, state);
	else if (!is_quiet)
		print_notice("listening for GDB on %s (%s)", listener->path, state);
}
