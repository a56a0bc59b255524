#include "gdb/record_pages.h"

#include <sys/param.h>

#include "analysis/history.h"
#include "base/text.h"
#include "gdb/flow_walk.h"
#include "isa/isa.h"
#include "symbols/source_text.h"
#include "trail/search.h"

#define SEEN_RUNS 1024u
#define GAPS_LISTED_MAX 10u

struct listing {
	const struct page_sources *sources;
	struct json_writer *json;
	uint64_t left; /* rows */
	struct source_text texts;
};

static void put_note(struct json_writer *json, const struct trail_event *event)
{
	json_open_object(json, NULL);
	json_put_unsigned(json, "at", event->position.index);
	if (event->kind == TRAIL_EVENT_GAP)
		json_put_string(json, "gap", flow_gap_text(event));
	else
		json_put_signed(json, "signal", event->signal.number);
	json_close_object(json);
}

static void put_source(struct listing *listing, const struct history_item *item, const char *file,
		       uint32_t line)
{
	const struct trail *trail = listing->sources->trail;
	const struct trail_module *module = trail_module_find(trail, item->place.module);
	json_put_unsigned(listing->json, "pc", item->place.address);
	json_put_string(listing->json, "file", file);
	json_put_unsigned(listing->json, "line", line);
	json_put_string(listing->json, "source",
			file && module
				? source_text_line(&listing->texts, trail, module, file, line)
				: NULL);
}

static void put_instruction(struct listing *listing, const struct history_item *item)
{
	struct json_writer *json = listing->json;
	char hex[2 * UINT8_MAX + 1];
	struct isa_instruction instruction;
	isa_disassemble(item->isa, item->bytes, item->size, item->place.address, &instruction);
	json_put_string(json, "bytes", text_to_hex(item->bytes, item->size, hex));
	json_put_string(json, "text", instruction.text);
	json_put_bool(json, "is_thumb", item->isa == TRAIL_ISA_THUMB);
	json_put_string(json, "function",
			item->function->flags & SYMBOL_UNBOUNDED ? NULL : item->function->name);
	json_put_signed(json, "offset", (int64_t)(item->place.offset - item->function->start));

	const char *file = NULL;
	uint32_t line = 0;
	symbols_line(listing->sources->symbols, item->place.module, item->place.offset, &file,
		     &line);
	put_source(listing, item, file, line);
}

static bool take_item(void *context, const struct history_item *item)
{
	struct listing *listing = context;
	struct json_writer *json = listing->json;
	if (item->kind == HISTORY_ITEM_EVENT) {
		if (item->event->kind == TRAIL_EVENT_GAP || item->event->kind == TRAIL_EVENT_SIGNAL)
			put_note(json, item->event);
		return true;
	}
	json_open_object(json, NULL);
	/* One line too many tells where the page ends. */
	bool is_wanted = listing->left > 0;
	json_put_unsigned(json, is_wanted ? "at" : "next", item->position.index);
	if (is_wanted && item->kind == HISTORY_ITEM_LINE) {
		json_put_string(json, "function", item->source.function);
		put_source(listing, item, item->source.file, item->source.line);
	} else if (is_wanted) {
		put_instruction(listing, item);
	}
	json_close_object(json);
	listing->left -= is_wanted;
	return is_wanted;
}

/* It shows as a gap. */
static void pass_damage(void *context, struct trail_error *error)
{
	(void)context;
	trail_error_destroy(error);
}

static struct trail_error *list(const struct page_sources *sources, struct history_query query,
				struct selection_range range, uint64_t count,
				struct json_writer *json)
{
	struct listing listing = {sources, json, .left = count};
	query.context = &listing;
	query.item = take_item;
	query.damage = pass_damage;
	struct history_outcome outcome;
	json_open_array(json, "rows");
	struct trail_error *err =
		history_list(&(struct history_sources){sources->trail, .symbols = sources->symbols},
			     &(struct selection){&range, 1}, &query, &outcome);
	json_close_array(json);
	source_text_release(&listing.texts);
	return err;
}

struct trail_error *page_instructions(const struct page_sources *sources, uint64_t from,
				      uint64_t to, struct json_writer *json)
{
	return list(sources, (struct history_query){.view = HISTORY_INSTRUCTIONS},
		    (struct selection_range){sources->history.stream, from, to}, to - from, json);
}

struct trail_error *page_lines(const struct page_sources *sources, uint64_t from, uint64_t to,
			       uint64_t count, bool backwards, struct json_writer *json)
{
	return list(sources, (struct history_query){HISTORY_LINES, .last = backwards ? count : 0},
		    (struct selection_range){sources->history.stream, from, to}, count, json);
}

