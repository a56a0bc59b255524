#include <string.h>
#include <sys/param.h>

#include "analysis/history_pass.h"
#include "base/array.h"
#include "base/cleanup.h"

enum {
	WINDOW_GROWTH = 4,
	/* Finding the stack where a window starts costs about as much as walking this far. */
	CALLS_WINDOW_MIN = 1 << 18,
	/* How far back to look for the start of a loop whose calls merge into one entry. */
	REPEAT_SEARCH_MAX = 1 << 22,
	PROGRESS_STEP = 1 << 16,
};

static unsigned module_traits(const char *name)
{
	static const char *const runtime[] = {
		"libc.so",	"libc-2.",	"libm.so",     "libpthread", "libdl.so",
		"librt.so",	"libstdc++.so", "libgcc_s.so", "libc++.so",  "libc++abi.so",
		"libunwind.so", "ld-musl-",	"[vdso]",
	};
	if (strncmp(name, "ld-linux", strlen("ld-linux")) == 0 ||
	    strncmp(name, "ld64.so", strlen("ld64.so")) == 0)
		return TRAIT_RUNTIME | TRAIT_LOADER;
	for (size_t i = 0; i < ARRAY_LENGTH(runtime); i++) {
		if (strncmp(name, runtime[i], strlen(runtime[i])) == 0)
			return TRAIT_RUNTIME;
	}
	return 0;
}

unsigned history_traits(struct history_pass *pass, const struct symbol_function *function)
{
	size_t known = pass->trait_capacity;
	if (function->id < known && pass->traits[function->id])
		return pass->traits[function->id];

	struct symbols *symbols = pass->sources->symbols;
	const char *pattern = pass->query->function;
	unsigned traits =
		TRAIT_KNOWN | module_traits(symbols_module_name(symbols, function->module));
	if (function->flags & SYMBOL_PLT)
		traits |= TRAIT_RUNTIME;
	if (pattern && symbols_function_matches(symbols, function, pattern)) {
		traits |= TRAIT_WANTED;
		pass->outcome.function_seen = true;
	}
	if (ARRAY_RESERVE(pass->traits, pass->trait_capacity, (size_t)function->id + 1)) {
		memset(pass->traits + known, 0, pass->trait_capacity - known);
		pass->traits[function->id] = (uint8_t)traits;
	}
	return traits;
}

void history_fail(struct history_pass *pass, struct trail_error *error)
{
	pass->stopped |= error != NULL;
	if (pass->error)
		trail_error_destroy(error);
	else
		pass->error = error;
}

static void enqueue(struct history_pass *pass, struct history_item *item)
{
	bool is_call = item->kind == HISTORY_ITEM_CALL || item->kind == HISTORY_ITEM_CALLER ||
		       item->kind == HISTORY_ITEM_RESUME;
	bool waits = is_call && !item->finished;
	if (pass->sources->replay && is_call && item->kind != HISTORY_ITEM_RESUME)
		history_fail(pass, history_add_arguments(&pass->values, item));
	/* A call that ended with nothing listed inside. */
	if (pass->sources->replay && item->kind == HISTORY_ITEM_CALL && item->instructions &&
	    !(item->flags & STACK_STUB) && !item->lacks_state && !pass->stopped) {
		struct trail_position end = {item->position.stream,
					     item->position.index + item->instructions};
		history_fail(pass, history_read_result(&pass->values, item->function, end,
						       &item->returned));
	}
	uint64_t ticket = history_queue_add(&pass->queue, item, waits);
	history_fail(pass, ticket ? NULL : error_no_memory());
	pass->stopped |= pass->queue.stopped;
	pass->ticket = waits ? ticket : 0;
}

void history_show(struct history_pass *pass, const struct history_item *item)
{
	struct history_item shown = *item;
	if (pass->stopped) {
		values_release(&shown.returned);
		return;
	}
	if ((pass->timing || pass->sources->replay) && pass->query->view == HISTORY_CALLS) {
		enqueue(pass, &shown);
		return;
	}
	if (pass->timing && !item->event) {
		stopwatch_move(&pass->watch, item->position.index);
		shown.moment = history_moment(pass);
	}
	struct history_access accesses[ISA_ACCESSES_MAX];
	if (pass->sources->replay && item->kind == HISTORY_ITEM_INSTRUCTION)
		history_fail(pass, history_add_accesses(&pass->values, &shown, accesses));
	pass->stopped = pass->stopped || !pass->query->item(pass->query->context, &shown);
}

void history_add_entry(struct history_pass *pass, const struct history_item *item)
{
	if (history_is_showing(pass))
		history_show(pass, item);
	pass->entries++;
}

bool history_shows_event(const struct history_query *query, const struct trail_event *event)
{
	switch (event->kind) {
	case TRAIL_EVENT_GAP:
		/* The tree shows modules that were left out as calls. */
		return !event->gap.passage || (query->view != HISTORY_CALLS && !query->function);
	case TRAIL_EVENT_SYSCALL:
	case TRAIL_EVENT_SYSCALL_RESULT:
		return query->view == HISTORY_INSTRUCTIONS && !query->function;
	case TRAIL_EVENT_CONTEXT:
		return query->shows_switches && !query->function;
	case TRAIL_EVENT_ACCESS:
	case TRAIL_EVENT_EXCEPTION:
	case TRAIL_EVENT_EXCEPTION_RETURN:
		return query->view == HISTORY_INSTRUCTIONS && !query->function;
	case TRAIL_EVENT_EXEC:
	case TRAIL_EVENT_EXIT:
	case TRAIL_EVENT_SIGNAL:
	case TRAIL_EVENT_SIGNAL_RETURN:
	case TRAIL_EVENT_MARK:
		return query->view == HISTORY_CALLS || !query->function;
	default:
		return false;
	}
}

