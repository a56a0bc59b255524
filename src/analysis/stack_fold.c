#include "analysis/stack_fold.h"

#include <string.h>

#include "analysis/pair_map.h"
#include "analysis/stack_rules.h"
#include "base/array.h"

/* A shorter stretch costs more to merge than to track. */
#define TURNS_MIN 4u

/* Past this many counts and frames in a chunk, the rest of it is left to the tracker. */
#define RESULTS_MAX (1u << 18)

#define RECENT_PATHS (1u << 14)

#define TRAITS_UNFOLDABLE \
	(PIECE_UNBOUNDED | PIECE_SPLIT | PIECE_SETJMP | PIECE_SWITCH | PIECE_FINDS_FRAME | \
	 PIECE_BINDS)

enum arrival {
	ARRIVE_AT_ENTRY,
	ARRIVE_INSIDE,
	ARRIVE_UNFOLDABLE,
	ARRIVE_BACK, /* from a module that was left out */
};

/* All that the loop needs of a run. It is small so that a large chunk's runs stay in the cache.
 * Within one function, the low half of an address is enough to tell it from another. */
struct run {
	uint32_t start;
	uint32_t end;
	uint32_t function;
	uint8_t exit;
	uint8_t arrival;
	uint8_t flags; /* of a frame that it starts */
	bool far;      /* it loads the stack pointer, or unwinds */
};

/* Sums wrap, and differences of them are right. */
struct local_frame {
	uint64_t returns_to; /* as landing() gives it; the same throughout a chain */
	uint32_t function;
	uint32_t offset;
	uint32_t number;
	uint32_t total_before;	   /* so that an outer invocation replaces what inner ones added */
	uint32_t unclaimed_before; /* the instructions at its entry that were in no `self` yet */
	uint16_t caller;
	uint16_t flags;
};

struct counter {
	uint32_t self;
	uint32_t total;
	uint32_t calls;
	uint32_t notable; /* a shorter invocation is neither the slowest nor sampled */
};

struct function_notes {
	struct fold_invocation slowest;
	uint32_t stand_in; /* for its module */
	bool known;
	bool sampled;
	bool listed;
};

struct folder {
	struct fold_request request;
	struct folds *out;
	bool stopped;
	struct run hidden; /* its function is 0 until passages can be folded */

	/* By function. */
	struct counter *counters;
	struct function_notes *notes;
	uint32_t *listed; /* those whose counters are in use */
	size_t function_capacity;
	size_t listed_count;
	struct pair_map stand_ins; /* by module */

	struct local_frame frames[FOLD_DEPTH_MAX + 1]; /* the first is the tracker's top frame */
	struct run runs[FLOW_RUNS_MAX];
	uint32_t
		recent_paths[RECENT_PATHS]; /* numbers by hash; those of earlier folds do no harm */
};

/* What the loop keeps in registers. */
struct state {
	struct folder *folder;
	struct counter *counters;
	struct local_frame *top;
	uint32_t claimed; /* the sum of every `self` */
	enum fold_unit unit;
	struct fold_path *paths; /* the fold's own */
	uint32_t path_count;
};

#define HOT static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

void folds_release(struct folds *folds)
{
	free(folds->items);
	free(folds->counts);
	free(folds->paths);
	free(folds->samples);
	free(folds->frames);
}

struct folder *folder_create(const struct fold_request *request)
{
	struct folder *folder = calloc(1, sizeof(*folder));
	if (folder)
		folder->request = *request;
	return folder;
}

void folder_destroy(struct folder *folder)
{
	if (!folder)
		return;
	free(folder->counters);
	free(folder->notes);
	free(folder->listed);
	pair_map_release(&folder->stand_ins);
	free(folder);
}

static bool make_room(struct folder *folder, size_t needed)
{
	size_t known = folder->function_capacity;
	size_t counters = known;
	size_t notes = known;
	size_t listed = known;
	if (!ARRAY_RESERVE(folder->counters, counters, needed) ||
	    !ARRAY_RESERVE(folder->notes, notes, counters) ||
	    !ARRAY_RESERVE(folder->listed, listed, counters))
		return false;
	memset(folder->counters + known, 0, (counters - known) * sizeof(*folder->counters));
	memset(folder->notes + known, 0, (counters - known) * sizeof(*folder->notes));
	folder->function_capacity = counters;
	return true;
}

