/* history --samples */
#include <inttypes.h>
#include <sys/param.h>

#include "cli/follow.h"
#include "cli/sample_view.h"
#include "cli/terminal.h"
#include "cli/time_view.h"

#define MARGIN 8

struct listing {
	struct reader *reader;
	struct json_writer json;
	struct sample_event event;
	uint64_t skip;		/* samples to hold back, for --last */
	struct bytes_out shown; /* uint64_t: how far each event has been read, in order */
};

static void print_sample(const struct listing *listing, const struct sample *sample)
{
	struct symbols *symbols = listing->reader->symbols;
	print_styled(stdout, STYLE_FAINT, "%s  ",
		     time_moment_text((struct trail_moment){sample->time, 0, true}).text);
	print_styled(stdout, STYLE_PLAIN, "%" PRIu32 "/%" PRIu32 "  ", sample->pid, sample->tid);
	print_styled(stdout, STYLE_EVENT, "%s", listing->event.name);
	print_styled(stdout, STYLE_PLAIN, "  0x%" PRIx64 "  ", sample->place.address);
	sample_print_place(symbols, sample->place);
	print_newline(stdout);
	for (uint32_t i = 0; i < sample->caller_count; i++) {
		print_styled(stdout, STYLE_FAINT, "%*sfrom ", MARGIN, "");
		sample_print_place(symbols, sample->callers[i]);
		print_newline(stdout);
	}
	for (uint32_t i = 0; i < sample->branch_count; i++) {
		const struct sample_branch *branch = &sample->branches[i];
		print_spaces(stdout, MARGIN);
		sample_print_place(symbols, branch->from);
		print_styled(stdout, STYLE_PLAIN, " -> ");
		sample_print_place(symbols, branch->to);
		if (branch->cycles)
			print_styled(stdout, STYLE_FAINT, "  %" PRIu32 " cycles", branch->cycles);
		print_line(stdout, STYLE_WARNING, "%s%s",
			   branch->flags & SAMPLE_MISPREDICTED ? "  mispredicted" : "",
			   branch->flags & SAMPLE_WRONG_PATH ? "  speculative" : "");
	}
}

static void put_branch(struct json_writer *json, struct symbols *symbols,
		       const struct sample_branch *branch)
{
	json_open_object(json, NULL);
	sample_put_place(json, "from", symbols, branch->from);
	sample_put_place(json, "to", symbols, branch->to);
	json_put_unsigned(json, "cycles", branch->cycles);
	json_put_bool(json, "mispredicted", branch->flags & SAMPLE_MISPREDICTED);
	if (branch->flags & SAMPLE_WRONG_PATH)
		json_put_bool(json, "speculative", true);
	json_close_object(json);
}

static void put_sample(struct listing *listing, const struct sample *sample)
{
	struct json_writer *json = &listing->json;
	struct symbols *symbols = listing->reader->symbols;
	json_open_object(json, NULL);
	json_put_string(json, "kind", "sample");
	json_put_string(json, "event", listing->event.name);
	json_put_unsigned(json, "time", sample->time);
	json_put_unsigned(json, "pid", sample->pid);
	json_put_unsigned(json, "tid", sample->tid);
	if (sample->cpu)
		json_put_unsigned(json, "cpu", sample->cpu - 1);
	json_put_unsigned(json, "weight", sample->weight);
	json_put_bool(json, "kernel", sample->privilege == TRAIL_PRIVILEGE_KERNEL);
	sample_put_place(json, "place", symbols, sample->place);
	json_open_array(json, "callers");
	for (uint32_t i = 0; i < sample->caller_count; i++)
		sample_put_place(json, NULL, symbols, sample->callers[i]);
	json_close_array(json);
	json_open_array(json, "branches");
	for (uint32_t i = 0; i < sample->branch_count; i++)
		put_branch(json, symbols, &sample->branches[i]);
	json_close_array(json);
	json_close_object(json);
}

static bool count_sample(void *context, const struct sample *sample)
{
	(void)sample;
	((struct listing *)context)->skip++;
	return true;
}

static bool show_sample(void *context, const struct sample *sample)
{
	struct listing *listing = context;
	if (listing->skip)
		listing->skip--;
	else if (listing->reader->json)
		put_sample(listing, sample);
	else
		print_sample(listing, sample);
	if (!listing->json.depth)
		listing->json.needs_comma = false;
	return !ferror(stdout);
}

static struct trail_error *show_event(struct listing *listing, uint64_t *shown, uint64_t last)
{
	struct reader *reader = listing->reader;
	struct trail_error *err =
		last ? samples_read(reader, listing->event.id, 0, count_sample, listing) : NULL;
	listing->skip -= MIN(listing->skip, last);
	if (!err)
		err = samples_read(reader, listing->event.id, *shown, show_sample, listing);
	*shown = listing->event.samples;
	return err;
}

static struct trail_error *show_new_samples(struct listing *listing, uint64_t last)
{
	struct trail_error *err = NULL;
	listing->event.id = 0;
	for (size_t i = 0; !err; i++) {
		err = trail_sample_event(listing->reader->trail, listing->event.id,
					 &listing->event);
		if (err || !listing->event.id)
			break;
		if (listing->shown.size == i * sizeof(uint64_t))
			put_bytes(&listing->shown, &(uint64_t){0}, sizeof(uint64_t));
		err = listing->shown.failed
			      ? error_no_memory()
			      : show_event(listing, (uint64_t *)listing->shown.data + i, last);
	}
	return err;
}

static struct trail_error *show_growth(void *context, struct growth *growth)
{
	uint64_t last = argument_number(growth->reader->arguments, "last", 0);
	return show_new_samples(context, growth->is_first ? last : 0);
}

static struct trail_error *show_all(struct listing *listing)
{
	struct reader *reader = listing->reader;
	struct trail_error *err = samples_choose_event(reader, NULL, &listing->event);
	if (err)
		return err;
	terminal_page();
	if (reader->json) {
		json_open_object(&listing->json, NULL);
		json_put_string(&listing->json, "view", "samples");
		json_open_array(&listing->json, "items");
	}
	err = show_new_samples(listing, argument_number(reader->arguments, "last", 0));
	if (reader->json) {
		json_close_array(&listing->json);
		json_close_object(&listing->json);
	}
	return err;
}

struct trail_error *history_read_samples(struct reader *reader)
{
	struct listing listing = {reader, .json = {.out = stdout, .is_one_line = reader->follows}};
	struct trail_error *err =
		reader->follows ? follow_run(reader, show_growth, &listing) : show_all(&listing);
	bytes_release(&listing.shown);
	return err;
}
