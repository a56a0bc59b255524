#include <backtrail/replay.h>

#include "base/json.h"
#include "cli/reader.h"
#include "cli/terminal.h"

static bool note_progress(void *context, uint64_t instructions)
{
	(void)context;
	progress_add(instructions);
	return true;
}

static void put_position_or_null(struct json_writer *json, const char *key,
				 struct trail_position position)
{
	if (position.stream)
		json_put_position(json, key, position);
	else
		json_put_null(json, key);
}

static void print_json(const struct trail_verdict *verdict, const struct trail_error *error)
{
	struct json_writer json = {.out = stdout};
	json_open_object(&json, NULL);
	json_put_bool(&json, "verified", !error);
	json_put_unsigned(&json, "instructions", verdict->instructions);
	json_put_unsigned(&json, "hashes", verdict->hashes);
	json_put_unsigned(&json, "without_state", verdict->without_state);
	put_position_or_null(&json, "first_without_state", verdict->first_without_state);
	put_position_or_null(&json, "divergence", verdict->divergence);
	json_put_string(&json, "error", error ? trail_error_message(error) : NULL);
	json_close_object(&json);
}

static struct trail_error *explain_shortfall(const struct trail_verdict *verdict)
{
	return error_new(TRAIL_ERROR_RANGE,
			 "%s instructions agree, but %s from %s on have no state to check: %s",
			 format_count(verdict->instructions).text,
			 format_count(verdict->without_state).text,
			 format_position(verdict->first_without_state).text,
			 verdict->why_without_state[0] ? verdict->why_without_state
						       : "the trail is cut short");
}

static struct trail_error *read_verify(struct reader *reader)
{
	if (reader->narrowed)
		return error_new(TRAIL_ERROR_ARGUMENT, "verify replays the whole trail; leave out "
						       "--stream, --pid, --from and --to");
	struct trail_replay *replay;
	struct trail_replay_options options = {sizeof(options), .progress = note_progress};
	struct trail_error *error = trail_replay_create(reader->trail, &options, &replay);
	if (error)
		return error;

	const struct trail_verdict *verdict;
	progress_start("Replaying", trail_info(reader->trail)->instructions);
	error = trail_replay_verify(replay, &verdict);
	progress_stop();
	error = error ? error : trail_verify(reader->trail);
	if (!error && verdict->without_state)
		error = explain_shortfall(verdict);
	if (reader->json)
		print_json(verdict, error);
	else if (!error)
		print_line(
			stdout, STYLE_GOOD,
			"verified: %s instructions and %s register hashes agree with the recording",
			format_count(verdict->instructions).text,
			format_count(verdict->hashes).text);
	trail_replay_destroy(replay);
	return error;
}

static int run_verify(const struct arguments *arguments)
{
	return reader_run(arguments, read_verify);
}

const struct command command_verify = {
	.name = "verify",
	.summary = "Replay a trail, and check that it does what was recorded",
	.description =
		"Replays every process of a trail from `record --state`. It compares each "
		"instruction's address with the recorded flow, and the registers with the hashes "
		"from each system call, signal and thread switch. Exits with 0 only if the whole "
		"trail agrees; otherwise it gives the position.\n"
		"Replaying runs the trail's code, though none of its system calls.",
	.operands = OPERANDS_TRAIL,
	.examples =
		(const struct command_example[]){
			{"backtrail verify", "Check the newest trail here."},
			{0},
		},
	.run = run_verify,
};