static __attribute__((noinline)) bool meet_new_function(struct folder *folder,
							const struct piece *piece)
{
	uint32_t id = piece->function;
	if (id >= folder->function_capacity && !make_room(folder, (size_t)id + 1))
		return false;
	struct function_notes *notes = &folder->notes[id];
	const struct fold_request *request = &folder->request;
	struct pair module = {piece->last.module, 0};
	if (!id || (!pair_map_get(&folder->stand_ins, module) &&
		    !pair_map_add(&folder->stand_ins, module, id)))
		return false;
	notes->stand_in = pair_map_get(&folder->stand_ins, module);
	notes->sampled = request->is_sampled && request->is_sampled(request->context, id);
	notes->known = true;
	return true;
}

HOT bool meet_function(struct folder *folder, const struct piece *piece)
{
	return (piece->function < folder->function_capacity &&
		folder->notes[piece->function].known) ||
	       meet_new_function(folder, piece);
}

void folder_expect_passages(struct folder *folder, const struct piece *hidden)
{
	if (meet_function(folder, hidden))
		folder->hidden =
			(struct run){.function = hidden->function, .flags = STACK_FILTERED};
}

static enum arrival arrival_at(const struct folder *folder, const struct piece *piece)
{
	if (piece->traits & TRAITS_UNFOLDABLE)
		return ARRIVE_UNFOLDABLE;
	if (piece->traits & PIECE_AFTER_PASSAGE)
		return (piece->traits & PIECE_COMES_BACK) && folder->hidden.function
			       ? ARRIVE_BACK
			       : ARRIVE_UNFOLDABLE;
	return piece->traits & PIECE_ENTRY ? ARRIVE_AT_ENTRY : ARRIVE_INSIDE;
}

void folder_start(struct folder *folder, const struct piece *runs, uint32_t count,
		  struct folds *out)
{
	memset(&out->used, 0, sizeof(out->used));
	folder->out = out;
	folder->stopped = folder->request.unit == FOLD_NOTHING;
	for (uint32_t i = 0; i < count && !folder->stopped; i++) {
		const struct piece *piece = &runs[i];
		folder->stopped = !meet_function(folder, piece);
		folder->runs[i] = (struct run){
			.start = (uint32_t)piece->address,
			.end = (uint32_t)piece->last.end,
			.function = piece->function,
			/* A split run ends in another function, and no fold takes such an exit. */
			.exit = piece->traits & PIECE_SPLIT ? EXIT_TO_HANDLER : piece->exit,
			.arrival = (uint8_t)arrival_at(folder, piece),
			.flags = piece->traits & PIECE_STUB ? STACK_STUB : 0,
			.far = piece->traits & (PIECE_LOADS_SP | PIECE_UNWINDER),
		};
	}
}

HOT uint64_t landing(uint32_t function, uint32_t address)
{
	return (uint64_t)function << 32 | address;
}

HOT uint32_t counted_as(const struct state *state, uint32_t function)
{
	return state->unit == FOLD_MODULES ? state->folder->notes[function].stand_in : function;
}

HOT void list(struct folder *folder, uint32_t function)
{
	if (!folder->notes[function].listed)
		folder->listed[folder->listed_count++] = function;
	folder->notes[function].listed = true;
}

HOT bool has_paths(enum fold_unit unit)
{
	return unit == FOLD_STACKS || unit == FOLD_CALL_SITES;
}

HOT uint32_t find_path(struct state *state, uint32_t function, uint32_t from)
{
	uint32_t hash = (function << 16 ^ from) * 0x9e3779b1u / (UINT32_MAX / RECENT_PATHS + 1);
	uint32_t *number = &state->folder->recent_paths[hash];
	uint32_t at = *number - 1;
	if (RARELY(at >= state->path_count || state->paths[at].function != function ||
		   state->paths[at].from != from)) {
		state->paths[state->path_count] = (struct fold_path){function, .from = from};
		*number = ++state->path_count;
	}
	return *number;
}