struct line_range {
	const char *file;
	uint32_t low;
	uint32_t high;
	struct seen_run {
		uint64_t address;
		uint32_t count;
	} seen[SEEN_RUNS];
};

/* As in GDB, code that was inlined from other files does not count. */
static void widen(struct symbols *symbols, struct line_range *range, const struct trail_step *run,
		  uint32_t count)
{
	struct seen_run *seen = &range->seen[run->address % SEEN_RUNS];
	if (seen->address == run->address && seen->count >= count)
		return;
	*seen = (struct seen_run){run->address, count};
	for (uint32_t i = 0; i < count; i++) {
		struct stack_place place = flow_run_instruction(run, i).place;
		struct symbol_frame frames[2];
		size_t depth = range->file ? 0
					   : symbols_frames(symbols, place.module, place.offset,
							    frames, 2);
		if (depth)
			range->file = frames[depth - 1].file;
		const char *file = NULL;
		uint32_t line = 0;
		if (symbols_line(symbols, place.module, place.offset, &file, &line) && line &&
		    file == range->file) {
			range->low = range->high ? MIN(range->low, line) : line;
			range->high = MAX(range->high, line);
		}
	}
}

static struct trail_error *put_lines(const struct page_sources *sources,
				     struct trail_cursor **cursor, struct trail_position from,
				     uint64_t to, struct json_writer *json)
{
	struct line_range range = {0};
	const struct trail_step *step = NULL;
	struct trail_error *err = flow_walk_seek(sources->trail, cursor, from, TRAIL_AFTER_EVENTS);
	while (!err && !(err = flow_walk_move(*cursor, false, &step)) &&
	       step->kind != TRAIL_STEP_END && step->position.index < to)
		if (step->kind == TRAIL_STEP_RUN)
			widen(sources->symbols, &range, step,
			      (uint32_t)MIN(step->count, to - step->position.index));
	json_put_string(json, "file", range.high ? range.file : NULL);
	json_put_unsigned(json, "low", range.low);
	json_put_unsigned(json, "high", range.high);
	return err;
}

/* Those that come before the instructions from `from` up to `to`. */
static void put_gaps(const struct trail_stream *stream, uint64_t from, uint64_t to,
		     struct json_writer *json)
{
	size_t i = COUNT_LEADING(stream->landmark_count,
				 trail_landmark_at(stream, i)->position.index < from);
	const struct trail_event *event;
	for (size_t listed = 0;
	     listed < GAPS_LISTED_MAX && (event = trail_landmark_at(stream, i)) &&
	     event->position.index < to;
	     i++) {
		if (event->kind == TRAIL_EVENT_GAP) {
			put_note(json, event);
			listed++;
		}
	}
}

static struct trail_error *put_call(const struct page_sources *sources,
				    struct trail_cursor **cursor, struct trail_position from,
				    uint64_t to, bool with_lines, struct json_writer *json)
{
	const struct stack_node *node = NULL;
	struct trail_error *err = stack_windows_at(sources->stacks, from, &node);
	if (err)
		return err;
	const struct trail_stream *stream = trail_stream_find(sources->trail, from.stream);
	put_gaps(stream, from.index, from.index + 1, json);
	json_open_object(json, NULL);
	json_put_unsigned(json, "at", from.index);
	json_put_unsigned(json, "last", to - 1);
	json_put_string(json, "function", node ? node->frame.function->name : NULL);
	json_put_unsigned(json, "depth", node ? node->depth : 1);
	/* A return from the outermost known frame puts its caller at the same depth. */
	json_put_bool(json, "is_new_caller",
		      node && node->depth == 1 && (node->frame.flags & STACK_INFERRED) &&
			      node->frame.entered.index == from.index);
	if (with_lines)
		err = put_lines(sources, cursor, from, to, json);
	json_close_object(json);
	put_gaps(stream, from.index + 1, to, json);
	return err;
}

struct trail_error *page_calls(const struct page_sources *sources, uint64_t from, uint64_t to,
			       bool with_lines, struct json_writer *json)
{
	const struct selection_range *history = &sources->history;
	struct trail_cursor *cursor = NULL;
	uint64_t start = 0;
	struct trail_error *err = segments_start(sources->segments, from, &start);
	json_open_array(json, "rows");
	for (uint64_t number = from, end = 0; !err && number < to; number++, start = end) {
		struct trail_position at = {history->stream, MAX(start, history->from)};
		if (!(err = segments_start(sources->segments, number + 1, &end)))
			err = put_call(sources, &cursor, at, MIN(end, history->to), with_lines,
				       json);
	}
	json_close_array(json);
	trail_cursor_destroy(cursor);
	return err;
}
