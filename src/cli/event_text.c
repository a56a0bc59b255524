#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "cli/event_view.h"
#include "cli/terminal.h"
#include "isa/linux.h"

static void print_argument(FILE *out, enum syscall_value kind, uint64_t value)
{
	if (kind == SYSCALL_DIRECTORY && (int32_t)value == AT_FDCWD)
		print_styled(out, STYLE_PLAIN, "AT_FDCWD");
	else if (kind == SYSCALL_SIGNAL && linux_signal_name((int32_t)value))
		print_styled(out, STYLE_PLAIN, "%s", linux_signal_name((int32_t)value));
	else if (kind == SYSCALL_INT || kind == SYSCALL_DIRECTORY || kind == SYSCALL_SIGNAL)
		print_styled(out, STYLE_PLAIN, "%" PRId32, (int32_t)value);
	else if (kind == SYSCALL_LONG)
		print_styled(out, STYLE_PLAIN, "%" PRId64, (int64_t)value);
	else if (kind == SYSCALL_HEX)
		print_styled(out, STYLE_PLAIN, "%#" PRIx32, (uint32_t)value);
	else if (kind == SYSCALL_OCTAL)
		print_styled(out, STYLE_PLAIN, "%#" PRIo32, (uint32_t)value);
	else
		print_styled(out, STYLE_PLAIN, "%#" PRIx64, value);
}

static void print_syscall(FILE *out, const struct trail_event *event)
{
	const struct syscall_info *info =
		linux_syscall_to_print(event->syscall.isa, event->syscall.number);
	if (info)
		print_styled(out, STYLE_EVENT, "%s", info->name);
	else
		print_styled(out, STYLE_EVENT, "syscall_%" PRIu32, event->syscall.number);

	const char *kinds = info ? info->arguments : "pppppp";
	const char *path = *event->text ? strchr(kinds, SYSCALL_PATH) : NULL;
	print_styled(out, STYLE_PLAIN, "(");
	for (size_t i = 0; kinds[i]; i++) {
		print_styled(out, STYLE_PLAIN, "%s", i ? ", " : "");
		if (kinds + i == path)
			print_styled(out, STYLE_SOURCE, "\"%s\"", event->text);
		else
			print_argument(out, (enum syscall_value)kinds[i],
				       event->syscall.arguments[i]);
	}
	print_styled(out, STYLE_PLAIN, ")");
}

static void print_result(FILE *out, const struct trail_event *event, int64_t result)
{
	const struct syscall_info *info =
		linux_syscall_to_print(event->syscall.isa, event->syscall.number);
	const char *error = linux_result_error(result);
	if (result == TRAIL_SYSCALL_RESTARTED)
		print_styled(out, STYLE_WARNING, "interrupted, to be restarted");
	else if (error)
		print_styled(out, STYLE_WARNING, "-%s", error);
	else if (info && info->returns_pointer)
		print_styled(out, STYLE_PLAIN, "%#" PRIx64, (uint64_t)result);
	else
		print_styled(out, STYLE_PLAIN, "%" PRId64, result);
}

void event_print_signal(FILE *out, const struct trail_event *signal)
{
	int number = signal->signal.number;
	const char *cause = linux_signal_cause(number, signal->signal.code);
	print_styled(out, signal->signal.handler ? STYLE_EVENT : STYLE_BAD, "%s",
		     format_signal(number).text);
	if (cause && linux_signal_is_fault(number, signal->signal.code))
		print_styled(out, STYLE_PLAIN, " (%s: 0x%" PRIx64 ")", cause,
			     signal->signal.address);
	else if (cause)
		print_styled(out, STYLE_PLAIN, " (%s)", cause);
}

void event_print_exit(FILE *out, const struct trail_event *exit)
{
	if (exit->exit.signal)
		print_styled(out, STYLE_BAD, "killed by %s", format_signal(exit->exit.signal).text);
	else
		print_styled(out, exit->exit.code ? STYLE_WARNING : STYLE_GOOD,
			     "exited with code %" PRId32, exit->exit.code);
}

static void print_start(FILE *out, const struct trail_event *event)
{
	bool is_restated = event->position.index > 1;
	print_styled(out, STYLE_EVENT, "%s",
		     is_restated ? "earlier history was dropped; it began" : "start");
	print_styled(out, STYLE_PLAIN, " (%s)", event_origin_name(event->start.origin));
	if (event->start.parent.stream)
		print_styled(out, STYLE_PLAIN, " from %s",
			     format_position(event->start.parent).text);
}

static void print_mapping(FILE *out, const struct trail_event *event)
{
	print_styled(out, STYLE_EVENT, event->kind == TRAIL_EVENT_MAP ? "map" : "unmap");
	print_styled(out, STYLE_PLAIN, " 0x%" PRIx64 "-0x%" PRIx64, event->map.address,
		     event->map.address + event->map.size);
	if (*event->text)
		print_styled(out, STYLE_SOURCE, " %s", event->text);
	if (event->map.offset)
		print_styled(out, STYLE_PLAIN, " +0x%" PRIx64, event->map.offset);
}

