/* A function's instructions: those that ran, and from its file, those that did not. */
#include <string.h>

#include "analysis/graph.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "isa/isa.h"
#include "symbols/file_bytes.h"

enum mark {
	UNSEEN,
	STARTS,
	INSIDE,
};

struct explorer {
	struct graph *graph;
	size_t capacity;
	uint64_t bias; /* from an offset to an address */
	const uint8_t *bytes;
	size_t size;
	uint8_t *marks;
};

static bool append(struct explorer *explorer, const struct counted_instruction *instruction)
{
	struct graph *graph = explorer->graph;
	uint64_t at = instruction->offset - graph->function->start;
	if (!ARRAY_RESERVE(graph->instructions, explorer->capacity, graph->instruction_count + 1))
		return false;
	graph->instructions[graph->instruction_count++] = *instruction;
	for (size_t i = 0; i < instruction->size && at + i < explorer->size; i++)
		explorer->marks[at + i] = i && explorer->marks[at + i] != STARTS ? INSIDE : STARTS;
	return true;
}

/* Leaves its size 0 if it can't be decoded. */
static void decode(const uint8_t *bytes, size_t size, struct counted_instruction *instruction)
{
	struct isa_class class;
	if (!isa_classify(instruction->isa, bytes, size, instruction->offset, &class))
		return;
	instruction->size = class.length;
	memcpy(instruction->bytes, bytes, class.length);
}

/* Returns false only if memory runs out. */
static bool explore(struct explorer *explorer, uint64_t offset, uint8_t isa)
{
	uint64_t at = offset - explorer->graph->function->start;
	struct counted_instruction instruction = {offset, explorer->graph->function->module, isa,
						  .address = offset + explorer->bias};
	if (at >= explorer->size || explorer->marks[at] != UNSEEN)
		return true;
	decode(explorer->bytes + at, explorer->size - at, &instruction);
	for (size_t i = 1; i < instruction.size; i++) {
		if (explorer->marks[at + i] == STARTS)
			return true;
	}
	return !instruction.size || append(explorer, &instruction);
}

/* Follows the instructions from `*done` on, and those that they lead to. */
static bool explore_onwards(struct explorer *explorer, size_t *done)
{
	const struct graph *graph = explorer->graph;
	bool is_whole = true;
	for (; is_whole && *done < graph->instruction_count; ++*done) {
		struct counted_instruction from = graph->instructions[*done];
		struct isa_class class = {0};
		isa_classify(from.isa, from.bytes, from.size, from.offset, &class);
		if (class.ending == TRAIL_ENDING_BRANCH || class.ending == TRAIL_ENDING_JUMP)
			is_whole = explore(explorer, class.target, from.isa);
		if (graph_falls_through(&class))
			is_whole &= explore(explorer, from.offset + from.size, from.isa);
	}
	return is_whole;
}

static bool is_padding(uint8_t isa, const uint8_t *bytes, size_t size)
{
	struct isa_instruction text;
	isa_disassemble(isa, bytes, size, 0, &text);
	return strstr(text.text, "nop") || strncmp(text.text, "int3", 4) == 0;
}

/* What only a jump table or an exception leads to. Arm has data among its code, so not there. */
static bool sweep(struct explorer *explorer, uint8_t isa, size_t *done)
{
	bool is_whole = true;
	for (size_t at = 0;
	     isa != TRAIL_ISA_ARM && isa != TRAIL_ISA_THUMB && is_whole && at < explorer->size;) {
		struct counted_instruction found = {.isa = isa};
		if (explorer->marks[at] == UNSEEN)
			decode(explorer->bytes + at, explorer->size - at, &found);
		/* PowerPC's functions end in a table, which begins with a zero word. */
		if (found.size >= 4 && memcmp(found.bytes, "\0\0\0", 4) == 0)
			break;
		if (found.size && !is_padding(isa, found.bytes, found.size))
			is_whole = explore(explorer, explorer->graph->function->start + at, isa) &&
				   explore_onwards(explorer, done);
		at += found.size ? found.size : 1;
	}
	return is_whole;
}

static bool add_counted(const struct graph_source *source, struct explorer *explorer)
{
	const struct symbol_function *function = explorer->graph->function;
	const struct code_counts *counts = source->counts;
	const struct symbol_function *owner = NULL;
	uint64_t same_until = 0;
	/* A cold part may be anywhere in the module. */
	for (size_t i = code_counts_from(counts, function->module, 0);
	     i < counts->instruction_count && counts->instructions[i].module == function->module;
	     i++) {
		struct counted_instruction instruction = counts->instructions[i];
		if (instruction.offset >= same_until)
			owner = symbols_function(source->symbols, function->module,
						 instruction.offset, &same_until);
		if (owner != function) {
			i = code_counts_from(counts, function->module,
					     same_until > instruction.offset
						     ? same_until
						     : instruction.offset + 1) -
			    1;
			continue;
		}
		uint8_t bytes[ISA_INSTRUCTION_BYTES_MAX];
		if (!instruction.size)
			decode(bytes,
			       symbols_read_file(source->symbols, function->module,
						 instruction.offset, bytes, sizeof(bytes)),
			       &instruction);
		instruction.size = instruction.size ? instruction.size : 1;
		explorer->bias = instruction.address - instruction.offset;
		if (!append(explorer, &instruction))
			return false;
	}
	return true;
}

static int compare_offsets(const void *left, const void *right)
{
	return COMPARE(((const struct counted_instruction *)left)->offset,
		       ((const struct counted_instruction *)right)->offset);
}

struct trail_error *graph_find_code(const struct graph_source *source, struct graph *graph)
{
	const struct symbol_function *function = graph->function;
	size_t size = function->flags & SYMBOL_UNBOUNDED ? 0 : function->end - function->start;
	if (size > GRAPH_FUNCTION_BYTES_MAX)
		size = 0;
	AUTO_FREE uint8_t *bytes = malloc(size + 1);
	AUTO_FREE uint8_t *marks = calloc(size + 1, 1);
	if (!bytes || !marks)
		return error_no_memory();
	size = symbols_read_file(source->symbols, function->module, function->start, bytes, size);
	graph->lacks_file = !size;
	struct explorer explorer = {graph, 0, 0, bytes, size, marks};
	size_t done = 0;
	if (!add_counted(source, &explorer))
		return error_no_memory();
	if (!graph->instruction_count)
		return error_new(TRAIL_ERROR_RANGE, "%s does not run in the selection",
				 function->name);
	uint8_t isa = graph->instructions->isa;
	if (!explore(&explorer, function->start, isa) || !explore_onwards(&explorer, &done) ||
	    !sweep(&explorer, isa, &done))
		return error_no_memory();
	qsort(graph->instructions, graph->instruction_count, sizeof(*graph->instructions),
	      compare_offsets);
	return NULL;
}
