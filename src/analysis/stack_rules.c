#include "analysis/stack_rules.h"

#include <signal.h>

#include "analysis/stack_exceptions.h"
#include "analysis/stack_hidden.h"
#include "analysis/stack_search.h"
#include "isa/linux.h"
#include "trail/passage.h"

/* How far below swapcontext a system call can be. Some ISAs make it through the C library. */
#define SWITCH_CALL_DEPTH_MAX 4u
#define RETPOLINE_TRAP_MAX 8 /* bytes */

/* What a frame hands on to one that takes its place. */
#define PLACE_FLAGS \
	(STACK_TAIL_CALLED | STACK_SIGNAL | FRAME_ROOT | FRAME_MID_RETURN | FRAME_BINDER | \
	 FRAME_INTERRUPTION)

struct turn {
	const struct piece *from;
	const struct piece *to;
	uint64_t position;
};

/* libgcc walks the frames in one function, which reaches _Unwind_Find_FDE through another. */
static void count_unwound_frame(struct tracker *tracker)
{
	size_t helper = lane_caller(&tracker->lane, tracker->lane.depth);
	uint64_t loop = tracker->lane.frames[lane_caller(&tracker->lane, helper)].entered;
	struct unwinding *unwinding = &tracker->notes.unwinding;
	if (unwinding->loop_entered != loop)
		*unwinding = (struct unwinding){.loop_entered = loop};
	unwinding->frames++;
}

static void enter(struct tracker *tracker, const struct turn *turn, struct site site,
		  uint32_t flags)
{
	const struct piece *to = turn->to;
	struct frame frame = {.site = site,
			      .entered = turn->position,
			      .function = to->function,
			      .region = to->function,
			      .flags = flags};
	if ((to->traits & PIECE_UNBOUNDED) && !(flags & STACK_INFERRED)) {
		struct stack_place entry = piece_place(to);
		frame.function =
			symbols_called_function(tracker->symbols, entry.module, entry.offset)->id;
	}
	if (to->traits & PIECE_STUB)
		frame.flags |= STACK_STUB;
	if (to->traits & PIECE_SWITCH)
		frame.flags |= FRAME_SWITCH;
	if (to->traits & PIECE_HIDDEN)
		frame.flags |= STACK_FILTERED;
	tracker_push(tracker, &frame);

	size_t caller;
	if ((to->traits & PIECE_SETJMP) &&
	    (caller = lane_caller(&tracker->lane, tracker->lane.depth)))
		tracker->lane.frames[caller].flags |= FRAME_SETJMP;
	if (to->traits & PIECE_FINDS_FRAME)
		count_unwound_frame(tracker);
}

static uint32_t inferred_unless_entry(const struct piece *piece)
{
	return piece->traits & PIECE_ENTRY ? 0 : STACK_INFERRED;
}

static void enter_root(struct tracker *tracker, const struct turn *turn)
{
	enter(tracker, turn, (struct site){0}, FRAME_ROOT | inferred_unless_entry(turn->to));
}

/* Ends the frames from `depth` inwards, and starts one in the place of the outermost. */
static void replace(struct tracker *tracker, const struct turn *turn, size_t depth, uint32_t flags)
{
	struct frame old = tracker->lane.frames[depth];
	tracker_pop_to(tracker, depth - 1, STACK_LEAVE, turn->position);
	enter(tracker, turn, old.site, (old.flags & PLACE_FLAGS) | flags);
}

static bool is_in_plt(const struct tracker *tracker)
{
	return symbols_function_by_id(tracker->symbols, tracker_top(tracker)->function)->flags &
	       SYMBOL_PLT;
}