/* Each sets the new frame's number. */
HOT void count_path(struct state *state, const struct run *to, uint32_t offset, uint16_t caller,
		    unsigned flags)
{
	uint32_t number = find_path(state, to->function,
				    state->unit == FOLD_STACKS ? state->top->number : caller);
	state->paths[number - 1].calls += !(flags & STACK_INFERRED);
	state->paths[number - 1].total -= offset;
	state->top[1].number = number;
}

HOT void count_function(struct state *state, const struct run *to, uint32_t offset, unsigned flags)
{
	uint32_t unit = counted_as(state, to->function);
	struct counter *counter = &state->counters[unit];
	if (RARELY(counter->calls == 0))
		list(state->folder, unit);
	bool is_call =
		!(flags & STACK_INFERRED) &&
		!(state->unit == FOLD_MODULES && unit == counted_as(state, state->top->function));
	counter->calls += is_call;
	state->top[1].number = is_call ? counter->calls : 0;
	state->top[1].total_before = counter->total;
	state->top[1].unclaimed_before = offset - state->claimed;
}

HOT void enter(struct state *state, const struct run *to, uint32_t offset, uint64_t returns_to,
	       uint16_t caller, unsigned flags)
{
	if (has_paths(state->unit))
		count_path(state, to, offset, caller, flags);
	else
		count_function(state, to, offset, flags);
	struct local_frame *frame = ++state->top;
	frame->returns_to = returns_to;
	frame->function = to->function;
	frame->offset = offset;
	frame->caller = caller;
	frame->flags = (uint16_t)(flags | to->flags);
}

static __attribute__((noinline)) void
note_invocation(struct folder *folder, const struct local_frame *frame, uint32_t instructions)
{
	struct function_notes *notes = &folder->notes[frame->function];
	struct folds *out = folder->out;
	if (!frame->number)
		return;
	if (!notes->slowest.number || instructions > notes->slowest.instructions)
		notes->slowest =
			(struct fold_invocation){frame->offset, frame->number, instructions};
	if (!notes->sampled)
		folder->counters[frame->function].notable = instructions + 1;
	else if (ARRAY_RESERVE(out->samples, out->capacity.samples, out->used.samples + 1))
		out->samples[out->used.samples++] =
			(struct fold_sample){frame->function, instructions};
	else
		folder->stopped = true;
}

/* Counts the top frame up to here, and drops it. Gives its counter, if it has one. */
HOT struct counter *settle(struct state *state, uint32_t offset)
{
	const struct local_frame *frame = state->top--;
	if (has_paths(state->unit)) {
		state->paths[frame->number - 1].total += offset;
		return NULL;
	}
	struct counter *counter = &state->counters[counted_as(state, frame->function)];
	uint32_t self = offset - state->claimed - frame->unclaimed_before;
	state->claimed += self;
	counter->self += self;
	counter->total = frame->total_before + (offset - frame->offset);
	return counter;
}

HOT void leave(struct state *state, uint32_t offset)
{
	const struct local_frame *frame = state->top;
	uint32_t instructions = offset - frame->offset;
	const struct counter *counter = settle(state, offset);
	if (state->unit == FOLD_FUNCTIONS && RARELY(instructions >= counter->notable))
		note_invocation(state->folder, frame, instructions);
}

HOT void replace(struct state *state, const struct run *to, uint32_t offset, unsigned flags)
{
	const struct local_frame *old = state->top;
	leave(state, offset);
	enter(state, to, offset, old->returns_to, old->caller,
	      (old->flags & STACK_TAIL_CALLED) | flags);
}