void history_add_event(struct history_pass *pass, const struct trail_event *event, size_t depth)
{
	bool after_first_shown = pass->skip == 0 || pass->entries > pass->skip;
	if (!after_first_shown || !history_shows_event(pass->query, event))
		return;

	struct history_item item = {HISTORY_ITEM_EVENT, event->position, .depth = depth,
				    .event = event};
	/* A passage in the flow has only its chunk's time. */
	struct trail_event timed = *event;
	if (pass->timing && event->kind == TRAIL_EVENT_GAP && event->gap.in_flow) {
		stopwatch_move(&pass->watch, event->position.index);
		timed.time = history_moment(pass).time;
		item.event = &timed;
	}
	const struct stack_place *block = &pass->last_block;
	if (event->kind == TRAIL_EVENT_SIGNAL &&
	    event->signal.pc - block->address < pass->last_block_reach) {
		uint64_t pc = event->signal.pc;
		item.place = (struct stack_place){pc, block->offset + pc - block->address,
						  block->module};
		item.function = symbols_function(pass->sources->symbols, block->module,
						 item.place.offset, NULL);
	}
	history_show(pass, &item);
}

void history_note_run(struct history_pass *pass, const struct trail_step *run)
{
	const struct trail_block *block = run->block;
	pass->last_block = (struct stack_place){
		block->address, block->module ? block->module_offset : block->address,
		block->module};
	bool falls_through = block->ending == TRAIL_ENDING_NONE ||
			     block->ending == TRAIL_ENDING_BRANCH ||
			     block->ending == TRAIL_ENDING_SYSCALL;
	pass->last_block_reach = (uint64_t)block->size + falls_through;
	pass->unreported += run->count;
	if (pass->unreported >= PROGRESS_STEP && pass->query->progress) {
		pass->query->progress(pass->unreported);
		pass->unreported = 0;
	}
}

void history_note_damage(struct history_pass *pass, struct trail_error *error)
{
	if (pass->skip == UINT64_MAX)
		trail_error_destroy(error);
	else
		pass->query->damage(pass->query->context, error);
}

static void take_clock_error(void *context, struct trail_error *error)
{
	struct history_pass *pass = context;
	if (trail_error_code(error) == TRAIL_ERROR_CORRUPT)
		history_note_damage(pass, error);
	else
		history_fail(pass, error);
}

static struct trail_error *walk(struct history_pass *pass, uint64_t skip)
{
	pass->skip = skip;
	pass->entries = 0;
	pass->merged = 0;
	pass->last_block_reach = 0;
	pass->timing = pass->query->clock && skip != UINT64_MAX;
	stopwatch_start(&pass->watch, pass->range.stream);
	struct trail_error *error = pass->query->view == HISTORY_CALLS ? history_walk_calls(pass)
								       : history_walk_code(pass);
	history_queue_finish(&pass->queue);
	pass->stopped |= pass->queue.stopped;
	return error ? error : TAKE(pass->error);
}

/* Counts in ever longer windows before the range's end until one has enough. It takes one entry
 * more than is needed, since the first may be only the tail of a line or of a loop. */
static struct trail_error *walk_last(struct history_pass *pass, struct selection_range range)
{
	uint64_t last = pass->query->last;
	uint64_t length = range.to - range.from;
	uint64_t least = pass->query->view == HISTORY_CALLS ? MAX(last, CALLS_WINDOW_MIN) : last;
	uint64_t window = least < length ? least + 1 : length;
	for (;; window = window < length / WINDOW_GROWTH ? window * WINDOW_GROWTH : length) {
		pass->range.from = range.to - window;
		struct trail_error *error = walk(pass, UINT64_MAX);
		if (error)
			return error;
		bool enough_calls =
			window >= REPEAT_SEARCH_MAX && pass->entries + pass->merged > last;
		if (window == length || pass->entries > last || enough_calls)
			return walk(pass, pass->entries > last ? pass->entries - last : 0);
	}
}

struct trail_error *history_list(const struct history_sources *sources,
				 const struct selection *selection,
				 const struct history_query *query, struct history_outcome *out)
{
	struct history_pass pass = {.sources = sources,
				    .query = query,
				    .watch = {query->clock, take_clock_error, &pass},
				    .queue.query = query,
				    .values.sources = sources};
	struct trail_error *error = NULL;
	if (query->view == HISTORY_EVENTS) {
		error = history_merge_events(sources->trail, selection, query);
	} else {
		for (size_t i = 0; i < selection->count && !error && !pass.stopped; i++) {
			pass.range = selection->ranges[i];
			if (query->last && i + 1 < selection->count &&
			    selection->ranges[i + 1].stream == pass.range.stream)
				continue;
			error = query->last ? walk_last(&pass, pass.range) : walk(&pass, 0);
		}
	}
	free(pass.traits);
	trail_error_destroy(pass.error);
	if (!error)
		*out = pass.outcome;
	return error;
}
