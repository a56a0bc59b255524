#include <inttypes.h>

#include "cli/diff_view.h"
#include "cli/place_view.h"
#include "cli/terminal.h"

#define INDENT 29

/* There may be more trails than can be open, so code is named from one at a time. */
struct ranking {
	const struct shared_code *code;
	const struct trail_list *trails;
	struct reader reader;
	struct json_writer *json; /* NULL for text */
};

static struct trail_error *show_instruction(struct ranking *ranking, uint32_t number,
					    bool with_source)
{
	const struct shared_instruction *instruction = &ranking->code->instructions[number];
	struct reader *reader = &ranking->reader;
	const char *path = ranking->trails->paths[instruction->witness];
	if (reader->path != path) {
		reader_close(reader);
		*reader = (struct reader){.path = path};
		struct trail_error *error = reader_open(reader);
		if (error)
			return error;
	}
	if (ranking->json) {
		place_put(ranking->json, reader->symbols, instruction->place);
		return NULL;
	}
	place_print(reader->symbols, instruction->place);
	print_newline(stdout);
	if (with_source)
		place_print_source(reader->trail, reader->symbols, instruction->place, INDENT);
	return NULL;
}

static struct trail_error *put_suspect(struct ranking *ranking, const struct diff_suspect *suspect)
{
	struct json_writer *json = ranking->json;
	const struct shared_edge *edge = &ranking->code->edges[suspect->edge];
	json_open_object(json, NULL);
	json_put_real(json, "score", suspect->score);
	json_put_real(json, "increase", suspect->increase);
	json_put_unsigned(json, "failing", edge->runs[SIDE_FAILING]);
	json_put_unsigned(json, "passing", edge->runs[SIDE_PASSING]);
	struct trail_error *error = show_instruction(ranking, suspect->branch, false);
	if (!error && edge->to) {
		json_open_object(json, "to");
		error = show_instruction(ranking, edge->to, false);
		json_close_object(json);
	} else {
		json_put_null(json, "to");
	}
	json_close_object(json);
	return error;
}

static struct trail_error *print_suspect(struct ranking *ranking,
					 const struct diff_suspect *suspect)
{
	const struct shared_edge *edge = &ranking->code->edges[suspect->edge];
	print_styled(stdout, suspect->score > 0 ? STYLE_BAD : STYLE_GOOD, "%+6.2f", suspect->score);
	print_styled(stdout, STYLE_PLAIN, "%9" PRIu32 "%9" PRIu32 "   ", edge->runs[SIDE_FAILING],
		     edge->runs[SIDE_PASSING]);
	struct trail_error *error = show_instruction(ranking, suspect->branch, true);
	if (error)
		return error;
	print_spaces(stdout, INDENT);
	print_styled(stdout, STYLE_PLAIN, "goes to ");
	if (edge->to)
		return show_instruction(ranking, edge->to, false);
	print_line(stdout, STYLE_PLAIN, "a system library");
	return NULL;
}

struct trail_error *ranking_show(const struct shared_code *code, const struct trail_list *trails,
				 const struct diff_suspect *suspects, size_t count, bool as_json)
{
	struct json_writer json = {.out = stdout};
	struct ranking ranking = {code, trails, .json = as_json ? &json : NULL};
	if (as_json) {
		json_open_object(&json, NULL);
		json_put_unsigned(&json, "failing", code->runs[SIDE_FAILING]);
		json_put_unsigned(&json, "passing", code->runs[SIDE_PASSING]);
		json_open_array(&json, "branches");
	} else {
		print_line(stdout, STYLE_PLAIN,
			   "%s tell%s %" PRIu32 " failing run%s from %" PRIu32 " passing%s",
			   count ? "The branches that best" : "No branch", count ? "" : "s",
			   code->runs[SIDE_FAILING], format_plural(code->runs[SIDE_FAILING]),
			   code->runs[SIDE_PASSING], count ? ":" : ".");
		if (count)
			print_line(stdout, STYLE_HEADING, " score  failing  passing   branch");
	}
	struct trail_error *error = NULL;
	for (size_t i = 0; !error && i < count; i++)
		error = (as_json ? put_suspect : print_suspect)(&ranking, &suspects[i]);
	if (as_json) {
		json_close_array(&json);
		json_close_object(&json);
	}
	reader_close(&ranking.reader);
	return error;
}