/* A jump to another function that stays within the current call. */
static void jump_locally(struct tracker *tracker, const struct turn *turn)
{
	const struct lane *lane = &tracker->lane;
	const struct piece *to = turn->to;
	size_t base = lane_chain_base(lane, lane->depth);
	size_t again = to->traits & PIECE_HIDDEN
			       ? 0
			       : lane_find_region(lane, lane->depth, base, to->function);
	uint32_t flags = inferred_unless_entry(to);
	/* The lazy resolver gives itself away, named or not, by restoring the stack pointer. */
	bool stub = (tracker_top(tracker)->flags & STACK_STUB) ||
		    (turn->from->exit == EXIT_INDIRECT && (turn->from->traits & PIECE_LOADS_SP));
	/* A PLT entry stays under a callee that was left out, since nothing else names that. */
	bool binding = lane->depth > base && (tracker_top(tracker)->flags & FRAME_BINDER);
	if (stub && !binding && (to->traits & (PIECE_HIDDEN | PIECE_BINDS)) && is_in_plt(tracker)) {
		flags |= to->traits & PIECE_BINDS ? FRAME_BINDER : 0;
		stub = false;
	}

	if (binding && !(to->traits & (PIECE_HIDDEN | PIECE_STUB)))
		replace(tracker, turn, lane->depth - 1, FRAME_SUCCESSOR);
	else if (again && !(to->traits & PIECE_ENTRY))
		tracker_pop_to(tracker, again, STACK_LEAVE, turn->position);
	else if (again)
		replace(tracker, turn, again, 0);
	else if (stub)
		replace(tracker, turn, lane->depth, FRAME_SUCCESSOR);
	else if (lane->depth - base + 1 >= TAIL_CHAIN_MAX)
		replace(tracker, turn, lane->depth, flags & STACK_INFERRED);
	else
		enter(tracker, turn, turn->from->last, STACK_TAIL_CALLED | flags);
}

/* Ends the frame at `depth` as if it had returned, after unwinding those inside it. */
static void return_from(struct tracker *tracker, const struct turn *turn, size_t depth)
{
	if (depth < lane_chain_base(&tracker->lane, tracker->lane.depth))
		tracker_pop_to(tracker, depth, STACK_UNWIND, turn->position);
	tracker_pop_to(tracker, depth - 1, STACK_LEAVE, turn->position);

	/* The call may have been its function's last instruction. */
	if (tracker_top(tracker)->region != turn->to->function) {
		struct piece call = {.last = tracker->lane.frames[depth].site};
		jump_locally(tracker, &(struct turn){&call, turn->to, turn->position});
	}
}

static void note_stray_return(struct tracker *tracker, uint64_t target, uint64_t position)
{
	size_t base = lane_chain_base(&tracker->lane, tracker->lane.depth);
	const struct frame *frame = &tracker->lane.frames[base];
	if (target == HIDDEN_ADDRESS)
		return;
	tracker->notes.stray = (struct stack_stray_return){
		.position = {tracker->stream, position - 1},
		.target = target,
		.expected = frame->flags & STACK_SIGNAL || frame->site.end == HIDDEN_ADDRESS
				    ? 0
				    : frame->site.end,
	};
}

static void switch_lane(struct tracker *tracker, struct lane *lane, uint64_t position)
{
	/* setcontext saves nothing, so only an earlier getcontext can lead back here. */
	if ((tracker_top(tracker)->flags & FRAME_SWITCH) && tracker->lane.loading &&
	    !tracker->lane.saved_in && !lane_has_setjmp(&tracker->lane))
		tracker_pop_to(tracker, 0, STACK_UNWIND, position);
	if (lane)
		tracker_resume(tracker, lane, position);
	else
		tracker_suspend(tracker, position);
}

/* Resumes a coroutine that is known only by where it was waiting. */
static bool resume_by_address(struct tracker *tracker, const struct turn *turn)
{
	size_t depth;
	struct lane *lane = suspended_find_waiting(tracker, turn->to, &depth);
	if (!lane)
		return false;

	for (size_t i = 1; tracker->suspended_count > 1 && i <= lane->depth; i++)
		lane->frames[i].flags |= STACK_INFERRED;
	switch_lane(tracker, lane, turn->position);
	if (frame_returns_to(&tracker->lane.frames[depth], turn->to->address))
		return_from(tracker, turn, depth);
	else
		tracker_pop_to(tracker, depth, STACK_UNWIND, turn->position);
	return true;
}

