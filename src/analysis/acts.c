#include "analysis/acts.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "analysis/acts_skim.h"
#include "analysis/code_origin.h"
#include "analysis/stack_pass.h"
#include "analysis/stack_search.h"
#include "base/array.h"
#include "isa/classify.h"
#include "isa/linux.h"
#include "symbols/file_bytes.h"
#include "trail/chunks.h"

#define PROGRESS_STEP (1u << 22)
#define ORIGIN_UNKNOWN UINT32_MAX

struct thread {
	uint64_t next; /* where the last walk ended */
	struct piece last;
	bool is_adjacent;  /* nothing has come between `last` and what runs next */
	bool has_no_call;  /* `last` returns from a frame that no call made */
	bool is_guessed;   /* `last` runs in an inferred frame */
	bool is_astray;	   /* no known stack has taken over since a stray return */
	bool has_switched; /* stacks, so the tracker may have guessed which it is on */
	uint64_t switched; /* where it last may have */
	uint8_t ending;	   /* of `last` */
	uint64_t fragment; /* the position after the last call, return or indirect jump */
	uint64_t length;   /* of the fragment that ended there */
	uint64_t stray;	   /* the position of the last stray return that was told */
	uint32_t origin;
	struct act signal; /* waits for the transfer that it interrupted; has a name if so */
};

struct acts {
	struct pair_map by_stream;
	struct thread *threads;
	size_t count;
	size_t capacity;
	struct pair_map parked; /* the return addresses that were live at a switch of stacks */
	bool is_out_of_memory;
	struct code_origins origins;
};

struct walk {
	struct acts *acts;
	const struct act_source *source;
	const struct act_visitor *visitor;
	const struct tracker *tracker;
	struct thread *thread;
	uint32_t number;
	uint64_t told_progress;
	bool tells_stubs;
	bool is_stopped;
	struct skimmer skimmer;
};

const char *act_kind_name(enum act_kind kind)
{
	static const char *const names[] = {"call",    "return", "jump",  "run",
					    "syscall", "result", "signal"};
	return names[kind];
}

const char *act_flag_name(unsigned bit)
{
	static const char *const names[] = {"stray",	"unmatched", "indirect", "anonymous",
					    "writable", "written",   "failed"};
	return bit < ARRAY_LENGTH(names) ? names[bit] : NULL;
}

static bool wants(const struct walk *walk, enum act_kind kind)
{
	return walk->visitor->kinds >> kind & 1;
}

/* Something that the thread's last instruction did, which was at the position before `next`. */
static struct act start_act(const struct walk *walk, enum act_kind kind, uint64_t next)
{
	const struct thread *thread = walk->thread;
	return (struct act){kind,
			    .thread = walk->number,
			    .position = {walk->tracker->stream, next > 1 ? next - 1 : 1},
			    .from = site_place(&thread->last.last),
			    .from_function = thread->last.function,
			    .values[ACT_VALUE_LENGTH] = thread->length,
			    .depth = walk->tracker->lane.depth};
}

static void tell(struct walk *walk, struct act *act)
{
	act->frames = walk->tracker->lane.frames;
	if (wants(walk, act->kind) && !walk->is_stopped)
		walk->is_stopped = !walk->visitor->act(walk->visitor->context, act);
}

static void tell_transfer(struct walk *walk, enum act_kind kind, uint32_t flags,
			  const struct piece *to, uint64_t position)
{
	if (!wants(walk, kind))
		return;
	struct act act = start_act(walk, kind, position);
	act.flags = flags;
	act.to = piece_place(to);
	act.to_function = to->function;
	act.position.index = kind == ACT_RUN ? position : act.position.index;
	tell(walk, &act);
}

/* Hand-made coroutines that wait at one address can't be told apart, so the tracker may be on the
 * wrong one's stack. A return is then in order if it fits any of them. */
