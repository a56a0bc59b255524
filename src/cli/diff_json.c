#include "base/cleanup.h"
#include "cli/crash_view.h"
#include "cli/diff_view.h"
#include "cli/place_view.h"
#include "trail/threads.h"

static const char *const side_keys[] = {"a", "b"};

static struct trail_error *put_instruction(struct json_writer *json, const char *key,
					   const struct diff_run *run, struct trail_position at)
{
	if (!at.stream) {
		json_put_null(json, key);
		return NULL;
	}
	struct call_stack stack;
	struct trail_error *error = stacks_at(run->stacks, at, &stack);
	if (error)
		return error;
	json_open_object(json, key);
	json_put_position(json, "position", trail_position_on_cpu(run->trail, at));
	place_put(json, run->symbols, stack.place);
	crash_put_stack(json, run->symbols, &stack);
	json_close_object(json);
	call_stack_release(&stack);
	return NULL;
}

static struct trail_error *put_parting(struct json_writer *json, const struct diff_run runs[2],
				       const struct diff_parting *parting)
{
	struct trail_error *error = NULL;
	json_open_object(json, NULL);
	for (int i = 0; i < 2; i++) {
		const struct diff_branch *branch = &parting->sides[i];
		json_open_object(json, side_keys[i]);
		error = error ? error : put_instruction(json, "after", &runs[i], branch->common);
		error = error ? error : put_instruction(json, "first", &runs[i], branch->first);
		error = error ? error : put_instruction(json, "meets", &runs[i], branch->meets);
		json_put_unsigned(json, "instructions", branch->instructions);
		json_close_object(json);
	}
	json_put_bool(json, "at_gap", parting->is_at_gap);
	json_put_bool(json, "ends_in_gap", parting->has_gap);
	json_close_object(json);
	return error;
}

static struct trail_error *put_function(struct json_writer *json,
					const struct comparison *comparison, int side,
					const struct diff_exclusive *exclusive)
{
	size_t count;
	AUTO_FREE struct source_line *lines = comparison_lines(comparison, side, exclusive, &count);
	if (!lines)
		return error_no_memory();
	json_open_object(json, NULL);
	json_put_string(json, "name", exclusive->function->name);
	json_put_string(
		json, "module",
		symbols_module_name(comparison->runs[side].symbols, exclusive->function->module));
	json_put_bool(json, "whole", exclusive->is_whole);
	json_put_unsigned(json, "instructions", exclusive->instructions);
	json_put_unsigned(json, "executions", exclusive->executions);
	json_open_array(json, "lines");
	for (size_t i = 0; i < count; i++) {
		json_open_object(json, NULL);
		json_put_string(json, "file", lines[i].file);
		json_put_unsigned(json, "line", lines[i].line);
		json_close_object(json);
	}
	json_close_array(json);
	json_close_object(json);
	return NULL;
}

static struct trail_error *put_exclusive(struct json_writer *json,
					 const struct comparison *comparison, int side)
{
	struct trail_error *error = NULL;
	json_open_object(json, side_keys[side]);
	json_open_array(json, "streams");
	for (size_t i = 0; i < comparison->pair_count; i++)
		if (!comparison->pairs[i].ranges[!side].stream)
			json_put_unsigned(json, NULL, comparison->pairs[i].ranges[side].stream);
	json_close_array(json);
	json_open_array(json, "functions");
	for (size_t i = 0; !error && i < comparison->exclusive_count[side]; i++)
		error = put_function(json, comparison, side, &comparison->exclusive[side][i]);
	json_close_array(json);
	json_close_object(json);
	return error;
}

struct trail_error *comparison_put(const struct comparison *comparison)
{
	struct json_writer json = {.out = stdout};
	struct trail_error *error = NULL;
	json_open_object(&json, NULL);
	json_put_bool(&json, "same", !comparison->differs);
	json_open_array(&json, "partings");
	for (size_t i = 0; !error && i < comparison->parting_count; i++)
		error = put_parting(&json, comparison->runs, &comparison->partings[i]);
	json_close_array(&json);
	json_put_bool(&json, "more", comparison->has_more);
	json_open_object(&json, "only");
	for (int i = 0; !error && i < 2; i++)
		error = put_exclusive(&json, comparison, i);
	json_close_object(&json);
	json_close_object(&json);
	return error;
}