/* The plain cases of jump() and jump_locally() in stack_rules.c. False leaves it to them. */
HOT bool jump(struct state *state, const struct run_turn *turn, const struct run *from,
	      const struct run *to)
{
	const struct local_frame *top = state->top;
	bool inside = to->arrival != ARRIVE_AT_ENTRY;
	if (RARELY(top == state->folder->frames || from->exit > EXIT_INDIRECT || from->far ||
		   to->arrival >= ARRIVE_UNFOLDABLE ||
		   (inside && to->start == (uint32_t)top->returns_to)))
		return false;

	const struct local_frame *link = top;
	while (link->function != to->function && (link->flags & STACK_TAIL_CALLED))
		link--;
	if (RARELY(link->function == to->function)) {
		while (state->top > link)
			leave(state, turn->offset);
		if (!inside)
			replace(state, to, turn->offset, 0);
	} else if (top->flags & STACK_STUB) {
		replace(state, to, turn->offset, FRAME_SUCCESSOR);
	} else if (top - link + 1 < TAIL_CHAIN_MAX &&
		   top < state->folder->frames + FOLD_DEPTH_MAX) {
		enter(state, to, turn->offset, top->returns_to, turn->from,
		      STACK_TAIL_CALLED | (inside ? STACK_INFERRED : 0));
	} else {
		return false;
	}
	return true;
}

/* A call or a jump into a module that was left out, and the return from there. */
HOT bool go_and_come_back(struct state *state, const struct run_turn *turn, const struct run *from,
			  const struct run *to)
{
	const struct local_frame *base = state->top;
	if (to->arrival != ARRIVE_BACK || base == state->folder->frames + FOLD_DEPTH_MAX)
		return false;
	uint64_t returns_to = landing(to->function, to->start);
	if (from->exit == EXIT_CALL) {
		if (landing(from->function, from->end) != returns_to)
			return false;
		base++;
	} else {
		while (base->flags & STACK_TAIL_CALLED)
			base--;
		if (from->exit > EXIT_INDIRECT || from->far || base->returns_to != returns_to ||
		    state->top - base + 1 >= TAIL_CHAIN_MAX)
			return false;
	}
	enter(state, &state->folder->hidden, turn->offset, returns_to, turn->from, 0);
	while (state->top >= base)
		leave(state, turn->offset);
	return true;
}

/* Returns the first turn that it could not take. */
HOT const struct run_turn *take_turns(struct state *state, const struct run_turn *turn,
				      const struct run_turn *end)
{
	const struct run *runs = state->folder->runs;
	const struct local_frame *full = state->folder->frames + FOLD_DEPTH_MAX;
	for (; turn < end; turn++) {
		const struct run *from = &runs[turn->from];
		const struct run *to = &runs[turn->to];
		uint32_t offset = turn->offset;
		if (from->exit == EXIT_CALL) {
			if (RARELY(to->arrival != ARRIVE_AT_ENTRY || state->top == full)) {
				if (go_and_come_back(state, turn, from, to))
					continue;
				break;
			}
			enter(state, to, offset, landing(from->function, from->end), turn->from, 0);
		} else if (from->exit == EXIT_RETURN) {
			if (RARELY(state->top->returns_to != landing(to->function, to->start) ||
				   to->arrival >= ARRIVE_UNFOLDABLE))
				break;
			while (RARELY(state->top->flags & STACK_TAIL_CALLED))
				leave(state, offset);
			leave(state, offset);
		} else if (!jump(state, turn, from, to) &&
			   !go_and_come_back(state, turn, from, to)) {
			break;
		}
	}
	return turn;
}

static struct span claim(size_t *used, size_t count)
{
	*used += count;
	return (struct span){(uint32_t)(*used - count), (uint32_t)*used};
}

static void keep(struct state *state, struct fold fold, uint32_t last_offset)
{
	struct folder *folder = state->folder;
	struct folds *out = folder->out;
	size_t depth = (size_t)(state->top - folder->frames);
	if (out->used.counts + out->used.frames > RESULTS_MAX ||
	    !ARRAY_RESERVE(out->items, out->capacity.items, out->used.items + 1) ||
	    !ARRAY_RESERVE(out->frames, out->capacity.frames, out->used.frames + depth + 1) ||
	    !ARRAY_RESERVE(out->counts, out->capacity.counts,
			   out->used.counts + folder->listed_count)) {
		folder->stopped = true;
		return;
	}

	fold.frames = claim(&out->used.frames, depth);
	for (; depth > 0; depth--) {
		const struct local_frame *frame = state->top;
		out->frames[fold.frames.first + depth - 1] = (struct fold_frame){
			frame->function, frame->caller, frame->offset, frame->number, frame->flags};
		settle(state, last_offset);
	}

	fold.paths = claim(&out->used.paths, state->path_count);
	fold.counts = claim(&out->used.counts, folder->listed_count);
	for (size_t i = 0; i < folder->listed_count; i++) {
		uint32_t id = folder->listed[i];
		const struct counter *counter = &folder->counters[id];
		out->counts[fold.counts.first + i] =
			(struct fold_count){id, counter->calls, counter->self, counter->total,
					    folder->notes[id].slowest};
	}
	out->items[out->used.items++] = fold;
}