static uint32_t judge_return(const struct walk *walk, uint32_t flags, uint64_t target)
{
	if (!flags || pair_map_get(&walk->acts->parked, (struct pair){target, 0}))
		return 0;
	if (!walk->thread->has_switched)
		return flags;
	if (!walk->tracker->notes.saw_start)
		return 0;
	return walk->thread->is_guessed ? ACT_UNMATCHED : flags;
}

static void park_stack(struct walk *walk, uint64_t position)
{
	const struct lane *lane = &walk->tracker->lane;
	struct pair_map *parked = &walk->acts->parked;
	for (size_t depth = lane->depth; depth > 0; depth--) {
		struct pair key = {lane->frames[depth].site.end, 0};
		if (!pair_map_get(parked, key) && key.first)
			walk->acts->is_out_of_memory |= !pair_map_add(parked, key, 1);
		if (lane->frames[depth].entered < walk->thread->switched)
			break;
	}
	walk->thread->switched = position;
}

/* The tracker judges a return once it knows the target. `to` may be NULL. */
static bool tell_stray(struct walk *walk, const struct piece *to)
{
	const struct stack_stray_return *stray = &walk->tracker->notes.stray;
	if (stray->position.index <= walk->thread->stray ||
	    stray->position.stream != walk->tracker->stream)
		return false;
	struct piece nowhere = {.address = stray->target, .last = {stray->target, stray->target}};
	walk->thread->stray = stray->position.index;
	uint32_t flags = judge_return(walk, ACT_STRAY | ACT_UNMATCHED, stray->target);
	walk->thread->is_astray = flags & ACT_STRAY;
	tell_transfer(walk, ACT_RETURN, flags, to && to->address == stray->target ? to : &nowhere,
		      stray->position.index + 1);
	return true;
}

static void tell_signal(struct walk *walk)
{
	struct act *signal = &walk->thread->signal;
	if (!signal->name)
		return;
	tell_stray(walk, NULL);
	signal->depth = walk->tracker->lane.depth;
	tell(walk, signal);
	signal->name = NULL;
}

static void take_change(void *context, enum stack_change change,
			const struct stack_frame *described, size_t depth, struct trail_position at)
{
	struct walk *walk = context;
	const struct act_visitor *visitor = walk->visitor;
	if (change == STACK_SUSPEND && (walk->thread->last.traits & PIECE_LOADS_SP))
		walk->thread->has_switched = true;
	if (change != STACK_ENTER && change != STACK_RESUME)
		return;
	const struct frame *frame = &walk->tracker->lane.frames[depth];
	if (visitor->frame &&
	    !visitor->frame(visitor->context, walk->number, frame, depth, change == STACK_RESUME))
		walk->is_stopped = true;
	if (change == STACK_RESUME) {
		walk->thread->is_astray = walk->thread->has_no_call = false;
		return;
	}
	if (frame->flags & STACK_SIGNAL)
		tell_signal(walk);
	if (!wants(walk, ACT_CALL) || (frame->flags & (FRAME_ROOT | STACK_FILTERED)) ||
	    ((frame->flags & STACK_STUB) && !walk->tells_stubs))
		return;
	struct act act = start_act(walk, ACT_CALL, at.index);
	act.from = described->call_site;
	act.from_function = frame[-1].function;
	act.to = (struct stack_place){0, described->function->start, described->function->module};
	act.to_function = frame->function;
	act.depth = depth - 1;
	if (walk->thread->ending == TRAIL_ENDING_INDIRECT_CALL && walk->thread->is_adjacent)
		act.flags = ACT_INDIRECT;
	tell(walk, &act);
}

