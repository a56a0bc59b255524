/* A trail as an SQLite database: see docs/database.md. */
#include <inttypes.h>

#include "analysis/code_counts.h"
#include "analysis/database.h"
#include "analysis/stack.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "export/export.h"
#include "isa/linux.h"
#include "trail/event_names.h"

#define BYTES_FOR_CALL 36
#define CALLS_UNREMARKED 20000000

struct writer {
	struct symbols *symbols;
	const struct code_counts_request *request;
	const struct code_counts *counts;
	struct database *database;
	uint64_t *function_ids; /* by the symbols' ids; 0 until it is in the database */
	size_t function_count, function_capacity;

	struct open_call {
		uint64_t id;
		uint64_t parent;
		uint64_t position;
		const struct symbol_function *function;
	} * open; /* by depth, from 1 */
	size_t depth, open_capacity;
	uint64_t calls;
	uint32_t stream;
	bool lacks_memory;
};

static uint64_t id_of(struct writer *writer, const struct symbol_function *function)
{
	if (!ARRAY_RESERVE(writer->function_ids, writer->function_capacity,
			   (size_t)function->id + 1)) {
		writer->lacks_memory = true;
		return 0;
	}
	while (writer->function_count <= function->id)
		writer->function_ids[writer->function_count++] = 0;
	uint64_t *id = &writer->function_ids[function->id];
	return *id = *id ? *id : database_function(writer->database, writer->symbols, function);
}

static bool is_call(uint8_t ending)
{
	return ending == TRAIL_ENDING_CALL || ending == TRAIL_ENDING_INDIRECT_CALL;
}

static uint64_t count_calls(const struct code_counts *counts)
{
	uint64_t calls = 0;
	for (size_t i = 0; i < counts->instruction_count; i++)
		calls +=
			is_call(counts->instructions[i].ending) ? counts->instructions[i].count : 0;
	return calls;
}

static const struct symbol_function *function_of(const struct writer *writer,
						 const struct counted_instruction *at)
{
	return symbols_function(writer->symbols, at->module, at->offset, NULL);
}

/* Sets each instruction's block, from 1. Control enters one only at its start, and leaves at its
 * end. */
static void cut_blocks(const struct writer *writer, uint32_t *blocks)
{
	const struct code_counts *counts = writer->counts;
	for (size_t i = 0; i < counts->edge_count; i++)
		blocks[counts->edges[i].to] = blocks[counts->edges[i].from + 1] = 1;
	uint32_t number = 0;
	for (size_t i = 0; i < counts->instruction_count; i++) {
		const struct counted_instruction *at = &counts->instructions[i];
		number += !i || blocks[i] || at[-1].ending || at[-1].falls != at->count ||
			  at[-1].count != at->count || at[-1].offset + at[-1].size != at->offset ||
			  function_of(writer, at) != function_of(writer, at - 1);
		blocks[i] = number;
	}
}

static void add_edge(struct writer *writer, uint32_t source, uint32_t target, const char *kind,
		     uint64_t count)
{
	SQL(writer->database, "INSERT OR IGNORE INTO edges VALUES (?, ?, ?, ?)", NUMBER(source),
	    NUMBER(target), TEXT(kind), NUMBER(count));
}

static void add_code(struct writer *writer, const uint32_t *blocks)
{
	const struct code_counts *counts = writer->counts;
	for (size_t first = 0, end = 0; first < counts->instruction_count; first = end) {
		while (end < counts->instruction_count && blocks[end] == blocks[first])
			end++;
		const struct counted_instruction *at = &counts->instructions[first];
		const struct counted_instruction *last = &counts->instructions[end - 1];
		const char *file = NULL;
		uint32_t line = 0;
		uint64_t function = id_of(writer, function_of(writer, at));
		symbols_line(writer->symbols, at->module, at->offset, &file, &line);
		SQL(writer->database, "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
		    NUMBER(blocks[first]), NUMBER(function), NUMBER(at->offset),
		    NUMBER(at->address), NUMBER(last->offset + last->size - at->offset),
		    NUMBER(end - first), NUMBER(at->count), TEXT(file), NUMBER_UNLESS_0(line));
		if (last->falls)
			add_edge(writer, blocks[first],
				 blocks[code_counts_from(counts, last->module,
							 last->offset + last->size)],
				 "fall", last->falls);
	}
	for (const struct counted_edge *edge = counts->edges;
	     edge < counts->edges + counts->edge_count; edge++) {
		uint8_t ending = counts->instructions[edge->from].ending;
		add_edge(writer, blocks[edge->from], blocks[edge->to],
			 is_call(ending)		 ? "call"
			 : ending == TRAIL_ENDING_RETURN ? "return"
							 : "jump",
			 edge->count);
	}
}

static void open_call(struct writer *writer, const struct stack_frame *frame, size_t depth,
		      uint64_t position)
{
	if (depth != writer->depth + 1)
		return;
	writer->lacks_memory |= !ARRAY_RESERVE(writer->open, writer->open_capacity, depth + 1);
	if (!writer->lacks_memory)
		writer->open[++writer->depth] = (struct open_call){
			++writer->calls, depth > 1 ? writer->open[depth - 1].id : 0, position,
			frame->function};
}