static void clear_counters(struct folder *folder)
{
	while (folder->listed_count) {
		uint32_t id = folder->listed[--folder->listed_count];
		folder->counters[id] = (struct counter){0};
		folder->notes[id].slowest = (struct fold_invocation){0};
		folder->notes[id].listed = false;
	}
}

/* Returns the index of the turn that ended the stretch. */
HOT uint32_t fold_stretch(struct folder *folder, const struct run_turn *turns, struct span span,
			  enum fold_unit unit)
{
	/* No run is in function 0, so nothing returns from this frame. */
	folder->frames[0] =
		(struct local_frame){.function = folder->runs[turns[span.first].from].function};
	struct state state = {folder, folder->counters, folder->frames, .unit = unit};
	if (has_paths(unit)) {
		/* A turn adds one at most. */
		struct folds *out = folder->out;
		uint32_t room = RESULTS_MAX - (uint32_t)out->used.paths;
		folder->stopped = room < TURNS_MIN ||
				  !ARRAY_RESERVE(out->paths, out->capacity.paths, RESULTS_MAX);
		if (folder->stopped)
			return span.first;
		span.end = span.end - span.first > room ? span.first + room : span.end;
		state.paths = out->paths + out->used.paths;
	}
	struct fold fold = {.turns = span, .samples.first = (uint32_t)folder->out->used.samples};
	fold.turns.end =
		(uint32_t)(take_turns(&state, turns + span.first, turns + span.end) - turns);
	fold.samples.end = (uint32_t)folder->out->used.samples;

	if (fold.turns.end - fold.turns.first >= TURNS_MIN && !folder->stopped) {
		struct state copy = state; /* so that the loop's never has its address taken */
		keep(&copy, fold, turns[fold.turns.end - 1].offset);
	}
	clear_counters(folder);
	return fold.turns.end;
}

static __attribute__((noinline)) uint32_t
fold_functions(struct folder *folder, const struct run_turn *turns, struct span span)
{
	return fold_stretch(folder, turns, span, FOLD_FUNCTIONS);
}

static __attribute__((noinline)) uint32_t
fold_modules(struct folder *folder, const struct run_turn *turns, struct span span)
{
	return fold_stretch(folder, turns, span, FOLD_MODULES);
}

static __attribute__((noinline)) uint32_t
fold_stacks(struct folder *folder, const struct run_turn *turns, struct span span)
{
	return fold_stretch(folder, turns, span, FOLD_STACKS);
}

static __attribute__((noinline)) uint32_t
fold_call_sites(struct folder *folder, const struct run_turn *turns, struct span span)
{
	return fold_stretch(folder, turns, span, FOLD_CALL_SITES);
}

struct span folder_fold(struct folder *folder, const struct run_turn *turns, struct span span)
{
	static uint32_t (*const loops[])(struct folder *, const struct run_turn *, struct span) = {
		[FOLD_FUNCTIONS] = fold_functions,
		[FOLD_MODULES] = fold_modules,
		[FOLD_STACKS] = fold_stacks,
		[FOLD_CALL_SITES] = fold_call_sites,
	};
	uint32_t first = (uint32_t)folder->out->used.items;
	while (span.first < span.end && !folder->stopped)
		span.first = 1 + loops[folder->request.unit](folder, turns, span);
	return (struct span){first, (uint32_t)folder->out->used.items};
}
