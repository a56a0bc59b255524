#include "analysis/branch_records.h"

#include <xxhash.h>

#include "base/array.h"
#include "isa/classify.h"
#include "symbols/file_bytes.h"

/* Records that are further apart had something unrecorded between them. */
#define STRAIGHT_BYTES_MAX 4096u

static void add_link(struct branch_records *records, struct recorded_link link)
{
	const uint64_t words[] = {link.from.offset, link.from.module, link.to.offset,
				  link.to.module, link.is_straight};
	XXH128_hash_t hash = XXH3_128bits(words, sizeof(words));
	struct pair key = {hash.low64, hash.high64};
	uint32_t place = pair_map_get(&records->places, key);
	if (place)
		records->links[place - 1].count++;
	else if (ARRAY_RESERVE(records->links, records->capacity, records->count + 1) &&
		 pair_map_add(&records->places, key, (uint32_t)records->count + 1))
		records->links[records->count++] = link;
	else
		records->out_of_memory = true;
}

bool branch_records_add(struct branch_records *records, const struct sample *sample)
{
	const struct sample_branch *later = NULL;
	for (size_t i = 0; i < sample->branch_count; i++) {
		const struct sample_branch *branch = &sample->branches[i];
		if (branch->flags & SAMPLE_WRONG_PATH)
			continue;
		add_link(records, (struct recorded_link){branch->from, branch->to, 1, false});
		if (later && later->from.module == branch->to.module &&
		    later->from.offset - branch->to.offset < STRAIGHT_BYTES_MAX)
			add_link(records, (struct recorded_link){branch->to, later->from, 1, true});
		later = branch;
	}
	return !records->out_of_memory;
}

struct expansion {
	struct symbols *symbols;
	enum trail_isa isa;
	struct code_counts counts;
	struct pair_map places; /* from 1 */
	size_t capacity;
};

/* NULL if memory runs out. Its size is 0 if it can't be decoded. */
static struct counted_instruction *instruction_at(struct expansion *expansion,
						  struct sample_place where)
{
	struct code_counts *counts = &expansion->counts;
	struct pair key = {where.offset, where.module};
	uint32_t place = pair_map_get(&expansion->places, key);
	if (place)
		return &counts->instructions[place - 1];
	if (!ARRAY_RESERVE(counts->instructions, expansion->capacity,
			   counts->instruction_count + 1) ||
	    !pair_map_add(&expansion->places, key, (uint32_t)counts->instruction_count + 1))
		return NULL;
	struct counted_instruction *fresh = &counts->instructions[counts->instruction_count++];
	*fresh = (struct counted_instruction){where.offset, where.module, (uint8_t)expansion->isa,
					      .address = where.address};
	size_t size = symbols_read_file(expansion->symbols, where.module, where.offset,
					fresh->bytes, sizeof(fresh->bytes));
	struct isa_class class;
	if (isa_classify(expansion->isa, fresh->bytes, size, where.offset, &class)) {
		fresh->size = class.length;
		fresh->ending = class.ending;
	}
	return fresh;
}

/* Adds `count` to each instruction on the way, and says whether the way leads to its end. */
static bool walk(struct expansion *expansion, const struct recorded_link *link, uint64_t count,
		 bool *is_whole)
{
	for (struct sample_place at = link->from; at.offset <= link->to.offset;) {
		struct counted_instruction *instruction = instruction_at(expansion, at);
		*is_whole &= instruction != NULL;
		if (!instruction || !instruction->size)
			return false;
		instruction->count += count;
		expansion->counts.total += count;
		if (at.offset == link->to.offset)
			return true;
		if (instruction->ending == TRAIL_ENDING_JUMP ||
		    instruction->ending == TRAIL_ENDING_RETURN)
			return false;
		instruction->falls += count;
		at.offset += instruction->size;
		at.address += instruction->size;
	}
	return false;
}

static bool add_edge(struct expansion *expansion, const struct recorded_link *link)
{
	struct code_counts *counts = &expansion->counts;
	if (!instruction_at(expansion, link->from) || !instruction_at(expansion, link->to))
		return false;
	counts->edges[counts->edge_count++] = (struct counted_edge){
		(uint32_t)(instruction_at(expansion, link->from) - counts->instructions),
		(uint32_t)(instruction_at(expansion, link->to) - counts->instructions),
		link->count};
	return true;
}

struct trail_error *branch_records_count(const struct branch_records *records,
					 struct symbols *symbols, enum trail_isa isa,
					 struct code_counts *out)
{
	/* A perf.data need not name its machine. A wrong guess fails to lead from branch to branch.
	 */
	struct expansion expansion = {symbols, .isa = isa ? isa : TRAIL_ISA_X86_64};
	expansion.counts.edges = calloc(records->count + 1, sizeof(struct counted_edge));
	bool is_whole = expansion.counts.edges && !records->out_of_memory;
	for (size_t i = 0; is_whole && i < records->count; i++) {
		const struct recorded_link *link = &records->links[i];
		if (!link->is_straight)
			is_whole = add_edge(&expansion, link);
		else if (walk(&expansion, link, 0, &is_whole))
			walk(&expansion, link, link->count, &is_whole);
	}
	struct trail_error *err =
		is_whole ? code_counts_sort(&expansion.counts) : error_no_memory();
	pair_map_release(&expansion.places);
	if (err)
		code_counts_release(&expansion.counts);
	else
		*out = expansion.counts;
	return err;
}

void branch_records_release(struct branch_records *records)
{
	free(records->links);
	pair_map_release(&records->places);
}
