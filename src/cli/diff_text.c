#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/crash_view.h"
#include "cli/diff_view.h"
#include "cli/place_view.h"
#include "cli/terminal.h"
#include "trail/threads.h"

#define FRAMES_SHOWN 8

static int compare_lines(const void *left, const void *right)
{
	const struct source_line *a = left, *b = right;
	return a->file != b->file ? strcmp(a->file, b->file) : COMPARE(a->line, b->line);
}

struct source_line *comparison_lines(const struct comparison *comparison, int side,
				     const struct diff_exclusive *exclusive, size_t *count)
{
	const struct diff_run *run = &comparison->runs[side];
	struct code_identities identities = {.trail = run->trail};
	struct source_line *lines = calloc(exclusive->end - exclusive->first, sizeof(*lines));
	size_t found = 0;
	if (!lines)
		return NULL;
	for (size_t i = exclusive->first; i < exclusive->end; i++) {
		const struct counted_instruction *ran = &comparison->counts[side].instructions[i];
		found += diff_is_exclusive(&comparison->code, side, &identities, ran) &&
			 symbols_line(run->symbols, ran->module, ran->offset, &lines[found].file,
				      &lines[found].line);
	}
	qsort(lines, found, sizeof(*lines), compare_lines);
	*count = 0;
	for (size_t i = 0; i < found; i++)
		if (!i || compare_lines(&lines[i], &lines[*count - 1]) != 0)
			lines[(*count)++] = lines[i];
	return lines;
}

static struct short_text position_in(const struct diff_run *run, struct trail_position at)
{
	return format_position(trail_position_on_cpu(run->trail, at));
}

/* Ends the line with the place, and goes on to its source. */
static struct trail_error *print_place(const struct diff_run *run, struct trail_position at,
				       bool with_stack)
{
	struct call_stack stack;
	struct trail_error *error = stacks_at(run->stacks, at, &stack);
	if (error)
		return error;
	place_print(run->symbols, stack.place);
	print_newline(stdout);
	place_print_source(run->trail, run->symbols, stack.place, 8);
	if (with_stack)
		crash_print_stack(stdout, run->symbols, &stack, FRAMES_SHOWN);
	call_stack_release(&stack);
	return NULL;
}

static struct trail_error *print_branch(const struct diff_run *run, int side,
					const struct diff_branch *branch, bool meets_at_once)
{
	print_styled(stdout, STYLE_HEADING, "  %c ", 'A' + side);
	if (!branch->first.stream) {
		print_line(stdout, STYLE_PLAIN, "runs no more of the compared code");
		return NULL;
	}
	if (meets_at_once)
		print_styled(stdout, STYLE_PLAIN, "goes straight on, at ");
	else
		print_styled(stdout, STYLE_PLAIN, "runs %s instruction%s from ",
			     format_count(branch->instructions).text,
			     format_plural(branch->instructions));
	print_styled(stdout, STYLE_POSITION, "%s  ", position_in(run, branch->first).text);
	return print_place(run, branch->first, true);
}

static struct trail_error *print_both(const struct diff_run runs[2], struct trail_position a,
				      struct trail_position b)
{
	print_styled(stdout, STYLE_POSITION, "A %s, B %s  ", position_in(&runs[0], a).text,
		     position_in(&runs[1], b).text);
	return print_place(&runs[0], a, false);
}

static struct trail_error *print_parting(const struct diff_run runs[2],
					 const struct diff_parting *parting)
{
	const struct diff_branch *sides = parting->sides;
	struct trail_error *error = NULL;
	print_newline(stdout);
	if (sides[0].common.stream) {
		print_styled(stdout, STYLE_HEADING, "They part after ");
		error = print_both(runs, sides[0].common, sides[1].common);
	} else {
		print_line(stdout, STYLE_HEADING, "They start in different places");
	}
	if (parting->is_at_gap)
		print_line(stdout, STYLE_WARNING,
			   "  A trail has a gap here, so the runs themselves may not differ.");
	for (int i = 0; !error && i < 2; i++)
		error = print_branch(&runs[i], i, &sides[i],
				     sides[i].meets.stream && !sides[i].instructions);
	if (error || !sides[0].meets.stream) {
		print_line(stdout, STYLE_HEADING,
			   parting->has_gap ? "  A gap ends the comparison of these threads."
					    : "  They do not meet again.");
		return error;
	}
	print_styled(stdout, STYLE_HEADING, "  They meet at ");
	return print_both(runs, sides[0].meets, sides[1].meets);
}