/* Goes on in the middle of a live function, no further in than `innermost`. */
static bool land_in_live_frame(struct tracker *tracker, const struct turn *turn, size_t innermost)
{
	bool certain;
	size_t depth = lane_find_landing(&tracker->lane, innermost, turn->to, &certain);
	if (!depth)
		return false;
	tracker_pop_to(tracker, depth, STACK_UNWIND, turn->position);
	if (!certain)
		tracker_top(tracker)->flags |= STACK_INFERRED;
	return true;
}

static bool land_where_unwinder_counted(struct tracker *tracker, const struct turn *turn)
{
	const struct lane *lane = &tracker->lane;
	struct unwinding unwinding = tracker->notes.unwinding;
	if (unwinding.loop_entered <= tracker_top(tracker)->entered)
		return false;

	size_t depth = lane->depth;
	for (uint64_t i = 0; i < unwinding.frames && depth; i++) {
		/* The unwinder also sees the restorer that the kernel put under a handler. */
		if (lane->frames[lane_chain_base(lane, depth)].flags & STACK_SIGNAL)
			i++;
		i += lane->frames[depth].hidden_calls;
		depth = lane_caller(lane, depth);
	}
	depth = lane_find_region(lane, depth, lane_chain_base(lane, depth), turn->to->function);
	if (depth)
		tracker_pop_to(tracker, depth, STACK_UNWIND, turn->position);
	return depth;
}

/* In a stripped library, longjmp's last part has no name, and may have loaded the stack pointer in
 * an earlier block. */
static bool is_in_longjmp(const struct tracker *tracker, size_t base)
{
	return base > 1 &&
	       cutter_is_unwinder(tracker->cutter, tracker->lane.frames[base - 1].function);
}

/* Control leaves the current call for somewhere other than its return address. */
static void transfer(struct tracker *tracker, const struct turn *turn)
{
	const struct lane *lane = &tracker->lane;
	uint16_t traits = turn->from->traits;
	bool deliberate = turn->from->exit != EXIT_RETURN ||
			  (traits & (PIECE_LOADS_SP | PIECE_UNWINDER | PIECE_SWITCH));
	size_t base = lane_chain_base(lane, lane->depth);
	if (deliberate && land_where_unwinder_counted(tracker, turn))
		return;

	size_t outer = lane_find_return(lane, base, 1, turn->to->address);
	if (outer && turn->from->exit == EXIT_INDIRECT && !(traits & PIECE_UNWINDER)) {
		/* A coroutine that was started by a jump, and so looked like a callee, yields. */
		tracker_split(tracker, outer, turn->position);
		if (tracker_top(tracker)->region != turn->to->function)
			jump_locally(tracker, turn);
		return;
	}
	if (outer) {
		return_from(tracker, turn, outer);
		return;
	}
	if (resume_by_address(tracker, turn))
		return;

	if (!deliberate && (lane->frames[base].flags & FRAME_ROOT)) {
		tracker_pop_to(tracker, 0, STACK_LEAVE, turn->position);
		enter_root(tracker, turn);
		return;
	}
	if (!deliberate && !is_in_longjmp(tracker, base))
		note_stray_return(tracker, turn->to->address, turn->position);

	/* In unbounded code every frame looks like the target, the one that is leaving included. */
	size_t innermost = traits & PIECE_UNBOUNDED ? base - 1 : lane->depth;
	if (!(turn->to->traits & PIECE_ENTRY) && land_in_live_frame(tracker, turn, innermost))
		return;
	switch_lane(tracker, NULL, turn->position);
	enter_root(tracker, turn);
}

static void jump(struct tracker *tracker, const struct turn *turn)
{
	const struct lane *lane = &tracker->lane;
	const struct piece *from = turn->from;
	if (tracker_top(tracker)->region == turn->to->function)
		return;
	if (from->exit == EXIT_DIRECT || (turn->to->traits & PIECE_ENTRY)) {
		jump_locally(tracker, turn);
		return;
	}

	size_t base = lane_chain_base(lane, lane->depth);
	bool far = from->exit == EXIT_FROM_HANDLER ||
		   (from->traits & (PIECE_LOADS_SP | PIECE_UNWINDER));
	/* The lazy resolver may go on to a function that nothing describes. */
	uint32_t forwards = STACK_STUB | (turn->to->traits & PIECE_UNBOUNDED ? FRAME_SUCCESSOR : 0);
	if (frame_returns_to(&lane->frames[base], turn->to->address))
		return_from(tracker, turn, base);
	else if (far && !(tracker_top(tracker)->flags & forwards))
		transfer(tracker, turn);
	else
		jump_locally(tracker, turn);
}