static void tell_arrival(struct walk *walk, const struct piece *piece, uint64_t position)
{
	const struct thread *thread = walk->thread;
	if (tell_stray(walk, piece) || !thread->is_adjacent)
		return;
	if (thread->last.exit == EXIT_RETURN) {
		uint32_t flags = !thread->has_no_call ? 0
				 : thread->is_astray  ? ACT_UNMATCHED | ACT_STRAY
						      : ACT_UNMATCHED;
		tell_transfer(walk, ACT_RETURN, judge_return(walk, flags, piece->address), piece,
			      position);
	} else if (thread->last.exit == EXIT_INDIRECT) {
		tell_transfer(walk, ACT_JUMP, ACT_INDIRECT, piece, position);
	} else if (thread->last.exit == EXIT_DIRECT && thread->last.last.end != piece->address) {
		tell_transfer(walk, ACT_JUMP, 0, piece, position);
	}
}

static void tell_origin(struct walk *walk, const struct trail_step *step, const struct piece *piece)
{
	/* A kernel or an emulator may put its way back from signal handlers in any memory. */
	const uint32_t restorer = STACK_SIGNAL | STACK_STUB;
	uint32_t origin = code_origin_of(&walk->acts->origins, step);
	if (origin == walk->thread->origin ||
	    (origin && (tracker_top(walk->tracker)->flags & restorer) == restorer))
		return;
	walk->thread->origin = origin;
	tell_transfer(walk, ACT_RUN, origin, piece, step->position.index);
}

/* Where the start of the stack was not seen, its outermost frame may well have been called. */
static bool returns_with_no_call(const struct tracker *tracker, const struct piece *piece)
{
	const struct lane *lane = &tracker->lane;
	return piece->exit == EXIT_RETURN && tracker->notes.saw_start && !lane->truncated &&
	       !(piece->traits & (PIECE_LOADS_SP | PIECE_UNWINDER | PIECE_SWITCH)) &&
	       (lane->frames[lane_chain_base(lane, lane->depth)].flags & FRAME_ROOT);
}

/* The tracker has just followed it. */
static void note_piece(struct walk *walk, const struct trail_block *block, uint64_t end)
{
	const struct piece *piece = &walk->tracker->notes.previous;
	struct thread *thread = walk->thread;
	thread->last = *piece;
	thread->is_adjacent = true;
	thread->has_no_call = returns_with_no_call(walk->tracker, piece);
	thread->is_guessed = tracker_top(walk->tracker)->flags & STACK_INFERRED;
	if ((piece->traits & (PIECE_LOADS_SP | PIECE_UNWINDER | PIECE_STUB)) == PIECE_LOADS_SP) {
		thread->has_switched |= piece->exit == EXIT_RETURN;
		park_stack(walk, end);
	}
	thread->ending = piece->exit == EXIT_DIRECT ? TRAIL_ENDING_NONE : block->ending;
	thread->length = end - thread->fragment;
	if (piece->exit != EXIT_DIRECT)
		thread->fragment = end;
	if (walk->source->progress && end - walk->told_progress >= PROGRESS_STEP) {
		walk->source->progress(end - walk->told_progress);
		walk->told_progress = end;
	}
}

static void take_run(struct walk *walk, const struct trail_step *step)
{
	const struct act_visitor *visitor = walk->visitor;
	const struct piece *piece = &walk->tracker->notes.previous;
	struct thread *thread = walk->thread;
	tell_arrival(walk, piece, step->position.index);
	if (wants(walk, ACT_RUN))
		tell_origin(walk, step, piece);
	if (visitor->piece && !visitor->piece(visitor->context, walk->number, step, piece,
					      thread->is_adjacent ? &thread->last : NULL))
		walk->is_stopped = true;
	note_piece(walk, step->block, step->position.index + step->count);
}

static bool skim_ahead(void *context, struct flow_ahead *ahead)
{
	struct walk *walk = context;
	struct skim skim = {wants(walk, ACT_RUN) ? walk->thread->origin : 0,
			    .fragment = walk->thread->fragment};
	if (!skimmer_pass(&walk->skimmer, ahead, &skim))
		return false;
	walk->thread->fragment = skim.fragment;
	note_piece(walk, skim.block, ahead->position);
	if (skim.kinds & walk->visitor->kinds)
		walk->visitor->passed(walk->visitor->context, walk->number, skim.kinds);
	return true;
}