static struct trail_error *print_function(const struct comparison *comparison, int side,
					  const struct diff_exclusive *exclusive)
{
	size_t count;
	AUTO_FREE struct source_line *lines = comparison_lines(comparison, side, exclusive, &count);
	if (!lines)
		return error_no_memory();
	print_styled(stdout, STYLE_PLAIN, exclusive->is_whole ? "  " : "  part of ");
	print_styled(stdout, STYLE_FUNCTION, "%s", exclusive->function->name);
	print_styled(stdout, STYLE_FAINT, "  %s instruction%s",
		     format_count(exclusive->instructions).text,
		     format_plural(exclusive->instructions));
	if (!count)
		print_styled(stdout, STYLE_FAINT, "  in %s",
			     symbols_module_name(comparison->runs[side].symbols,
						 exclusive->function->module));
	for (size_t i = 0; i < count && i < DIFF_LINES_SHOWN; i++) {
		if (!i || lines[i].file != lines[i - 1].file)
			print_styled(stdout, STYLE_SOURCE, "  %s:%" PRIu32,
				     text_base_name(lines[i].file), lines[i].line);
		else
			print_styled(stdout, STYLE_SOURCE, ",%" PRIu32, lines[i].line);
	}
	print_line(stdout, STYLE_FAINT, "%s", count > DIFF_LINES_SHOWN ? ",..." : "");
	return NULL;
}

static struct trail_error *print_exclusive(const struct comparison *comparison, int side,
					   size_t most)
{
	size_t count = comparison->exclusive_count[side];
	bool has_heading = false;
	for (size_t i = 0; i < comparison->pair_count + (count > 0); i++) {
		bool is_thread = i < comparison->pair_count;
		if (is_thread && comparison->pairs[i].ranges[!side].stream)
			continue;
		if (!has_heading) {
			print_newline(stdout);
			print_line(stdout, STYLE_HEADING, "Only %c ran", 'A' + side);
		}
		has_heading = true;
		if (is_thread)
			print_line(stdout, STYLE_PLAIN, "  the thread in stream %" PRIu32,
				   comparison->pairs[i].ranges[side].stream);
	}
	struct trail_error *error = NULL;
	for (size_t i = 0; !error && i < count && i < most; i++)
		error = print_function(comparison, side, &comparison->exclusive[side][i]);
	if (count > most)
		print_line(stdout, STYLE_FAINT, "  and %zu more; raise --top", count - most);
	return error;
}

struct trail_error *comparison_print(const struct comparison *comparison, size_t most_functions)
{
	if (!comparison->differs) {
		print_line(stdout, STYLE_GOOD, "Both runs took the same path%s.",
			   comparison->code.keeps_libraries ? "" : " outside system libraries");
		return NULL;
	}
	for (int i = 0; i < 2; i++)
		print_line(stdout, STYLE_PLAIN, "%c is %s", 'A' + i, comparison->readers[i].path);
	struct trail_error *error = NULL;
	for (size_t i = 0; !error && i < comparison->parting_count; i++)
		error = print_parting(comparison->runs, &comparison->partings[i]);
	if (comparison->has_more) {
		print_newline(stdout);
		print_line(stdout, STYLE_FAINT, "They part again later; raise --max.");
	}
	for (int i = 0; !error && i < 2; i++)
		error = print_exclusive(comparison, i, most_functions);
	return error;
}