static void call(struct tracker *tracker, const struct turn *turn)
{
	const struct piece *to = turn->to;
	const struct site *site = &turn->from->last;
	bool inside = !(to->traits & PIECE_ENTRY) && to->function == tracker_top(tracker)->region;
	if (inside && to->address == site->end)
		return; /* the idiom for reading the program counter */

	/* With no symbols, a retpoline shows in a call that only hops over its trap. Arm Linux's
	 * way into the kernel is one. */
	bool hops = (to->traits & PIECE_UNBOUNDED) && to->address - site->end <= RETPOLINE_TRAP_MAX;
	if (inside && !(to->traits & PIECE_UNBOUNDED))
		enter(tracker, turn, *site, FRAME_LOCAL | STACK_STUB | STACK_INFERRED);
	else
		enter(tracker, turn, *site, hops ? FRAME_LOCAL : 0);
}

/* glibc's switches pass the signal masks inside both contexts to the kernel, which tells apart
 * coroutines that wait at the same address. */
static bool switch_by_context(struct tracker *tracker, const struct turn *turn)
{
	uint64_t context = tracker->lane.loading;
	if (!context || context == tracker->lane.saved_in)
		return false;

	struct lane *lane = suspended_find_saved(tracker, context);
	size_t base = lane ? lane_chain_base(lane, lane->depth) : 0;
	/* Arm's swapcontext calls setcontext. */
	if (base > 1 && (lane->frames[base - 1].flags & FRAME_SWITCH))
		base = lane_chain_base(lane, base - 1);
	if (lane && frame_returns_to(&lane->frames[base], turn->to->address)) {
		switch_lane(tracker, lane, turn->position);
		return_from(tracker, turn, base);
		return true;
	}
	/* AArch64's comes back into swapcontext, which then returns. */
	if (lane && (turn->to->traits & PIECE_SWITCH) &&
	    lane->frames[base].region == turn->to->function) {
		switch_lane(tracker, lane, turn->position);
		tracker_pop_to(tracker, base, STACK_UNWIND, turn->position);
		return true;
	}
	if (lane)
		tracker_abandon(tracker, lane); /* its context has been reused */
	return false;
}

/* A retpoline calls into itself, and then overwrites or skips that return address. */
static bool leave_retpoline(struct tracker *tracker, const struct turn *turn)
{
	const struct frame *top = tracker_top(tracker);
	if (!(top->flags & FRAME_LOCAL) || (top->flags & FRAME_ROOT))
		return false;
	tracker_pop_to(tracker, tracker->lane.depth - 1, STACK_LEAVE, turn->position);

	struct piece from = *turn->from;
	from.exit = EXIT_INDIRECT;
	struct turn indirect = {&from, turn->to, turn->position};
	size_t base = lane_chain_base(&tracker->lane, tracker->lane.depth);
	if (frame_returns_to(&tracker->lane.frames[base], turn->to->address))
		return_from(tracker, turn, base);
	else if (turn->to->traits & PIECE_ENTRY)
		jump_locally(tracker, &indirect);
	else
		jump(tracker, &indirect);
	return true;
}

static void return_(struct tracker *tracker, const struct turn *turn)
{
	size_t base = lane_chain_base(&tracker->lane, tracker->lane.depth);
	const struct frame *frame = &tracker->lane.frames[base];
	bool switching = tracker_top(tracker)->flags & FRAME_SWITCH;
	if (switching && switch_by_context(tracker, turn))
		return;

	if (frame_returns_to(frame, turn->to->address))
		return_from(tracker, turn, base);
	else if (leave_retpoline(tracker, turn))
		return;
	else if ((frame->flags & STACK_SIGNAL) && !switching &&
		 !(turn->from->traits & (PIECE_LOADS_SP | PIECE_UNWINDER)))
		replace(tracker, turn, base, STACK_STUB | inferred_unless_entry(turn->to));
	else
		transfer(tracker, turn);

	if (switching)
		tracker->lane.saved_in = tracker->lane.loading = 0;
}