static void take_system_call(struct walk *walk, const struct trail_event *event)
{
	struct act act =
		start_act(walk, event->kind == TRAIL_EVENT_SYSCALL ? ACT_SYSCALL : ACT_RESULT,
			  event->position.index);
	const struct syscall_info *info =
		linux_syscall_to_print(event->syscall.isa, event->syscall.number);
	char number[12];
	(void)snprintf(number, sizeof(number), "%" PRIu32, event->syscall.number);
	act.name = info ? info->name : number;
	act.event = event;
	for (size_t i = 0; i < ARRAY_LENGTH(event->syscall.arguments); i++)
		act.values[i] = event->syscall.arguments[i];
	/* The upper half of an int's register is not part of it. */
	for (size_t i = 0; info && info->arguments && info->arguments[i]; i++)
		if (info->arguments[i] == SYSCALL_INT || info->arguments[i] == SYSCALL_DIRECTORY)
			act.values[i] = (uint64_t)(int64_t)(int32_t)act.values[i];
	act.values[ACT_VALUE_RESULT] = (uint64_t)event->syscall.result;
	if (act.kind == ACT_RESULT && linux_result_error(event->syscall.result))
		act.flags = ACT_FAILED;
	tell(walk, &act);
}

/* On x86-64, a return to an address that can't exist faults, so the trail has no such instruction.
 */
static void tell_refused_return(struct walk *walk, const struct trail_event *signal)
{
	const struct site *last = &walk->thread->last.last;
	struct stack_place at = {signal->signal.pc,
				 last->end_offset + (signal->signal.pc - last->end), last->module};
	uint8_t bytes[ISA_INSTRUCTION_BYTES_MAX];
	struct isa_class class;
	if (signal->signal.number != SIGSEGV || signal->signal.code != SI_KERNEL ||
	    trail_info(walk->source->trail)->isa != TRAIL_ISA_X86_64 ||
	    symbols_function(walk->source->symbols, at.module, at.offset, NULL)->id !=
		    walk->thread->last.function)
		return;
	size_t size = symbols_read_file(walk->source->symbols, at.module, at.offset, bytes,
					sizeof(bytes));
	if (!isa_classify(TRAIL_ISA_X86_64, bytes, size, at.address, &class) ||
	    class.ending != TRAIL_ENDING_RETURN)
		return;
	struct act act = start_act(walk, ACT_RETURN, signal->position.index + 1);
	act.flags = ACT_STRAY | ACT_UNMATCHED;
	act.from = at;
	tell(walk, &act);
}

static void lose_track(struct walk *walk, uint64_t position)
{
	*walk->thread = (struct thread){
		.fragment = position, .stray = position - 1, .origin = ORIGIN_UNKNOWN};
	if (!walk->visitor->gap(walk->visitor->context, walk->number))
		walk->is_stopped = true;
}

static void take_event(struct walk *walk, const struct trail_event *event)
{
	struct thread *thread = walk->thread;
	if (wants(walk, ACT_RUN))
		code_origins_pass(&walk->acts->origins, event->time);
	if (walk->source->is_echo && walk->source->is_echo(walk->source->context, event->position))
		return;
	switch (event->kind) {
	case TRAIL_EVENT_SYSCALL:
	case TRAIL_EVENT_SYSCALL_RESULT:
		take_system_call(walk, event);
		return;
	case TRAIL_EVENT_SIGNAL:
		tell_refused_return(walk, event);
		thread->signal = start_act(walk, ACT_SIGNAL, event->position.index);
		thread->signal.position = event->position;
		thread->signal.name = linux_signal_name(event->signal.number) ?: "unnamed";
		break;
	case TRAIL_EVENT_GAP:
		if (!event->gap.passage)
			lose_track(walk, event->position.index);
		else /* the code that was left out may switch stacks unseen */
			park_stack(walk, event->position.index);
		break;
	case TRAIL_EVENT_EXEC:
		thread->is_astray = false;
		break;
	case TRAIL_EVENT_SIGNAL_RETURN:
	case TRAIL_EVENT_EXCEPTION:
	case TRAIL_EVENT_EXCEPTION_RETURN:
		break;
	default:
		return;
	}
	thread->is_adjacent = false;
}

