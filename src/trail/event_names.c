#include "trail/event_names.h"

#include "base/array.h"

const char *event_kind_name(enum trail_event_kind kind)
{
	static const char *const names[] = {
		[TRAIL_EVENT_START] = "start",
		[TRAIL_EVENT_CONTEXT] = "context",
		[TRAIL_EVENT_EXEC] = "exec",
		[TRAIL_EVENT_EXIT] = "exit",
		[TRAIL_EVENT_SYSCALL] = "syscall",
		[TRAIL_EVENT_SYSCALL_RESULT] = "syscall_result",
		[TRAIL_EVENT_SIGNAL] = "signal",
		[TRAIL_EVENT_SIGNAL_RETURN] = "signal_return",
		[TRAIL_EVENT_MAP] = "map",
		[TRAIL_EVENT_UNMAP] = "unmap",
		[TRAIL_EVENT_GAP] = "gap",
		[TRAIL_EVENT_MARK] = "mark",
		[TRAIL_EVENT_EXCEPTION] = "exception",
		[TRAIL_EVENT_EXCEPTION_RETURN] = "exception_return",
		[TRAIL_EVENT_ACCESS] = "access",
	};
	return (size_t)kind < ARRAY_LENGTH(names) && names[kind] ? names[kind] : "unknown";
}