static void print_labelled(FILE *out, const char *label, const char *text)
{
	print_styled(out, STYLE_EVENT, "%s ", label);
	print_styled(out, STYLE_SOURCE, "%s", text);
}

static void print_context(FILE *out, const struct trail_event *event)
{
	print_labelled(out, "task", event->text);
	print_styled(out, STYLE_PLAIN, "%s(pid %" PRIu32 ", tid %" PRIu32, *event->text ? " " : "",
		     event->context.pid, event->context.tid);
	if (event->context.address_space)
		print_styled(out, STYLE_PLAIN, ", space 0x%" PRIx64, event->context.address_space);
	if (event->context.guest)
		print_styled(out, STYLE_PLAIN, ", guest 0x%" PRIx64, event->context.guest);
	print_styled(out, STYLE_PLAIN, "%s)",
		     event->context.privilege == TRAIL_PRIVILEGE_KERNEL ? ", kernel" : "");
}

static void print_exception(FILE *out, const struct trail_event *event)
{
	print_styled(out, STYLE_EVENT, "exception");
	if (event->exception.type)
		print_styled(out, STYLE_PLAIN, " (%s)",
			     event_exception_name(event->exception.type));
	if (*event->text)
		print_styled(out, STYLE_SOURCE, " %s", event->text);
	else if (event->exception.number)
		print_styled(out, STYLE_PLAIN, " %" PRIu32, event->exception.number);
	if (event->exception.pc)
		print_styled(out, STYLE_PLAIN, " at 0x%" PRIx64, event->exception.pc);
	if (event->exception.address)
		print_styled(out, STYLE_PLAIN, ", address 0x%" PRIx64, event->exception.address);
}

struct short_text event_access_value(const struct trail_event *access)
{
	const uint64_t *value = access->access.value;
	struct short_text out;
	if (value[1])
		snprintf(out.text, sizeof(out.text), "0x%" PRIx64 "%016" PRIx64, value[1],
			 value[0]);
	else
		snprintf(out.text, sizeof(out.text), "0x%" PRIx64, value[0]);
	return out;
}

void event_print(FILE *out, const struct trail_event *event, const int64_t *result)
{
	switch (event->kind) {
	case TRAIL_EVENT_START:
		return print_start(out, event);
	case TRAIL_EVENT_CONTEXT:
		return print_context(out, event);
	case TRAIL_EVENT_EXEC:
		return print_labelled(out, event->exec.restated ? "already running" : "exec",
				      event->text);
	case TRAIL_EVENT_EXIT:
		print_styled(out, STYLE_EVENT, event->exit.process ? "process " : "thread ");
		return event_print_exit(out, event);
	case TRAIL_EVENT_SYSCALL:
		print_syscall(out, event);
		if (result) {
			print_styled(out, STYLE_PLAIN, " = ");
			print_result(out, event, *result);
		}
		if (event->syscall.in_gap)
			print_styled(out, STYLE_FAINT, "  (from filtered code)");
		return;
	case TRAIL_EVENT_SYSCALL_RESULT:
		print_styled(out, STYLE_PLAIN, "= ");
		return print_result(out, event, event->syscall.result);
	case TRAIL_EVENT_SIGNAL:
		event_print_signal(out, event);
		print_styled(out, STYLE_PLAIN, " at 0x%" PRIx64 "%s", event->signal.pc,
			     event->signal.handler ? ", handled" : "");
		return;
	case TRAIL_EVENT_SIGNAL_RETURN:
		print_styled(out, STYLE_EVENT, "return from signal");
		print_styled(out, STYLE_PLAIN, " to 0x%" PRIx64, event->signal.pc);
		return;
	case TRAIL_EVENT_MAP:
	case TRAIL_EVENT_UNMAP:
		return print_mapping(out, event);
	case TRAIL_EVENT_GAP:
		print_styled(out, event->gap.passage ? STYLE_FAINT : STYLE_WARNING, "gap (%s)%s",
			     event_gap_name(event->gap.reason),
			     event->gap.passage ? ": other modules" : "");
		print_styled(out, STYLE_PLAIN, "%s%s", *event->text ? ": " : "", event->text);
		return;
	case TRAIL_EVENT_MARK:
		return print_labelled(out, "mark", event->text);
	case TRAIL_EVENT_ACCESS:
		print_styled(out, STYLE_EVENT, event->access.is_write ? "write" : "read");
		print_styled(out, STYLE_PLAIN, " %" PRIu32 " at 0x%" PRIx64 " = %s",
			     event->access.size, event->access.address,
			     event_access_value(event).text);
		return;
	case TRAIL_EVENT_EXCEPTION:
		return print_exception(out, event);
	case TRAIL_EVENT_EXCEPTION_RETURN:
		print_styled(out, STYLE_EVENT, "return from exception");
		if (event->exception.pc)
			print_styled(out, STYLE_PLAIN, " to 0x%" PRIx64, event->exception.pc);
		return;
	}
	print_styled(out, STYLE_FAINT, "an event of unknown kind %u", event->kind);
}