static bool take_step(void *context, const struct trail_step *step, size_t depth)
{
	(void)depth;
	struct walk *walk = context;
	tell_signal(walk);
	if (step->kind == TRAIL_STEP_RUN)
		take_run(walk, step);
	else
		take_event(walk, step->event);
	return !walk->is_stopped;
}

static void take_damage(void *context, struct trail_error *error)
{
	const struct act_source *source = ((struct walk *)context)->source;
	source->damage(source->context, error);
}

static struct trail_error *walk_range(struct walk *walk, struct selection_range range)
{
	struct acts *acts = walk->acts;
	const struct act_source *source = walk->source;
	struct pair key = {range.stream, 0};
	if (!pair_map_get(&acts->by_stream, key)) {
		if (!ARRAY_RESERVE(acts->threads, acts->capacity, acts->count + 1) ||
		    !pair_map_add(&acts->by_stream, key, (uint32_t)acts->count + 1))
			return error_no_memory();
		acts->threads[acts->count++] = (struct thread){0};
	}
	walk->number = pair_map_get(&acts->by_stream, key) - 1;
	walk->told_progress = range.from;
	struct thread *thread = walk->thread = &acts->threads[walk->number];
	if (thread->next != range.from)
		lose_track(walk, range.from);
	/* The symbols may be new, and their ids with them. */
	struct stack_place last = site_place(&thread->last.last);
	if (thread->last.count)
		thread->last.function =
			symbols_function(source->symbols, last.module, last.offset, NULL)->id;

	struct trail_position from = {range.stream, range.from};
	struct trail_error *err =
		wants(walk, ACT_RUN) ? code_origins_enter(&acts->origins, from) : NULL;
	struct stack_visitor visitor = {walk, NULL, take_change, take_step, take_damage};
	stack_skim_fn *skim = skimmer_suits(walk->visitor) ? skim_ahead : NULL;
	walk->skimmer.chunk = NULL;
	if (err || walk->is_stopped ||
	    (err = stacks_skim(source->stacks, from, range.to, &visitor, skim)))
		return err;
	tell_signal(walk);
	thread->next = range.to;
	return NULL;
}

struct trail_error *acts_walk(struct acts *acts, const struct act_source *source,
			      const struct act_visitor *visitor)
{
	struct walk walk = {acts, source, visitor, &source->stacks->tracker,
			    .tells_stubs = trail_leaves_modules_out(source->trail)};
	walk.skimmer = (struct skimmer){visitor, &source->stacks->tracker,
					wants(&walk, ACT_RUN) ? &acts->origins : NULL,
					.tells_stubs = walk.tells_stubs};
	struct trail_error *err =
		wants(&walk, ACT_RUN)
			? code_origins_update(&acts->origins, source->trail, source->symbols)
			: NULL;
	for (size_t i = 0; !err && !walk.is_stopped && i < source->threads->count; i++)
		err = walk_range(&walk, source->threads->ranges[i]);
	skimmer_release(&walk.skimmer);
	return !err && acts->is_out_of_memory ? error_no_memory() : err;
}

bool acts_know_mappings(const struct acts *acts)
{
	return acts->origins.knows_files;
}

struct trail_error *acts_create(struct acts **out)
{
	struct acts *acts = calloc(1, sizeof(*acts));
	if (!acts)
		return error_no_memory();
	*out = acts;
	return NULL;
}

void acts_destroy(struct acts *acts)
{
	if (!acts)
		return;
	pair_map_release(&acts->by_stream);
	pair_map_release(&acts->parked);
	code_origins_release(&acts->origins);
	free(acts->threads);
	free(acts);
}
