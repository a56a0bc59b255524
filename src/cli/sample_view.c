#include "cli/sample_view.h"

#include <inttypes.h>
#include <string.h>

#include "cli/history_view.h"
#include "cli/terminal.h"

bool samples_are_all(const struct trail *trail)
{
	const struct trail_info *info = trail_info(trail);
	return (info->parts & TRAIL_PART_SAMPLES) &&
	       (!(info->parts & TRAIL_PART_FLOW) ||
		(!info->instructions && trail_sample_count(trail)));
}

struct reading {
	struct reader *reader;
	bool (*take)(void *context, const struct sample *sample);
	void *context;
};

static bool pass_sample(void *context, const struct sample *sample)
{
	const struct reading *reading = context;
	return reading->take(reading->context, sample);
}

static void note_damage(void *context, struct trail_error *error)
{
	reader_note_damage(((struct reading *)context)->reader, error);
}

struct trail_error *samples_read(struct reader *reader, uint32_t event, uint64_t first,
				 bool (*take)(void *context, const struct sample *sample),
				 void *context)
{
	struct reading reading = {reader, take, context};
	return sampled_visit(reader->trail, reader->narrowed ? &reader->threads : NULL, event,
			     first, &(struct sample_visitor){&reading, pass_sample, note_damage});
}

struct trail_error *samples_choose_event(const struct reader *reader, const char *name,
					 struct sample_event *out)
{
	struct sample_event event = {0};
	struct sample_event chosen = {0};
	struct trail_error *err;
	while (!(err = trail_sample_event(reader->trail, event.id, &event)) && event.id)
		if ((!name || strcmp(name, event.name) == 0) &&
		    (!chosen.id || (!chosen.samples && event.samples)))
			chosen = event;
	if (err)
		return err;
	if (!chosen.id && name)
		return error_new(TRAIL_ERROR_RANGE,
				 "%s has no samples of '%s'; 'backtrail info' lists its events",
				 reader->path, name);
	if (!chosen.id)
		return error_new(TRAIL_ERROR_RANGE,
				 "%s has no samples; `backtrail sample` takes them", reader->path);
	*out = chosen;
	return NULL;
}

struct totals {
	uint64_t samples;
	uint64_t branch_stacks;
	uint64_t branches;
};

static bool add_to_totals(void *context, const struct sample *sample)
{
	struct totals *totals = context;
	totals->samples++;
	totals->branch_stacks += sample->branch_count > 0;
	totals->branches += sample->branch_count;
	return true;
}

/* Moves on to the next event, and counts it. False after the last, or on a failure. */
static bool count_next(struct reader *reader, struct sample_event *event, struct totals *totals,
		       struct trail_error **err)
{
	*totals = (struct totals){0};
	return !(*err = trail_sample_event(reader->trail, event->id, event)) && event->id &&
	       !(*err = samples_read(reader, event->id, 0, add_to_totals, totals));
}

struct trail_error *samples_print_summary(struct reader *reader)
{
	struct sample_event event = {0};
	struct totals totals;
	struct trail_error *err;
	for (const char *label = "Samples"; count_next(reader, &event, &totals, &err); label = "") {
		print_styled(stdout, STYLE_HEADING, "%-14s", label);
		print_styled(stdout, STYLE_PLAIN, "%s of %s", format_count(totals.samples).text,
			     event.name);
		if (event.period)
			print_styled(stdout, STYLE_PLAIN, ", period %s",
				     format_count(event.period).text);
		if (totals.branches)
			print_styled(stdout, STYLE_PLAIN, ", with %s branches",
				     format_count(totals.branches).text);
		if (event.lost)
			print_styled(stdout, STYLE_WARNING, ", %s lost",
				     format_count(event.lost).text);
		print_newline(stdout);
	}
	return err;
}

static void put_totals(struct json_writer *json, struct totals totals, uint64_t lost)
{
	json_put_unsigned(json, "samples", totals.samples);
	json_put_unsigned(json, "lost_samples", lost);
	json_put_unsigned(json, "branch_stacks", totals.branch_stacks);
	json_put_unsigned(json, "branches", totals.branches);
}

struct trail_error *samples_put_summary(struct json_writer *json, struct reader *reader)
{
	if (!(trail_info(reader->trail)->parts & TRAIL_PART_SAMPLES))
		return NULL;
	struct sample_event event = {0};
	struct totals totals;
	struct totals all = {0};
	uint64_t lost = 0;
	struct trail_error *err;
	json_open_array(json, "sample_events");
	while (count_next(reader, &event, &totals, &err)) {
		json_open_object(json, NULL);
		json_put_string(json, "name", event.name);
		json_put_unsigned(json, "period", event.period);
		put_totals(json, totals, event.lost);
		json_close_object(json);
		all.samples += totals.samples;
		all.branch_stacks += totals.branch_stacks;
		all.branches += totals.branches;
		lost += event.lost;
	}
	json_close_array(json);
	put_totals(json, all, lost);
	return err;
}

int sample_print_place(struct symbols *symbols, struct sample_place place)
{
	const struct symbol_function *function =
		symbols_function(symbols, place.module, place.offset, NULL);
	if (function->flags & SYMBOL_UNNAMED)
		return place.module
			       ? print_styled(stdout, STYLE_FUNCTION, "%s+0x%" PRIx64,
					      symbols_module_name(symbols, place.module),
					      place.offset)
			       : print_styled(stdout, STYLE_PLAIN, "0x%" PRIx64, place.address);
	return history_print_offset_name(stdout, STYLE_FUNCTION, function, place.offset);
}

void sample_put_place(struct json_writer *json, const char *key, struct symbols *symbols,
		      struct sample_place place)
{
	json_open_object(json, key);
	json_put_address(json, "address", place.address);
	json_put_string(json, "module", symbols_module_name(symbols, place.module));
	json_put_address(json, "offset", place.offset);
	json_put_string(json, "function",
			symbols_function(symbols, place.module, place.offset, NULL)->name);
	json_close_object(json);
}
