#include "analysis/shared_code.h"

#include "base/array.h"
#include "base/cleanup.h"

struct addition {
	struct shared_code *code;
	int side;
	uint32_t run; /* from 1 */
	bool overlaps;
};

static uint32_t add_instruction(struct addition *addition, const struct shared_instruction *fresh)
{
	struct shared_code *code = addition->code;
	uint32_t number = shared_code_find(code, fresh->key);
	if (!number) {
		number = (uint32_t)code->instruction_count + 1;
		if (!ARRAY_RESERVE(code->instructions, code->instruction_capacity, number + 1ul) ||
		    !pair_map_add(&code->by_key, fresh->key, number))
			return 0;
		code->instructions[++code->instruction_count] = *fresh;
	}
	struct shared_instruction *instruction = &code->instructions[number];
	addition->overlaps |= instruction->witness != fresh->witness;
	instruction->runs[addition->side] += instruction->latest != addition->run;
	instruction->latest = addition->run;
	if (fresh->ending > instruction->ending)
		instruction->ending = fresh->ending;
	return number;
}

static bool add_edge(const struct addition *addition, uint32_t from, uint32_t to)
{
	struct shared_code *code = addition->code;
	uint32_t number = pair_map_get(&code->by_ends, (struct pair){from, to});
	if (!number) {
		number = (uint32_t)code->edge_count + 1;
		if (!ARRAY_RESERVE(code->edges, code->edge_capacity, number + 1ul) ||
		    !pair_map_add(&code->by_ends, (struct pair){from, to}, number))
			return false;
		code->edges[++code->edge_count] =
			(struct shared_edge){.to = to, .next = code->instructions[from].first_edge};
		code->instructions[from].first_edge = number;
	}
	code->edges[number].runs[addition->side] += code->edges[number].latest != addition->run;
	code->edges[number].latest = addition->run;
	return true;
}

static bool add_edges(const struct addition *addition, const struct code_counts *counts,
		      const uint32_t *numbers)
{
	for (size_t i = 0; i < counts->instruction_count; i++)
		if (numbers[i] && counts->instructions[i].falls &&
		    !add_edge(addition, numbers[i], shared_code_after(addition->code, numbers[i])))
			return false;
	for (size_t i = 0; i < counts->edge_count; i++) {
		uint32_t from = numbers[counts->edges[i].from];
		if (from && !add_edge(addition, from, numbers[counts->edges[i].to]))
			return false;
	}
	return true;
}

struct trail_error *shared_code_add(struct shared_code *code, int side, const struct trail *trail,
				    struct symbols *symbols, const struct code_counts *counts)
{
	struct addition addition = {code, side, .run = code->runs[0] + code->runs[1] + 1};
	struct code_identities identities = {.trail = trail};
	AUTO_FREE uint32_t *numbers = calloc(counts->instruction_count + 1, sizeof(*numbers));
	if (!numbers)
		return error_no_memory();
	bool has_code = false;
	for (size_t i = 0; i < counts->instruction_count; i++) {
		const struct counted_instruction *ran = &counts->instructions[i];
		struct module_identity module = code_identity_of(&identities, ran->module);
		if (module.is_system && !code->keeps_libraries)
			continue;
		const struct symbol_function *function =
			symbols_function(symbols, ran->module, ran->offset, NULL);
		if (code_is_ignored(code->keeps_libraries, module, function))
			continue;
		struct shared_instruction fresh = {
			.key = code_key(module, ran->offset),
			.function = code_key(module, function->start).second,
			.place = {ran->address, ran->offset, ran->module},
			.witness = addition.run - 1,
			.size = ran->size,
			.ending = ran->ending,
		};
		if (!(numbers[i] = add_instruction(&addition, &fresh)))
			return error_no_memory();
		has_code = true;
	}
	code->runs[side]++;
	if (!has_code)
		return error_new(TRAIL_ERROR_RANGE, "%s holds no instructions%s",
				 trail_info(trail)->path,
				 counts->total ? " outside system libraries; try --libraries" : "");
	if (addition.run > 1 && !addition.overlaps)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s has no code in common with the trails before it; record the "
				 "same build of one program each time",
				 trail_info(trail)->path);
	return add_edges(&addition, counts, numbers) ? NULL : error_no_memory();
}

uint32_t shared_code_after(const struct shared_code *code, uint32_t number)
{
	const struct shared_instruction *at = &code->instructions[number];
	return shared_code_find(code, (struct pair){at->key.first, at->key.second + at->size});
}

void shared_code_release(struct shared_code *code)
{
	free(code->instructions);
	free(code->edges);
	pair_map_release(&code->by_key);
	pair_map_release(&code->by_ends);
	pair_map_release(&code->joins);
}
