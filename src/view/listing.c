/* A function's instructions and source lines, with how often each ran. */
#include <string.h>
#include <sys/param.h>

#include "analysis/graph.h"
#include "analysis/sampled_counts.h"
#include "base/cleanup.h"
#include "isa/isa.h"
#include "symbols/source_text.h"
#include "view/tracks.h"

#define INSTRUCTIONS_MAX 50000u
#define LINES_MAX 10000u
#define CONTEXT_LINES 2u
#define INLINED_MAX 32

struct source_span {
	const char *file;
	uint32_t first;
	uint32_t last;
};

static struct trail_error *count_code(struct view *view)
{
	const struct view_source *source = &view->source;
	if (view->has_counts)
		return NULL;
	struct code_counts_request request = {source->trail, source->threads,
					      .damage = view_drop_damage};
	struct trail_error *error =
		view->is_sampled ? sampled_counts_make(source->trail,
						       source->narrowed ? source->threads : NULL,
						       &view->counts)
				 : code_counts_make(&request, &view->counts);
	view->has_counts = !error;
	return error;
}

/* Code that was inlined goes to the line of the function itself that called it. */
static void put_instruction(struct symbols *symbols, const struct counted_instruction *instruction,
			    struct source_span *span, struct json_writer *json)
{
	struct symbol_frame frames[INLINED_MAX];
	size_t count = symbols_frames(symbols, instruction->module, instruction->offset, frames,
				      INLINED_MAX);
	const struct symbol_frame *own = &frames[count - 1];
	if (!span->file && own->file && own->line)
		*span = (struct source_span){own->file, own->line, own->line};
	uint32_t line = own->file == span->file ? own->line : 0;
	if (line) {
		span->first = MIN(span->first, line);
		span->last = MAX(span->last, line);
	}

	struct isa_instruction text = {"?", 0};
	if (instruction->size)
		isa_disassemble(instruction->isa, instruction->bytes, instruction->size,
				instruction->address, &text);
	const char *note = count > 1 ? frames[0].function : NULL;
	if (text.target) {
		uint64_t offset = instruction->offset + (text.target - instruction->address);
		const struct symbol_function *target =
			symbols_function(symbols, instruction->module, offset, NULL);
		note = target->start == offset ? target->name : note;
	}
	json_open_array(json, NULL);
	json_put_unsigned(json, NULL, instruction->offset);
	json_put_address(json, NULL, instruction->address);
	json_put_unsigned(json, NULL, instruction->count);
	json_put_unsigned(json, NULL, line);
	json_put_string(json, NULL, text.text);
	json_put_string(json, NULL, note);
	json_close_array(json);
}

static void put_source(const struct trail *trail, uint32_t module, struct source_span span,
		       struct json_writer *json)
{
	size_t size;
	AUTO_FREE char *text = span.file ? source_text_read(trail, trail_module_find(trail, module),
							    span.file, &size)
					 : NULL;
	uint32_t first = span.first > CONTEXT_LINES ? span.first - CONTEXT_LINES : 1;
	uint64_t last = MIN((uint64_t)span.last + CONTEXT_LINES, (uint64_t)first + LINES_MAX);
	json_put_string(json, "file", span.file);
	json_put_unsigned(json, "firstLine", first);
	json_open_array(json, "lines");
	char *rest = text;
	for (uint32_t number = 1; rest && *rest && number <= last; number++) {
		char *line = strsep(&rest, "\n");
		line[strcspn(line, "\r")] = '\0';
		if (number >= first)
			json_put_string(json, NULL, line);
	}
	json_close_array(json);
}

struct trail_error *view_put_listing(struct view *view, uint64_t id, struct json_writer *json)
{
	struct symbols *symbols = view->source.symbols;
	if (id >= view->function_count)
		return error_new(TRAIL_ERROR_ARGUMENT, "there is no such function");
	struct trail_error *error = count_code(view);
	if (error)
		return error;

	const struct symbol_function *function = symbols_function_by_id(symbols, (uint32_t)id);
	AUTO_GRAPH struct graph graph = {0};
	struct graph_source source = {symbols, &view->counts, view->is_sampled};
	error = graph_make(&source, function, &graph);
	size_t count = error ? 0 : MIN(graph.instruction_count, INSTRUCTIONS_MAX);
	struct source_span span = {0};
	json_open_object(json, NULL);
	json_put_string(json, "problem", error ? trail_error_message(error) : NULL);
	json_put_unsigned(json, "omitted", error ? 0 : graph.instruction_count - count);
	json_open_array(json, "instructions");
	for (size_t i = 0; i < count; i++)
		put_instruction(symbols, &graph.instructions[i], &span, json);
	json_close_array(json);
	put_source(view->source.trail, function->module, span, json);
	json_close_object(json);
	trail_error_destroy(error);
	return NULL;
}