static void leave_hidden_code(struct tracker *tracker, const struct turn *turn)
{
	const struct piece *to = turn->to;
	struct piece from = *turn->from;
	bool leapt = from.traits & PIECE_LOADS_SP;
	bool lands = from.exit == EXIT_RETURN ||
		     (from.exit != EXIT_CALL && !(to->traits & PIECE_ENTRY) &&
		      (leapt || !(to->traits & PIECE_UNBOUNDED)));
	if (leapt && (!lands || (to->traits & PIECE_HIDDEN)))
		hidden_take_leap(tracker, turn->position);

	struct frame *top = tracker_top(tracker);
	if (to->traits & PIECE_HIDDEN) {
		top->hidden_calls += from.exit == EXIT_CALL;
		hidden_take_returns(tracker, from.exit == EXIT_RETURN, turn->position);
	} else if (lands) {
		/* What was not seen is never taken for a stray return. */
		bool plain = from.exit == EXIT_RETURN &&
			     ((top->flags & FRAME_ROOT) ||
			      ((top->flags & STACK_SIGNAL) && !top->hidden_calls));
		from.traits = plain ? 0 : PIECE_UNWINDER;
		(from.exit == EXIT_RETURN ? return_ : jump)(
			tracker, &(struct turn){&from, to, turn->position});
	} else if (from.exit == EXIT_CALL || top->hidden_calls) {
		/* After a jump, as from the caller's own PLT, it takes the innermost frame's place.
		 */
		top->hidden_calls -= from.exit != EXIT_CALL;
		enter(tracker, turn, from.last, 0);
	} else {
		from.traits = 0;
		jump_locally(tracker, &(struct turn){&from, to, turn->position});
	}
}

/* A handler that aims the program at an entry is injecting a call, as Go's does. A kernel that does
 * so is delivering a signal. */
static void leave_handler(struct tracker *tracker, const struct turn *turn)
{
	const struct piece *to = turn->to;
	uint32_t interruption = tracker->notes.interruption;
	tracker->notes.interruption = 0;
	if (!(to->traits & PIECE_ENTRY) || to->function == tracker_top(tracker)->region)
		jump(tracker, turn);
	else if (interruption)
		enter(tracker, turn, turn->from->last,
		      STACK_SIGNAL | (interruption & ~(uint32_t)FRAME_EXCEPTION));
	else
		call(tracker, turn);
}

void tracker_turn(struct tracker *tracker, const struct piece *from, const struct piece *to,
		  uint64_t position)
{
	struct turn turn = {from, to, position};
	if (tracker->lane.depth == 0) {
		tracker->notes.interruption = 0;
		enter_root(tracker, &turn);
		return;
	}

	if ((from->traits & PIECE_HIDDEN) && from->exit <= EXIT_RETURN) {
		leave_hidden_code(tracker, &turn);
		return;
	}
	/* On some ISAs, a switch ends in a jump. */
	bool switches = from->exit == EXIT_INDIRECT && (from->traits & PIECE_SWITCH) &&
			tracker->lane.loading;
	switch (switches ? EXIT_RETURN : from->exit) {
	case EXIT_CALL:
		call(tracker, &turn);
		break;
	case EXIT_RETURN:
		return_(tracker, &turn);
		break;
	case EXIT_TO_HANDLER:
		enter(tracker, &turn, from->last,
		      STACK_SIGNAL | tracker->notes.interruption |
			      (from->traits & PIECE_WILD ? FRAME_MID_RETURN : 0));
		tracker->notes.interruption = 0;
		break;
	case EXIT_FROM_HANDLER:
		leave_handler(tracker, &turn);
		break;
	default:
		jump(tracker, &turn);
	}
}

