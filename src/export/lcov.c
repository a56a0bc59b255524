/* LCOV's tracefile. In one copy of a function, a line ran as often as its busiest instruction.
 *
 * Counts are (file, kind), (line), and then (name) for a function or (number) for a branch, which
 * counts the times that it fell through and has the times that it jumped in `extra`. */
#include <inttypes.h>

#include "export/lined_code.h"
#include "isa/classify.h"
#include "symbols/file_bytes.h"

enum kind {
	KIND_FUNCTION,
	KIND_BRANCH,
	KIND_LINE,
};

struct coverage {
	struct sum *sum;
	struct symbols *symbols;
	struct counted_module module;
	const char *file, *file_text; /* the latest, as the map and the ledger have it */
};

static struct ledger_row *row_for(struct coverage *coverage, const char *file, enum kind kind,
				  uint32_t line, const char *name, uint64_t number)
{
	if (file != coverage->file)
		coverage->file_text =
			ledger_text(&coverage->sum->things, coverage->file = file, "");
	struct ledger_key key = {{{coverage->file_text, kind}, {NULL, line}, {name, number}}};
	return ledger_row(&coverage->sum->counts, key);
}

static uint64_t jumps_of(const struct code_counts *counts, const struct counted_instruction *branch)
{
	size_t place = (size_t)(branch - counts->instructions);
	uint64_t jumps = 0;
	for (size_t i = code_counts_edges_from(counts, place);
	     i < counts->edge_count && counts->edges[i].from == place; i++)
		jumps += counts->edges[i].count;
	return jumps;
}

/* Code that never ran comes from the file, except on Arm, which has data and two ISAs in it. */
static bool classify(const struct coverage *coverage, const struct counted_instruction *ran,
		     uint64_t offset, struct isa_class *out)
{
	if (ran)
		return isa_classify_quickly(ran->isa, ran->bytes, ran->size, offset, out);
	const struct counted_module *module = &coverage->module;
	enum trail_isa isa = module->counts->instructions[module->first].isa;
	uint8_t bytes[ISA_INSTRUCTION_BYTES_MAX];
	size_t size = symbols_read_file(coverage->symbols, module->file->id, offset, bytes,
					sizeof(bytes));
	return isa != TRAIL_ISA_ARM && isa != TRAIL_ISA_THUMB &&
	       isa_classify_quickly(isa, bytes, size, offset, out);
}

static void add_branches(struct coverage *coverage, const struct source_row *row, uint64_t *number)
{
	const struct counted_instruction *all = coverage->module.counts->instructions;
	const struct counted_instruction *end = all + coverage->module.end;
	const struct counted_instruction *next =
		all + counted_module_from(&coverage->module, row->start);
	struct isa_class class;
	for (uint64_t offset = row->start; offset < row->end; offset += class.length) {
		while (next < end && next->offset < offset)
			next++;
		const struct counted_instruction *ran =
			next < end && next->offset == offset ? next : NULL;
		if (!classify(coverage, ran, offset, &class))
			return;
		if (!class.conditional || class.ending == TRAIL_ENDING_NONE)
			continue;
		struct ledger_row *branch =
			row_for(coverage, row->file, KIND_BRANCH, row->line, NULL, (*number)++);
		branch->count += ran ? ran->falls : 0;
		branch->extra += ran ? jumps_of(coverage->module.counts, ran) : 0;
	}
}

/* Takes the rows from `*row` on that have its body and its line, and gives that line's count. */
static uint64_t add_line(struct coverage *coverage, const struct source_row **row,
			 const struct source_row *end)
{
	const struct source_row *first = *row, *next = first;
	uint64_t count = 0, branches = 0;
	for (; next < end && next->body == first->body && next->file == first->file &&
	       next->line == first->line;
	     next++) {
		uint64_t peak = counted_module_peak(&coverage->module, next->start,
						    next->end + (next->start == next->end));
		count = peak > count ? peak : count;
		if (coverage->sum->source != SUM_OF_SAMPLES)
			add_branches(coverage, next, &branches);
	}
	row_for(coverage, first->file, KIND_LINE, first->line, NULL, 0)->count += count;
	*row = next;
	return count;
}

