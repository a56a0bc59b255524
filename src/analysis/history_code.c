/* The views of instructions and of source lines. Neither needs call stacks. */
#include "analysis/history_pass.h"
#include "base/cleanup.h"

enum {
	LINE_CACHE_SIZE = 1 << 14
};

struct cached_line {
	uint64_t offset;
	const struct symbol_function *function; /* NULL while unused */
	const char *file;
	uint32_t line;
	struct symbol_frame source; /* looked up when it is first shown */
};

struct code_walk {
	struct history_pass *pass;
	struct cached_line *cache;
	struct cached_line current; /* the latest entry's; zeroed when something came between */
	bool in_runtime;
};

static struct cached_line *line_at(struct code_walk *walk, const struct history_item *item)
{
	const struct stack_place *place = &item->place;
	struct cached_line *slot = &walk->cache[place->address % LINE_CACHE_SIZE];
	if (slot->function != item->function || slot->offset != place->offset) {
		*slot = (struct cached_line){place->offset, item->function, .file = NULL};
		symbols_line(walk->pass->sources->symbols, place->module, place->offset,
			     &slot->file, &slot->line);
	}
	return slot;
}

/* A whole visit to the C runtime is one entry, named after the first function in it. */
static void add_line(struct code_walk *walk, struct history_item *item, unsigned traits)
{
	struct history_pass *pass = walk->pass;
	bool folded = traits & TRAIT_RUNTIME && !pass->query->unfolded && !pass->query->function;
	struct cached_line *line =
		folded ? &(struct cached_line){.function = item->function} : line_at(walk, item);
	const struct cached_line *current = &walk->current;
	/* Compilers leave some instructions with no line, in the middle of one. */
	bool same_line =
		!line->file || (line->file == current->file && line->line == current->line);
	if (folded ? walk->in_runtime : line->function == current->function && same_line)
		return;
	walk->current = *line;
	walk->in_runtime = folded;

	if (line->file && !line->source.function && history_is_showing(pass)) {
		struct symbol_frame frames[2];
		symbols_frames(pass->sources->symbols, item->place.module, item->place.offset,
			       frames, 2);
		line->source = frames[0];
	}
	item->kind = HISTORY_ITEM_LINE;
	item->source =
		line->file ? line->source : (struct symbol_frame){.function = item->function->name};
	history_add_entry(pass, item);
}

static void break_line(struct code_walk *walk)
{
	walk->current = (struct cached_line){0};
	walk->in_runtime = false;
}

static void add_run(struct code_walk *walk, const struct trail_step *run)
{
	struct history_pass *pass = walk->pass;
	const struct trail_block *block = run->block;
	history_note_run(pass, run);

	uint64_t inside = run->address - block->address;
	uint64_t same_until = 0;
	unsigned traits = 0;
	const struct symbol_function *function = NULL;
	for (uint32_t i = 0; i < run->count && run->position.index + i < pass->range.to; i++) {
		uint64_t offset = pass->last_block.offset + inside;
		if (!function || offset >= same_until) {
			function = symbols_function(pass->sources->symbols, block->module, offset,
						    &same_until);
			traits = history_traits(pass, function);
		}
		uint8_t size = block->lengths[run->first + i];
		inside += size;
		if (pass->query->function && !(traits & TRAIT_WANTED)) {
			break_line(walk);
			if (pass->last_block.offset + block->size <= same_until)
				return;
			continue;
		}
		struct history_item item = {
			.kind = HISTORY_ITEM_INSTRUCTION,
			.position = {run->position.stream, run->position.index + i},
			.function = function,
			.place = {block->address + inside - size, offset, block->module},
			.bytes = block->bytes + inside - size,
			.size = size,
			.isa = block->isa,
		};
		if (pass->query->view == HISTORY_LINES)
			add_line(walk, &item, traits);
		else
			history_add_entry(pass, &item);
	}
}

static struct trail_error *follow(struct code_walk *walk, struct trail_cursor *cursor)
{
	struct history_pass *pass = walk->pass;
	bool to_the_end =
		pass->range.to == trail_stream_find(pass->sources->trail, pass->range.stream)->end;
	while (!pass->stopped &&
	       (to_the_end || trail_cursor_position(cursor).index < pass->range.to)) {
		const struct trail_step *step = NULL;
		struct trail_error *error = trail_cursor_next(cursor, &step);
		if (error && !(step = trail_cursor_skip(cursor)))
			return error;
		if (error)
			history_note_damage(pass, error);

		if (step->kind == TRAIL_STEP_END)
			break;
		if (step->kind == TRAIL_STEP_RUN) {
			add_run(walk, step);
			continue;
		}
		history_add_event(pass, step->event, 0);
		if (step->kind == TRAIL_STEP_GAP || step->event->kind == TRAIL_EVENT_SIGNAL ||
		    step->event->kind == TRAIL_EVENT_EXEC)
			break_line(walk);
	}
	return NULL;
}

struct trail_error *history_walk_code(struct history_pass *pass)
{
	AUTO_FREE struct cached_line *cache = calloc(LINE_CACHE_SIZE, sizeof(*cache));
	if (!cache)
		return error_no_memory();

	struct trail_cursor *cursor = NULL;
	struct trail_position from = {pass->range.stream, pass->range.from};
	struct trail_error *error = trail_cursor_create(pass->sources->trail, from, &cursor);
	if (!error)
		error = follow(&(struct code_walk){.pass = pass, .cache = cache}, cursor);
	trail_cursor_destroy(cursor);
	return error;
}
