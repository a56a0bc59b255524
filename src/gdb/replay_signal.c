/* What a thread looked like at a signal or a system call. A replay stops only once the handler has
 * been entered, so the interrupted registers come from the frame that was made for it. */
#include <signal.h>
#include <string.h>

#include "engine/context.h"
#include "gdb/replay_inside.h"
#include "isa/linux.h"

/* The x86-64 kernel's, whose signal mask is shorter than the C library's. */
struct signal_frame {
	uint64_t return_address;
	uint64_t flags;
	uint64_t link;
	stack_t stack;
	uint64_t general[23]; /* r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, flags... */
	uint64_t vectors_at;
	uint64_t reserved[8];
	uint64_t mask;
	siginfo_t info;
};

static struct trail_error *read_vectors(struct trail_replay *replay, uint64_t address,
					struct trail_registers *out)
{
	const struct processor *processor = &replay->replayer.machines.area->processor;
	size_t size = XSAVE_HEADER_AT + XSAVE_HEADER_BYTES;
	for (size_t i = 0; i < STATE_COMPONENTS; i++)
		if (processor->components >> i & 1 &&
		    processor->offsets[i] + processor->sizes[i] > size)
			size = processor->offsets[i] + processor->sizes[i];
	uint8_t area[XSAVE_BYTES] = {0};
	struct trail_error *err =
		trail_replay_read(replay, address, area, size < sizeof(area) ? size : sizeof(area));
	if (!err)
		registers_unpack(processor, (uint64_t[STATE_REGISTER_COUNT]){0}, area, out);
	return err;
}

/* `struck` comes with the registers at a handler's first instruction. */
static struct trail_error *undo_delivery(struct trail_replay *replay, struct struck *struck)
{
	static const uint8_t places[TRAIL_EFLAGS + 1] = {13, 11, 14, 12, 9, 8, 10, 15, 0,
							 1,  2,	 3,  4,	 5, 6, 7,  16, 17};
	struct signal_frame frame;
	struct trail_registers before;
	const uint64_t *inside = struck->registers.general;
	struct trail_error *err =
		trail_replay_read(replay, inside[TRAIL_RSP], &frame, sizeof(frame));
	err = err ? err : read_vectors(replay, frame.vectors_at, &before);
	if (err)
		return err;
	for (size_t i = 0; i < TRAIL_REGISTER_COUNT; i++)
		before.general[i] = i < sizeof(places) ? frame.general[places[i]] : inside[i];
	before.general[TRAIL_EFLAGS] &= ~(uint64_t)FLAG_RESUME;
	struck->registers = before;
	struck->info = frame.info;
	return NULL;
}

static struct trail_error *strike(struct replay_target *target, const struct trail_event *event)
{
	struct struck *struck = &target->struck;
	const struct trail_registers *registers;
	struct trail_error *err =
		trail_replay_registers(target->replay, event->position.stream, &registers);
	if (err)
		return err;
	*struck = (struct struck){event->position.stream, .registers = *registers};
	struck->info.si_signo = event->signal.number;
	struck->info.si_code = event->signal.code;
	if (linux_signal_is_fault(event->signal.number, event->signal.code))
		struck->info.si_addr = (void *)event->signal.address;
	/* A handler's own stack pointer is needed first, to find its frame. */
	size_t count = event->signal.handler ? 0 : event->signal.register_count;
	for (size_t i = 0; i < count && i <= TRAIL_EFLAGS; i++)
		struck->registers.general[i] = event->signal.registers[i];
	struck->registers.general[TRAIL_EFLAGS] &= ~(uint64_t)FLAG_RESUME;
	return NULL;
}

struct trail_error *replay_target_load_event(struct replay_target *target)
{
	const struct replay_place *place = &target->place;
	target->struck.stream = 0;
	target->syscall = -1;
	if (!place->event.stream)
		return NULL;
	struct trail_events *events = NULL;
	const struct trail_event *event;
	size_t deliveries = 0; /* this one's, and those that came before its handler could run */
	struct trail_error *err =
		trail_events_create(target->base.trail, place->event, TRAIL_BEFORE_EVENTS, &events);
	while (!err && !(err = trail_events_next(events, &event)) && event &&
	       event->position.index == place->event.index) {
		bool is_signal = event->kind == TRAIL_EVENT_SIGNAL;
		bool is_call = event->kind == TRAIL_EVENT_SYSCALL ||
			       event->kind == TRAIL_EVENT_SYSCALL_RESULT;
		bool is_awaited = place->rank == RANK_BEFORE_EVENTS && !target->struck.stream;
		if (is_signal && (is_awaited || chronicle_rank(event) == place->rank))
			err = strike(target, event);
		else if (is_call && chronicle_rank(event) == place->rank)
			target->syscall = (int)event->syscall.number;
		deliveries += is_signal && target->struck.stream && event->signal.handler;
	}
	trail_events_destroy(events);
	for (; !err && deliveries; deliveries--)
		err = undo_delivery(target->replay, &target->struck);
	return err;
}