static void add_body(struct coverage *coverage, const struct source_map *map,
		     const struct source_row **row)
{
	const struct source_body *body = &map->bodies[(*row)->body];
	const struct source_row *end = map->rows + map->row_count;
	/* GCC does not say where a lambda is declared. */
	bool is_declared = body->file && body->line;
	const char *file = is_declared ? body->file : (*row)->file;
	uint32_t line = is_declared ? body->line : (*row)->line;
	bool ran = false, has_heading = false;
	/* As in gcov. They would count towards the heading of their class. */
	if (body->is_implicit) {
		++*row;
		return;
	}
	while (*row < end && &map->bodies[(*row)->body] == body) {
		has_heading |= (*row)->file == file && (*row)->line == line;
		ran |= add_line(coverage, row, end) > 0;
	}
	uint64_t calls =
		body->parent == SOURCE_MAP_NONE
			? counted_module_entries(&coverage->module, coverage->symbols, body->entry)
			: counted_module_peak(&coverage->module, body->entry, body->entry + 1);
	/* A range, or samples, may have missed its entry. */
	calls = calls ? calls : ran;
	struct sum *sum = coverage->sum;
	const char *name = ledger_text(&sum->things, body->name, ",");
	row_for(coverage, file, KIND_FUNCTION, line, name, 0)->count += calls;
	if (!has_heading)
		row_for(coverage, file, KIND_LINE, line, NULL, 0)->count += calls;
}

static struct trail_error *add_module(struct sum *sum, const struct export_job *job,
				      const struct counted_module *module,
				      const struct source_map *map)
{
	struct coverage coverage = {sum, job->symbols, .module = *module};
	for (const struct source_row *row = map->rows; row < map->rows + map->row_count;)
		add_body(&coverage, map, &row);
	return NULL;
}

static struct trail_error *add_trail(struct sum *sum, const struct export_job *job)
{
	sum_warn_of_sampled_coverage(sum, job);
	return lined_code_visit(sum, job, add_module);
}

/* LCOV takes a file's functions of one name for one function, so the later ones get their lines. */
static bool print_name(const struct ledger_row *row, struct pair_map *lines, FILE *out)
{
	struct pair key = {(uintptr_t)row->key.part[2].text, 0};
	uint32_t line = (uint32_t)row->key.part[1].number, first = pair_map_get(lines, key);
	fputs(row->key.part[2].text, out);
	if (first && first != line)
		fprintf(out, "@%" PRIu32, line);
	putc('\n', out);
	return first || pair_map_add(lines, key, line);
}

static bool print_functions(struct ledger_span rows, FILE *out)
{
	struct pair_map lines = {0};
	size_t hit = 0;
	bool is_whole = true;
	for (const struct ledger_row *row = rows.first; row < rows.end; row++) {
		fprintf(out, "FN:%" PRIu64 ",", row->key.part[1].number);
		is_whole &= print_name(row, &lines, out);
	}
	for (const struct ledger_row *row = rows.first; row < rows.end; row++) {
		fprintf(out, "FNDA:%" PRIu64 ",", row->count);
		is_whole &= print_name(row, &lines, out);
		hit += row->count > 0;
	}
	fprintf(out, "FNF:%td\nFNH:%zu\n", rows.end - rows.first, hit);
	pair_map_release(&lines);
	return is_whole;
}

static void print_branches(struct ledger_span rows, FILE *out)
{
	size_t hit = 0;
	for (const struct ledger_row *row = rows.first; row < rows.end; row++) {
		for (uint64_t way = 0; way < 2; way++) {
			uint64_t count = way ? row->extra : row->count;
			fprintf(out, "BRDA:%" PRIu64 ",0,%" PRIu64 ",", row->key.part[1].number,
				2 * row->key.part[2].number + way);
			if (row->count || row->extra)
				fprintf(out, "%" PRIu64 "\n", count);
			else
				fputs("-\n", out);
			hit += count > 0;
		}
	}
	fprintf(out, "BRF:%td\nBRH:%zu\n", 2 * (rows.end - rows.first), hit);
}

static void print_lines(struct ledger_span rows, FILE *out)
{
	size_t hit = 0;
	for (const struct ledger_row *row = rows.first; row < rows.end; row++) {
		fprintf(out, "DA:%" PRIu64 ",%" PRIu64 "\n", row->key.part[1].number, row->count);
		hit += row->count > 0;
	}
	fprintf(out, "LF:%td\nLH:%zu\n", rows.end - rows.first, hit);
}

static struct trail_error *write_files(struct sum *sum, FILE *out)
{
	const struct ledger *counts = &sum->counts;
	for (const struct ledger_row *row = counts->rows; row < counts->rows + counts->count;) {
		const char *file = row->key.part[0].text;
		struct ledger_span lines = ledger_find(counts, file, KIND_LINE);
		fprintf(out, "TN:\nSF:%s\n", file);
		if (!print_functions(ledger_find(counts, file, KIND_FUNCTION), out))
			return error_no_memory();
		print_branches(ledger_find(counts, file, KIND_BRANCH), out);
		print_lines(lines, out);
		fputs("end_of_record\n", out);
		row = lines.end;
	}
	return NULL;
}

const struct sum_format sum_lcov = {add_trail, write_files, .lack = SUM_LACKS_LINES};