static void close_call(struct writer *writer, uint64_t position, bool has_returned)
{
	struct open_call call = writer->open[writer->depth];
	uint64_t function = id_of(writer, call.function);
	SQL(writer->database, "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)", NUMBER(call.id),
	    NUMBER_UNLESS_0(call.parent), NUMBER(function), NUMBER(writer->stream),
	    NUMBER(call.position), NUMBER(position - call.position), NUMBER(writer->depth),
	    NUMBER(has_returned));
	writer->depth--;
}

static void see_initial(void *context, const struct stack_frame *frame, size_t depth)
{
	open_call(context, frame, depth, frame->entered.index);
}

static void see_change(void *context, enum stack_change change, const struct stack_frame *frame,
		       size_t depth, struct trail_position at)
{
	struct writer *writer = context;
	bool opens = change == STACK_ENTER || change == STACK_RESUME;
	while (writer->depth && writer->depth >= depth)
		close_call(writer, at.index,
			   !opens && writer->depth == depth && change == STACK_LEAVE);
	if (opens)
		open_call(writer, frame, depth, at.index);
}

static void add_event(struct writer *writer, const struct trail_event *event)
{
	bool is_syscall =
		event->kind == TRAIL_EVENT_SYSCALL || event->kind == TRAIL_EVENT_SYSCALL_RESULT;
	const struct syscall_info *call =
		is_syscall ? linux_syscall(event->syscall.isa, event->syscall.number) : NULL;
	bool is_mapping = event->kind == TRAIL_EVENT_MAP || event->kind == TRAIL_EVENT_UNMAP;
	struct sql_value none = {SQL_NULL, .number = 0};
	struct sql_value number = is_syscall ? (struct sql_value)NUMBER(event->syscall.number)
				  : event->kind == TRAIL_EVENT_SIGNAL
					  ? (struct sql_value)NUMBER(event->signal.number)
					  : none;
	struct sql_value result = event->kind == TRAIL_EVENT_SYSCALL_RESULT
					  ? (struct sql_value)NUMBER(event->syscall.result)
				  : event->kind == TRAIL_EVENT_EXIT
					  ? (struct sql_value)NUMBER(event->exit.code)
					  : none;
	uint64_t address = is_mapping			       ? event->map.address
			   : event->kind == TRAIL_EVENT_SIGNAL ? event->signal.address
							       : 0;
	SQL(writer->database,
	    "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''))",
	    NUMBER(event->position.stream), NUMBER(event->position.index), NUMBER(event->time),
	    TEXT(event_kind_name(event->kind)), TEXT(call ? call->name : NULL), number, result,
	    NUMBER_UNLESS_0(address), TEXT(event->text));
}

static bool see_step(void *context, const struct trail_step *step, size_t depth)
{
	struct writer *writer = context;
	(void)depth;
	if (step->event && step->event->kind != TRAIL_EVENT_ACCESS)
		add_event(writer, step->event);
	return !writer->lacks_memory && !database_has_failed(writer->database);
}

static void see_damage(void *context, struct trail_error *error)
{
	const struct code_counts_request *request = ((struct writer *)context)->request;
	request->damage(request->context, error);
}

static struct trail_error *add_calls_and_events(struct writer *writer)
{
	const struct code_counts_request *request = writer->request;
	struct stack_visitor visitor = {writer, see_initial, see_change, see_step,
					request->damage ? see_damage : NULL};
	struct stacks *stacks = NULL;
	struct trail_error *err =
		stacks_create(request->trail, writer->symbols, request->progress, &stacks);
	for (size_t i = 0; !err && i < request->selection->count; i++) {
		struct selection_range range = request->selection->ranges[i];
		writer->stream = range.stream;
		err = stacks_walk(stacks, (struct trail_position){range.stream, range.from},
				  range.to, &visitor);
		while (writer->depth)
			close_call(writer, range.to, false);
	}
	stacks_destroy(stacks);
	return err;
}

static struct trail_error *fill(struct writer *writer)
{
	AUTO_FREE uint32_t *blocks = calloc(writer->counts->instruction_count + 1, sizeof(*blocks));
	if (!blocks)
		return error_no_memory();
	database_begin(writer->database);
	struct trail_error *err =
		database_describe(writer->database, writer->request->trail, writer->symbols);
	if (err)
		return err;
	cut_blocks(writer, blocks);
	add_code(writer, blocks);
	err = add_calls_and_events(writer);
	if (err || writer->lacks_memory)
		return err ? err : error_no_memory();
	database_commit(writer->database);
	return NULL;
}

struct trail_error *export_sqlite(struct export_job *job)
{
	struct code_counts_request request = {job->trail, job->threads, job->damage, job->context,
					      job->progress};
	AUTO_CODE_COUNTS struct code_counts counts = {0};
	struct writer writer = {job->symbols, &request, &counts, .database = NULL};
	struct trail_error *err = code_counts_make(&request, &counts);
	uint64_t calls = count_calls(&counts);
	if (calls > CALLS_UNREMARKED)
		job->warn("this will take about %.1f GB, for %" PRIu64
			  " calls; --from and --to take a range",
			  (double)calls * BYTES_FOR_CALL / 1e9, calls);
	err = err ? err : database_open(job->path, DATABASE_WRITE, &writer.database);
	err = database_close(writer.database, err ? err : fill(&writer));
	job->instructions = counts.total;
	free(writer.function_ids);
	free(writer.open);
	return err;
}