void tracker_follow(struct tracker *tracker, const struct piece *piece, uint64_t position)
{
	if (tracker->notes.gap_pending) {
		tracker_reset(tracker, position);
		tracker->notes.was_filtered = true;
	}
	tracker_turn(tracker, &tracker->notes.previous, piece, position);
	tracker->notes.previous = *piece;
}

/* Code that was left out, as control reaches it from there. */
static struct piece hidden_piece(struct tracker *tracker, const struct piece *from,
				 enum trail_ending ending)
{
	struct piece piece = cutter_hidden(tracker->cutter, ending);
	bool resolver = tracker_top(tracker)->flags & (STACK_STUB | FRAME_SUCCESSOR);
	bool far =
		(from->traits & PIECE_UNWINDER) || ((from->traits & PIECE_LOADS_SP) && !resolver);
	if (tracker->lane.depth &&
	    (from->exit == EXIT_CALL || from->exit == EXIT_TO_HANDLER ||
	     from->exit == EXIT_DIRECT || (from->exit == EXIT_INDIRECT && !far)))
		piece.traits |= PIECE_ENTRY;
	return piece;
}

struct piece tracker_cross(struct tracker *tracker, const struct piece *from, uint32_t passage,
			   uint64_t position)
{
	struct passage crossed = passage_unpack(passage);
	struct piece hidden = hidden_piece(tracker, from, crossed.ending);
	tracker_turn(tracker, from, &hidden, position);
	hidden_take_returns(tracker, crossed.returns, position);
	tracker_top(tracker)->hidden_calls += crossed.calls;
	hidden.traits = PIECE_HIDDEN | (crossed.leapt ? PIECE_LOADS_SP : 0);
	return hidden;
}

/* Completes the turn to the instruction that the signal stopped at, which did not run. */
static void take_signal(struct tracker *tracker, const struct cue *cue, uint64_t position)
{
	uint64_t pc = cue->signal.pc;
	bool fatal = cue->signal.fatal;
	struct piece *previous = &tracker->notes.previous;
	struct piece point = cutter_point(tracker->cutter, previous, pc);
	bool after_hidden = (previous->traits & PIECE_HIDDEN) ||
			    (tracker->notes.was_filtered && !tracker->lane.depth);
	if ((point.traits & PIECE_WILD) &&
	    (after_hidden || (tracker->expects_passages && !cue->signal.unfetched)))
		point = hidden_piece(tracker, previous, TRAIL_ENDING_NONE);
	size_t base = lane_chain_base(&tracker->lane, tracker->lane.depth);
	const struct frame *frame = &tracker->lane.frames[base];

	/* After a return to nowhere, the function that returned is what people need to see. */
	bool lost = previous->exit == EXIT_RETURN && !frame_returns_to(frame, pc) &&
		    (fatal || (point.traits & PIECE_WILD)) && !after_hidden &&
		    !(point.traits & PIECE_HIDDEN);
	if (cue->signal.is_unplaced) {
		/* The turn is made when the handler has returned. */
		lost = previous->exit == EXIT_RETURN;
	} else if (lost) {
		note_stray_return(tracker, pc, position);
	} else {
		tracker_follow(tracker, &point, position);
	}
	previous->traits = lost ? PIECE_WILD : point.traits & PIECE_HIDDEN;
	previous->exit = fatal ? EXIT_DIRECT : EXIT_TO_HANDLER;
}

static void return_from_signal(struct tracker *tracker, uint64_t position)
{
	const struct lane *lane = &tracker->lane;
	size_t depth = lane->depth;
	while (depth > 0 && !(lane->frames[depth].flags & STACK_SIGNAL))
		depth--;
	if (depth == 0) {
		/* The handler began before the recording did, or before a gap. */
		tracker_pop_to(tracker, 0, STACK_UNWIND, position);
		return;
	}

	const struct frame *handler = &lane->frames[depth];
	tracker->notes.previous = (struct piece){
		.address = site_place(&handler->site).address,
		.last = handler->site,
		.exit = handler->flags & FRAME_MID_RETURN ? EXIT_RETURN : EXIT_FROM_HANDLER,
	};
	tracker_pop_to(tracker, depth - 1, STACK_LEAVE, position);
}

