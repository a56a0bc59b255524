#include "trail/event_codec.h"

#include <string.h>

#include "base/array.h"
#include "trail/format.h"

#define FIELDS_MAX 9

/* Where a member lies in the struct, which the file never depends on. */
struct field {
	uint8_t offset;
	uint8_t size;
	bool is_signed;
};

#define MEMBER(name) offsetof(struct trail_event, name), sizeof(((struct trail_event *)0)->name)
#define UNSIGNED(name) \
	{ \
		MEMBER(name), false \
	}
#define SIGNED(name) \
	{ \
		MEMBER(name), true \
	}

/* Each kind's fields, in the file's order. Only ever append to a row. */
static const struct field layouts[EVENT_KIND_LAST + 1][FIELDS_MAX] = {
	[TRAIL_EVENT_START] = {UNSIGNED(start.origin), UNSIGNED(start.parent.stream),
			       UNSIGNED(start.parent.index), UNSIGNED(start.parent_pid)},
	[TRAIL_EVENT_CONTEXT] = {UNSIGNED(context.pid), UNSIGNED(context.tid),
				 UNSIGNED(context.privilege), UNSIGNED(context.cpu),
				 UNSIGNED(context.address_space), UNSIGNED(context.guest)},
	[TRAIL_EVENT_EXEC] = {UNSIGNED(exec.restated)},
	[TRAIL_EVENT_EXIT] = {UNSIGNED(exit.process), SIGNED(exit.code), SIGNED(exit.signal)},
	[TRAIL_EVENT_SYSCALL] = {UNSIGNED(syscall.isa), UNSIGNED(syscall.number),
				 SIGNED(syscall.arguments[0]), SIGNED(syscall.arguments[1]),
				 SIGNED(syscall.arguments[2]), SIGNED(syscall.arguments[3]),
				 SIGNED(syscall.arguments[4]), SIGNED(syscall.arguments[5]),
				 UNSIGNED(syscall.in_gap)},
	[TRAIL_EVENT_SYSCALL_RESULT] = {UNSIGNED(syscall.isa), UNSIGNED(syscall.number),
					SIGNED(syscall.result)},
	[TRAIL_EVENT_SIGNAL] = {SIGNED(signal.number), SIGNED(signal.code),
				UNSIGNED(signal.address), UNSIGNED(signal.pc),
				UNSIGNED(signal.handler)},
	[TRAIL_EVENT_SIGNAL_RETURN] = {UNSIGNED(signal.pc)},
	[TRAIL_EVENT_MAP] = {UNSIGNED(map.address), UNSIGNED(map.size), UNSIGNED(map.offset),
			     UNSIGNED(map.module)},
	[TRAIL_EVENT_UNMAP] = {UNSIGNED(map.address), UNSIGNED(map.size), UNSIGNED(map.offset),
			       UNSIGNED(map.module)},
	[TRAIL_EVENT_GAP] = {UNSIGNED(gap.reason), UNSIGNED(gap.passage)},
	[TRAIL_EVENT_EXCEPTION] = {UNSIGNED(exception.type), UNSIGNED(exception.number),
				   UNSIGNED(exception.pc), UNSIGNED(exception.handler),
				   UNSIGNED(exception.address)},
	[TRAIL_EVENT_EXCEPTION_RETURN] = {UNSIGNED(exception.pc)},
	[TRAIL_EVENT_ACCESS] = {UNSIGNED(access.size), UNSIGNED(access.is_write),
				UNSIGNED(access.address), UNSIGNED(access.value[0]),
				UNSIGNED(access.value[1])},
};

static uint64_t field_get(const struct trail_event *event, struct field field)
{
	const char *member = (const char *)event + field.offset;
	uint64_t value;
	if (field.size == sizeof(uint64_t)) {
		memcpy(&value, member, sizeof(value));
	} else if (field.size == sizeof(uint32_t)) {
		uint32_t narrow;
		memcpy(&narrow, member, sizeof(narrow));
		value = field.is_signed ? (uint64_t)(int64_t)(int32_t)narrow : narrow;
	} else {
		value = *(const bool *)member;
	}
	return field.is_signed ? zigzag(value) : value;
}

/* False if the value does not fit. */
static bool field_set(struct trail_event *event, struct field field, uint64_t stored)
{
	char *member = (char *)event + field.offset;
	uint64_t value = field.is_signed ? unzigzag(stored) : stored;
	if (field.size == sizeof(uint64_t)) {
		memcpy(member, &value, sizeof(value));
		return true;
	}
	if (field.size == sizeof(uint32_t)) {
		uint32_t narrow = (uint32_t)value;
		memcpy(member, &narrow, sizeof(narrow));
		return stored <= UINT32_MAX;
	}
	*(bool *)member = value != 0;
	return stored <= 1;
}

