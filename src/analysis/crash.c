#include "analysis/crash.h"

#include <signal.h>
#include <string.h>

#include "analysis/mapping_search.h"
#include "isa/linux.h"

/* A program that runs on for longer after a stray return probably meant it, to switch stacks. */
enum {
	STRAY_RETURN_REACH = 100000
};

enum {
	RECURSION_PERIOD_MAX = 8
};

int crash_signal(const struct trail_stream *stream)
{
	if (stream->fatal_signal)
		return stream->fatal_signal->signal.number;
	return stream->exit ? stream->exit->exit.signal : 0;
}

static bool is_program_error(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

bool crash_is_fault(const struct trail_event *signal)
{
	return is_program_error(signal->signal.number) && signal->signal.code > 0;
}

const struct selection_range *crash_find(const struct trail *trail,
					 const struct selection *selection)
{
	const struct selection_range *killed = NULL;
	const struct selection_range *other = NULL;
	uint64_t other_time = UINT64_MAX;
	uint32_t first_pid = 0;
	for (size_t i = 0; i < selection->count; i++) {
		const struct selection_range *range = &selection->ranges[i];
		const struct trail_stream *stream = trail_stream_find(trail, range->stream);
		first_pid = i == 0 ? stream->pid : first_pid;
		int signal = range->to == stream->end ? crash_signal(stream) : 0;
		if (signal && stream->pid == first_pid) {
			if (stream->fatal_signal)
				return range;
			killed = killed ? killed : range;
		} else if (stream->fatal_signal && is_program_error(signal) &&
			   (!other || stream->fatal_signal->time < other_time)) {
			other = range;
			other_time = stream->fatal_signal->time;
		}
	}
	return killed ? killed : other;
}

static bool is_indirect(enum trail_ending ending)
{
	return ending == TRAIL_ENDING_RETURN || ending == TRAIL_ENDING_INDIRECT_JUMP ||
	       ending == TRAIL_ENDING_INDIRECT_CALL;
}

/* x86-64 refuses a non-canonical address with a protection fault, which reports no address. */
static bool is_protection_fault(const struct trail_event *event)
{
	return event->signal.number == SIGSEGV && event->signal.code == SI_KERNEL;
}

static bool failed_to_fetch(const struct trail_event *event)
{
	uint64_t pc = event->signal.pc;
	if (is_protection_fault(event))
		return pc >> 47 != 0;
	return event->signal.number == SIGSEGV && event->signal.address == pc &&
	       linux_signal_is_fault(SIGSEGV, event->signal.code);
}

static void examine_last_run(struct crash *crash, const struct trail_step *run)
{
	const struct trail_block *block = run->block;
	uint32_t next = run->first + run->count;
	uint64_t pc = crash->event->signal.pc;
	uint64_t inside = 0;
	for (uint32_t i = 0; i < next; i++)
		inside += block->lengths[i];

	struct crash_cause *cause = &crash->cause;
	if (next < block->count && block->address + inside == pc) {
		if (block->lengths[next] <= sizeof(crash->bytes)) {
			crash->size = block->lengths[next];
			crash->isa = block->isa;
			memcpy(crash->bytes, block->bytes + inside, crash->size);
		}
		if (next + 1 == block->count && is_indirect(block->ending) &&
		    is_protection_fault(crash->event))
			*cause = (struct crash_cause){crash->position, block->ending,
						      .target_known = false};
	} else if (next == block->count && failed_to_fetch(crash->event) &&
		   block->ending != TRAIL_ENDING_NONE && block->ending != TRAIL_ENDING_SYSCALL) {
		struct trail_position last = {crash->position.stream, crash->position.index - 1};
		*cause = (struct crash_cause){last, block->ending, true, .target = pc};
	}
}

/* The last instruction is the one before the signal only if no gap lies between. */
static struct trail_error *examine_end(const struct trail *trail, struct crash *crash)
{
	struct trail_cursor *cursor = NULL;
	struct trail_error *error = trail_cursor_create(trail, crash->position, &cursor);
	if (!error)
		error = trail_cursor_seek(cursor, crash->position, TRAIL_AFTER_EVENTS);
	const struct trail_step *step = NULL;
	bool before_signal = false;
	while (!error && !(error = trail_cursor_prev(cursor, &step)) && step->event &&
	       !(before_signal && step->kind == TRAIL_STEP_GAP))
		before_signal |= step->event->kind == TRAIL_EVENT_SIGNAL;
	if (!error && step->kind == TRAIL_STEP_RUN)
		examine_last_run(crash, step);
	trail_cursor_destroy(cursor);
	return error;
}

/* Where the signal struck in code that was not recorded, only the mappings can name it. */
static void name_unrecorded_place(const struct history_sources *sources, struct crash *crash)
{
	struct call_stack *stack = &crash->stack;
	uint64_t pc = crash->event->signal.pc;
	if (!stack->depth || !pc || stack->place.module ||
	    (stack->place.address != pc && !(stack->frames[0].flags & STACK_FILTERED)))
		return;
	stack->place = mapping_search(sources->trail, crash->position, pc);
	if (stack->place.module)
		stack->frames[0].function = symbols_function(sources->symbols, stack->place.module,
							     stack->place.offset, NULL);
}

static struct trail_error *find_cause(const struct history_sources *sources, struct crash *crash)
{
	struct trail_error *error = examine_end(sources->trail, crash);
	if (error)
		return error;

	struct crash_cause *cause = &crash->cause;
	const struct stack_stray_return *stray = &crash->stack.stray;
	if (stray->position.stream && stray->expected &&
	    crash->position.index - stray->position.index <= STRAY_RETURN_REACH)
		*cause = (struct crash_cause){stray->position, TRAIL_ENDING_RETURN, true,
					      .target = stray->target};
	if (!cause->position.stream)
		return NULL;

	error = stacks_at(sources->stacks, cause->position, &cause->stack);
	if (!error && cause->transfer == TRAIL_ENDING_RETURN && cause->stack.depth)
		cause->expected = cause->stack.frames[0].return_address;
	return error;
}

struct trail_error *crash_analyse(const struct history_sources *sources, uint32_t stream,
				  struct crash *out)
{
	const struct trail_stream *crashed = trail_stream_find(sources->trail, stream);
	const struct trail_event *event = crashed->fatal_signal;
	*out = (struct crash){
		.stream = crashed,
		.signal = crash_signal(crashed),
		.event = event && event->signal.number != SIGKILL ? event : NULL,
		.position = event ? event->position : (struct trail_position){stream, crashed->end},
	};
	struct trail_error *error = stacks_at(sources->stacks, out->position, &out->stack);
	if (error || !out->event)
		return error;
	name_unrecorded_place(sources, out);
	return is_program_error(out->signal) ? find_cause(sources, out) : NULL;
}

void crash_release(struct crash *crash)
{
	call_stack_release(&crash->stack);
	call_stack_release(&crash->cause.stack);
}

const char *crash_transfer_name(enum trail_ending transfer)
{
	if (transfer == TRAIL_ENDING_RETURN)
		return "return";
	return transfer == TRAIL_ENDING_CALL || transfer == TRAIL_ENDING_INDIRECT_CALL ? "call"
										       : "jump";
}

struct stack_place crash_frame_place(const struct call_stack *stack, size_t index)
{
	return index ? stack->frames[index - 1].call_site : stack->place;
}

struct crash_recursion crash_find_recursion(const struct call_stack *stack, size_t index)
{
	struct crash_recursion best = {0};
	for (size_t period = 1; period <= RECURSION_PERIOD_MAX && period <= index + 1; period++) {
		size_t end = index + 1;
		for (; end < stack->depth; end++) {
			uint64_t address = crash_frame_place(stack, end).address;
			if (!address || address != crash_frame_place(stack, end - period).address)
				break;
		}
		size_t repeats = (end - index - 1) / period;
		if (repeats * period > best.repeats * best.period)
			best = (struct crash_recursion){period, repeats};
	}
	return best;
}

void crash_frame_resolve(struct symbols *symbols, const struct call_stack *stack, size_t index,
			 struct crash_frame *frame)
{
	struct stack_place place = crash_frame_place(stack, index);
	if (!place.address) {
		frame->levels[0] = (struct symbol_frame){0};
		frame->level_count = 1;
	} else if (place.address != frame->place.address || place.module != frame->place.module) {
		frame->level_count = symbols_frames(symbols, place.module, place.offset,
						    frame->levels, CRASH_INLINED_MAX);
	}
	frame->place = place;
	/* Where no symbol covers the code, only the tracker knows which function was called. */
	frame->levels[frame->level_count - 1].function = stack->frames[index].function->name;
}