bool cue_from_event(const struct trail_event *event, struct cue *out)
{
	*out = (struct cue){.kind = event->kind};
	switch (event->kind) {
	case TRAIL_EVENT_SIGNAL:
		out->signal.pc = event->signal.pc;
		out->signal.fatal = !event->signal.handler;
		out->signal.is_unplaced =
			!event->signal.pc && !event->signal.register_count &&
			!linux_signal_is_fault(event->signal.number, event->signal.code);
		out->signal.unfetched =
			event->signal.number == SIGSEGV &&
			(event->signal.address == event->signal.pc || event->signal.pc >> 47);
		/* A source that sees only the death, as after SIGKILL, knows no address. */
		return event->signal.pc || event->signal.handler || event->signal.register_count ||
		       event->signal.code > 0;
	case TRAIL_EVENT_SYSCALL:
		out->masks.loaded = event->syscall.arguments[1];
		out->masks.saved = event->syscall.arguments[2];
		return linux_is_rt_sigprocmask(event->syscall.isa, event->syscall.number);
	case TRAIL_EVENT_CONTEXT:
		out->tid = event->context.tid;
		return true;
	case TRAIL_EVENT_EXCEPTION:
	case TRAIL_EVENT_EXCEPTION_RETURN:
		out->exception.pc = event->exception.pc;
		out->exception.is_followed = event->exception.handler != 0;
		return event->exception.type != TRAIL_EXCEPTION_ABORT;
	case TRAIL_EVENT_SIGNAL_RETURN:
		return true;
	case TRAIL_EVENT_EXEC:
		return !event->exec.restated;
	case TRAIL_EVENT_GAP:
		out->gap.passage = event->gap.passage;
		out->gap.filtered = event->gap.reason == TRAIL_GAP_FILTERED;
		return true;
	case TRAIL_EVENT_START:
		return event->position.index == 1 && (event->start.origin == TRAIL_ORIGIN_LAUNCH ||
						      event->start.origin == TRAIL_ORIGIN_THREAD);
	default:
		return false;
	}
}

/* Some ISAs save one mask and load the other in separate calls. */
static void note_masks(struct lane *lane, const struct cue *cue)
{
	for (size_t i = 0; i <= SWITCH_CALL_DEPTH_MAX && i < lane->depth; i++) {
		uint32_t flags = lane->frames[lane->depth - i].flags;
		if (flags & FRAME_SWITCH) {
			lane->loading = cue->masks.loaded ? cue->masks.loaded : lane->loading;
			lane->saved_in = cue->masks.saved ? cue->masks.saved : lane->saved_in;
		}
		if (flags & (FRAME_SWITCH | STACK_SIGNAL))
			return;
	}
}

void tracker_take_cue(struct tracker *tracker, const struct cue *cue, uint64_t position)
{
	switch (cue->kind) {
	case TRAIL_EVENT_SIGNAL:
		exceptions_explain_diversion(tracker);
		take_signal(tracker, cue, position);
		break;
	case TRAIL_EVENT_SIGNAL_RETURN:
		if (tracker->notes.sigreturn_at != position)
			return_from_signal(tracker, position);
		break;
	case TRAIL_EVENT_SYSCALL:
		note_masks(&tracker->lane, cue);
		break;
	case TRAIL_EVENT_CONTEXT:
		exceptions_take_context(tracker, cue->tid, position);
		break;
	case TRAIL_EVENT_EXCEPTION:
		exceptions_enter(tracker, cue, position);
		break;
	case TRAIL_EVENT_EXCEPTION_RETURN:
		exceptions_leave(tracker, cue, position);
		break;
	case TRAIL_EVENT_GAP:
		if (cue->gap.passage) {
			tracker->notes.previous = tracker_cross(tracker, &tracker->notes.previous,
								cue->gap.passage, position);
			break;
		}
		if (cue->gap.filtered && exceptions_excuse_gap(tracker, position))
			break;
		tracker_reset(tracker, position);
		tracker->notes.was_filtered = cue->gap.filtered;
		break;
	default:
		tracker_reset(tracker, position);
		tracker->notes.saw_start = true;
	}
}
