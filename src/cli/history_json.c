#include "base/text.h"
#include "cli/event_view.h"
#include "cli/history_view.h"
#include "cli/time_view.h"
#include "cli/value_view.h"
#include "trail/threads.h"

void history_put_place(struct json_writer *json, struct symbols *symbols, struct stack_place place)
{
	if (!place.address)
		return;
	json_put_address(json, "address", place.address);
	json_put_string(json, "module", symbols_module_name(symbols, place.module));
	json_put_address(json, "offset",
			 symbols_module_is_anonymous(symbols, place.module) ? place.address
									    : place.offset);
}

static void put_line(struct json_writer *json, const char *file, uint32_t line)
{
	if (!file)
		return;
	json_put_string(json, "file", file);
	json_put_unsigned(json, "line", line);
}

static void put_instruction(struct history_printer *printer, const struct history_item *item)
{
	char bytes[2 * UINT8_MAX + 1];
	struct isa_instruction instruction;
	isa_disassemble(item->isa, item->bytes, item->size, item->place.address, &instruction);
	history_put_place(&printer->json, printer->reader->symbols, item->place);
	json_put_string(&printer->json, "bytes", text_to_hex(item->bytes, item->size, bytes));
	json_put_string(&printer->json, "text", instruction.text);
	if (!item->accesses || item->lacks_state)
		return;
	json_open_array(&printer->json, "accesses");
	for (size_t i = 0; i < item->access_count; i++)
		access_put(&printer->json, &item->accesses[i]);
	json_close_array(&printer->json);
}

static void put_call(struct history_printer *printer, const struct history_item *item)
{
	struct json_writer *json = &printer->json;
	struct symbols *symbols = printer->reader->symbols;
	json_put_unsigned(json, "repeats", item->repeats);
	if (item->instructions)
		json_put_unsigned(json, "instructions", item->instructions);
	if (item->has_duration) {
		time_put(json, "duration", item->duration,
			 trail_has_timing(printer->reader->trail));
		json_put_bool(json, "finished", item->finished);
	}
	if (item->arguments.count)
		value_put_members(json, "arguments", item->arguments.items);
	if (item->arguments.count && item->arguments.items->is_cut)
		json_put_bool(json, "more_arguments", true);
	if (item->returned.count)
		value_put(json, "result", item->returned.items);
	if (item->flags & STACK_TAIL_CALLED)
		json_put_bool(json, "tail_call", true);
	if (item->flags & STACK_INFERRED)
		json_put_bool(json, "inferred", true);
	if (item->flags & STACK_FILTERED)
		json_put_bool(json, "filtered", true);
	if (item->flags & STACK_SIGNAL)
		json_put_bool(json, "signal_handler", true);
	if (!item->place.address)
		return;

	const char *file = NULL;
	uint32_t line = 0;
	symbols_line(symbols, item->place.module, item->place.offset, &file, &line);
	json_open_object(json, "site");
	history_put_place(json, symbols, item->place);
	put_line(json, file, line);
	json_close_object(json);
}

void history_put_item(struct history_printer *printer, const struct history_item *item)
{
	static const char *const kinds[] = {
		[HISTORY_ITEM_INSTRUCTION] = "instruction",
		[HISTORY_ITEM_LINE] = "line",
		[HISTORY_ITEM_CALL] = "call",
		[HISTORY_ITEM_CALLER] = "caller",
		[HISTORY_ITEM_OUTER] = "outer",
		[HISTORY_ITEM_UNWIND] = "unwind",
		[HISTORY_ITEM_RESUME] = "resume",
		[HISTORY_ITEM_EVENT] = "event",
		[HISTORY_ITEM_END] = "end",
	};
	struct json_writer *json = &printer->json;
	json_open_object(json, NULL);
	json_put_string(json, "kind", kinds[item->kind]);
	const struct trail *trail = printer->reader->trail;
	json_put_position(json, "position", trail_position_on_cpu(trail, item->position));
	if (trail_is_thread_view(trail, item->position.stream))
		json_put_unsigned(json, "thread", item->position.stream);
	if (printer->view == HISTORY_CALLS)
		json_put_unsigned(json, "depth", item->depth);
	if (printer->has_clock && !item->event) {
		json_put_unsigned(json, "time", item->moment.time);
		json_put_bool(json, "time_estimated", !item->moment.measured);
	}
	if (item->function)
		json_put_string(json, "function", item->function->name);
	if (item->lacks_state)
		json_put_bool(json, "values_unknown", true);

	if (item->kind == HISTORY_ITEM_INSTRUCTION) {
		put_instruction(printer, item);
	} else if (item->kind == HISTORY_ITEM_LINE) {
		history_put_place(json, printer->reader->symbols, item->place);
		put_line(json, item->source.file, item->source.line);
		if (item->source.inlined)
			json_put_string(json, "inlined", item->source.function);
	} else if (item->kind == HISTORY_ITEM_EVENT) {
		event_put(json, item->event, item->result);
	} else if (item->kind != HISTORY_ITEM_UNWIND) {
		put_call(printer, item);
	}
	json_close_object(json);
}