bool event_is_landmark(const struct trail_event *event)
{
	switch (event->kind) {
	case TRAIL_EVENT_START:
	case TRAIL_EVENT_CONTEXT:
	case TRAIL_EVENT_EXEC:
	case TRAIL_EVENT_EXIT:
		return true;
	case TRAIL_EVENT_GAP:
		return !event->gap.passage;
	case TRAIL_EVENT_SIGNAL:
		return event->signal.handler == 0;
	default:
		return false;
	}
}

int context_compare_tasks(const struct trail_event *a, const struct trail_event *b)
{
	if (a->context.guest != b->context.guest)
		return COMPARE(a->context.guest, b->context.guest);
	if (a->context.tid || b->context.tid)
		return COMPARE(a->context.tid, b->context.tid);
	if (a->context.pid != b->context.pid)
		return COMPARE(a->context.pid, b->context.pid);
	return COMPARE(a->context.address_space, b->context.address_space);
}

/* Privilege is left out: it changes at every system call and interrupt. */
static bool is_same_context(const struct trail_event *a, const struct trail_event *b)
{
	return a->kind == b->kind && a->context.pid == b->context.pid &&
	       context_compare_tasks(a, b) == 0 &&
	       strcmp(a->text ? a->text : "", b->text ? b->text : "") == 0;
}

bool landmark_choose(struct landmark_choice *choice, const struct trail_event *event)
{
	if (!event_is_landmark(event))
		return false;
	if (event->kind == TRAIL_EVENT_CONTEXT) {
		bool repeats = is_same_context(&choice->context, event);
		choice->context = *event;
		return !repeats;
	}
	if (!event_is_filtered_gap(event))
		return true;
	choice->seen++;
	return choice->seen <= LANDMARK_FILTERED_GAPS || choice->seen == choice->filtered_gaps;
}

void event_encode(struct bytes_out *out, struct event_base *base, const struct trail_event *event)
{
	put_varint(out, event->kind);
	put_varint(out, event->position.index - base->position.index);
	put_varint(out, zigzag(event->time - base->time));
	*base = (struct event_base){event->position, event->time};

	const struct field *layout = layouts[event->kind];
	uint64_t values[FIELDS_MAX];
	size_t count = 0;
	for (; count < FIELDS_MAX && layout[count].size; count++)
		values[count] = field_get(event, layout[count]);
	while (count > 0 && values[count - 1] == 0)
		count--;
	put_varint(out, count);
	for (size_t i = 0; i < count; i++)
		put_varint(out, values[i]);

	put_varint(out, event_register_count(event));
	for (uint32_t i = 0; i < event_register_count(event); i++)
		put_varint(out, event->signal.registers[i]);
	put_string(out, event->text);
}

void event_decode(struct bytes_in *in, struct event_base *base, struct trail_event *event,
		  uint64_t registers[TRAIL_REGISTERS_MAX])
{
	uint64_t kind = get_varint(in);
	uint64_t advance = get_varint(in);
	if (advance > POSITION_MAX - base->position.index)
		advance = bytes_fail(in);
	base->position.index += advance;
	base->time += unzigzag(get_varint(in));

	memset(event, 0, sizeof(*event));
	event->kind = kind <= EVENT_KIND_LAST ? (enum trail_event_kind)kind : EVENT_UNKNOWN;
	event->position = base->position;
	event->time = base->time;

	const struct field *layout = layouts[event->kind];
	uint64_t count = get_varint(in);
	for (uint64_t i = 0; i < count && !in->failed; i++) {
		uint64_t value = get_varint(in);
		if (i < FIELDS_MAX && layout[i].size && !field_set(event, layout[i], value))
			bytes_fail(in);
	}

	count = get_varint(in);
	for (uint64_t i = 0; i < count && !in->failed; i++) {
		uint64_t value = get_varint(in);
		if (event->kind == TRAIL_EVENT_SIGNAL && i < TRAIL_REGISTERS_MAX) {
			registers[event->signal.register_count++] = value;
			event->signal.registers = registers;
		}
	}
	event->text = get_string(in);
}

struct landmark_choice landmark_choice_for(struct bytes_in events)
{
	struct landmark_choice choice = {0};
	struct event_base base = {0};
	while (events.left > 0 && !events.failed) {
		struct trail_event event;
		uint64_t registers[TRAIL_REGISTERS_MAX];
		event_decode(&events, &base, &event, registers);
		choice.filtered_gaps += event_is_filtered_gap(&event);
	}
	return choice;
}
