#include "cli/crash_view.h"
#include "cli/history_view.h"
#include "isa/linux.h"
#include "trail/threads.h"

enum {
	DETAILED_FRAMES_MAX = 1000,
	/* A recursion has few different frames, so each is looked up once. */
	FRAME_CACHE_SIZE = 61,
};

static void put_level(struct json_writer *json, struct symbols *symbols,
		      const struct crash_frame *frame, size_t level, uint32_t flags)
{
	const struct symbol_frame *source = &frame->levels[level];
	json_open_object(json, NULL);
	json_put_string(json, "function", source->function);
	history_put_place(json, symbols, frame->place);
	if (source->file) {
		json_put_string(json, "file", source->file);
		json_put_unsigned(json, "line", source->line);
	}
	if (source->inlined)
		json_put_bool(json, "inlined", true);
	if (flags & STACK_INFERRED)
		json_put_bool(json, "inferred", true);
	if (flags & STACK_FILTERED)
		json_put_bool(json, "filtered", true);
	json_close_object(json);
}

static const struct crash_frame *frame_at(struct symbols *symbols, const struct call_stack *stack,
					  size_t index, struct crash_frame *cache)
{
	struct crash_frame *frame =
		&cache[crash_frame_place(stack, index).address % FRAME_CACHE_SIZE];
	crash_frame_resolve(symbols, stack, index, frame);
	return frame;
}

void crash_put_stack(struct json_writer *json, struct symbols *symbols,
		     const struct call_stack *stack)
{
	struct crash_frame cache[FRAME_CACHE_SIZE] = {0};
	json_open_array(json, "stack");
	for (size_t i = 0; i < stack->depth; i++) {
		const struct crash_frame *frame = frame_at(symbols, stack, i, cache);
		for (size_t level = 0; level < frame->level_count; level++)
			json_put_string(json, NULL, frame->levels[level].function);
	}
	json_close_array(json);

	json_open_array(json, "frames");
	for (size_t i = 0; i < stack->depth && i < DETAILED_FRAMES_MAX; i++) {
		const struct crash_frame *frame = frame_at(symbols, stack, i, cache);
		for (size_t level = 0; level < frame->level_count; level++)
			put_level(json, symbols, frame, level, stack->frames[i].flags);
	}
	json_close_array(json);
	json_put_bool(json, "truncated", stack->truncated || stack->damaged || stack->joined_late);
}

static void put_transfer(struct json_writer *json, const char *key,
			 const struct crash_report *report)
{
	const struct crash_cause *cause = &report->crash.cause;
	if (!cause->position.stream)
		return json_put_null(json, key);
	json_open_object(json, key);
	json_put_position(json, "position",
			  trail_position_on_cpu(report->sources.trail, cause->position));
	json_put_string(json, "kind", crash_transfer_name(cause->transfer));
	if (cause->target_known)
		json_put_address(json, "target", cause->target);
	if (cause->expected)
		json_put_address(json, "expected", cause->expected);
	crash_put_stack(json, report->sources.symbols, &cause->stack);
	json_close_object(json);
}

static void put_write(struct json_writer *json, const struct crash_report *report)
{
	struct write_printer printer = {report->reader, .out = NULL};
	json_open_object(json, "cause");
	json_put_string(json, "kind", "write");
	json_put_string(json, "role", crash_role_name(report->role));
	write_put(json, &printer, &report->write_view);
	if (!report->write_view.stack.depth)
		crash_put_stack(json, report->sources.symbols, &report->write_view.stack);
	json_close_object(json);
}

static void put_signal(struct json_writer *json, const struct trail_event *event,
		       enum trail_isa isa)
{
	json_put_signed(json, "code", event->signal.code);
	json_put_address(json, "pc", event->signal.pc);
	if (linux_signal_is_fault(event->signal.number, event->signal.code))
		json_put_address(json, "fault_address", event->signal.address);
	json_open_object(json, "registers");
	for (size_t i = 0; i < event->signal.register_count && isa_register_name(isa, i); i++)
		json_put_address(json, isa_register_name(isa, i), event->signal.registers[i]);
	json_close_object(json);
}

void crash_report_put(struct json_writer *json, const struct crash_report *report)
{
	const struct crash *crash = &report->crash;
	if (!crash->stream)
		return json_put_null(json, "crash");
	json_open_object(json, "crash");
	json_put_position(json, "position",
			  trail_position_on_cpu(report->sources.trail, crash->position));
	json_put_signed(json, "signal", crash->signal);
	json_put_string(json, "name", linux_signal_name(crash->signal));
	if (crash->event)
		put_signal(json, crash->event, trail_info(report->sources.trail)->isa);
	crash_put_stack(json, report->sources.symbols, &crash->stack);
	put_transfer(json, "transfer", report);
	if (report->role)
		put_write(json, report);
	else
		put_transfer(json, "cause", report);
	json_close_object(json);
}
