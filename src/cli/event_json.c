#include <string.h>

#include "base/array.h"
#include "cli/event_view.h"
#include "isa/linux.h"
#include "trail/event_names.h"

#define NAME_IN(names, index) \
	((size_t)(index) < ARRAY_LENGTH(names) && (names)[index] ? (names)[index] : "unknown")

const char *event_origin_name(enum trail_origin origin)
{
	static const char *const names[] = {
		[TRAIL_ORIGIN_LAUNCH] = "launch",
		[TRAIL_ORIGIN_THREAD] = "thread",
		[TRAIL_ORIGIN_FORK] = "fork",
		[TRAIL_ORIGIN_ATTACH] = "attach",
	};
	return NAME_IN(names, origin);
}

const char *event_gap_name(enum trail_gap_reason reason)
{
	static const char *const names[] = {
		[TRAIL_GAP_LOST] = "lost",
		[TRAIL_GAP_FILTERED] = "filtered",
		[TRAIL_GAP_CODE_MISSING] = "code missing",
		[TRAIL_GAP_UNTRACED] = "untraced",
	};
	return NAME_IN(names, reason);
}

const char *event_exception_name(enum trail_exception_type type)
{
	static const char *const names[] = {
		[TRAIL_EXCEPTION_INTERRUPT] = "interrupt",
		[TRAIL_EXCEPTION_FAULT] = "fault",
		[TRAIL_EXCEPTION_CALL] = "call",
		[TRAIL_EXCEPTION_ABORT] = "abort",
	};
	return NAME_IN(names, type);
}

static void put_status(struct json_writer *json, const struct trail_event *exit)
{
	if (exit->exit.signal) {
		json_put_signed(json, "signal", exit->exit.signal);
		json_put_string(json, "name", linux_signal_name(exit->exit.signal));
	} else {
		json_put_signed(json, "code", exit->exit.code);
	}
}

void event_put_exit(struct json_writer *json, const char *key, const struct trail_event *exit)
{
	if (!exit)
		return json_put_null(json, key);
	json_open_object(json, key);
	put_status(json, exit);
	json_close_object(json);
}

static void put_syscall(struct json_writer *json, const struct trail_event *event,
			const int64_t *result)
{
	const struct syscall_info *info =
		linux_syscall_to_print(event->syscall.isa, event->syscall.number);
	json_put_unsigned(json, "number", event->syscall.number);
	json_put_string(json, "name", info ? info->name : NULL);
	if (event->kind == TRAIL_EVENT_SYSCALL) {
		size_t count =
			info ? strlen(info->arguments) : ARRAY_LENGTH(event->syscall.arguments);
		json_open_array(json, "arguments");
		for (size_t i = 0; i < count; i++)
			json_put_address(json, NULL, event->syscall.arguments[i]);
		json_close_array(json);
	}
	if (result)
		json_put_signed(json, "result", *result);
	if (result && linux_result_error(*result))
		json_put_string(json, "error", linux_result_error(*result));
}

static void put_signal(struct json_writer *json, const struct trail_event *event)
{
	json_put_signed(json, "signal", event->signal.number);
	json_put_string(json, "name", linux_signal_name(event->signal.number));
	json_put_signed(json, "code", event->signal.code);
	json_put_address(json, "pc", event->signal.pc);
	if (linux_signal_is_fault(event->signal.number, event->signal.code))
		json_put_address(json, "fault_address", event->signal.address);
	if (event->signal.handler)
		json_put_address(json, "handler", event->signal.handler);
}

static void put_context(struct json_writer *json, const struct trail_event *event)
{
	json_put_unsigned(json, "pid", event->context.pid);
	json_put_unsigned(json, "tid", event->context.tid);
	if (event->context.privilege == TRAIL_PRIVILEGE_KERNEL)
		json_put_bool(json, "kernel", true);
	if (event->context.address_space)
		json_put_address(json, "address_space", event->context.address_space);
	if (event->context.guest)
		json_put_address(json, "guest", event->context.guest);
}

static void put_exception(struct json_writer *json, const struct trail_event *event)
{
	json_put_string(json, "type", event_exception_name(event->exception.type));
	json_put_unsigned(json, "number", event->exception.number);
	if (event->exception.pc)
		json_put_address(json, "pc", event->exception.pc);
	if (event->exception.handler)
		json_put_address(json, "handler", event->exception.handler);
	if (event->exception.address)
		json_put_address(json, "fault_address", event->exception.address);
}

void event_put(struct json_writer *json, const struct trail_event *event, const int64_t *result)
{
	json_put_string(json, "event", event_kind_name(event->kind));
	json_put_unsigned(json, "time", event->time);
	if (*event->text)
		json_put_string(json, "text", event->text);

	switch (event->kind) {
	case TRAIL_EVENT_START:
		json_put_string(json, "origin", event_origin_name(event->start.origin));
		if (event->position.index > 1)
			json_put_bool(json, "restated", true);
		if (event->start.parent.stream)
			json_put_position(json, "parent", event->start.parent);
		return;
	case TRAIL_EVENT_CONTEXT:
		return put_context(json, event);
	case TRAIL_EVENT_EXCEPTION:
		return put_exception(json, event);
	case TRAIL_EVENT_EXCEPTION_RETURN:
		if (event->exception.pc)
			json_put_address(json, "pc", event->exception.pc);
		return;
	case TRAIL_EVENT_ACCESS:
		json_put_bool(json, "write", event->access.is_write);
		json_put_address(json, "address", event->access.address);
		json_put_unsigned(json, "size", event->access.size);
		return json_put_string(json, "value", event_access_value(event).text);
	case TRAIL_EVENT_EXEC:
		if (event->exec.restated)
			json_put_bool(json, "restated", true);
		return;
	case TRAIL_EVENT_EXIT:
		json_put_bool(json, "process", event->exit.process);
		return put_status(json, event);
	case TRAIL_EVENT_SYSCALL:
		if (event->syscall.in_gap)
			json_put_bool(json, "filtered", true);
		return put_syscall(json, event, result);
	case TRAIL_EVENT_SYSCALL_RESULT:
		return put_syscall(json, event, &event->syscall.result);
	case TRAIL_EVENT_SIGNAL:
		return put_signal(json, event);
	case TRAIL_EVENT_SIGNAL_RETURN:
		return json_put_address(json, "pc", event->signal.pc);
	case TRAIL_EVENT_MAP:
	case TRAIL_EVENT_UNMAP:
		json_put_address(json, "address", event->map.address);
		json_put_unsigned(json, "size", event->map.size);
		return json_put_address(json, "offset", event->map.offset);
	case TRAIL_EVENT_GAP:
		if (event->gap.passage)
			json_put_bool(json, "other_modules", true);
		return json_put_string(json, "reason", event_gap_name(event->gap.reason));
	default:
		return;
	}
}
