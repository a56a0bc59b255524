/* BOLT's fdata, for one binary: how often control went from one block or function to another.
 *
 * The one thing is that binary: (path, identity).
 * Counts are (symbol, offset), (symbol, offset), with NULL for a place outside its functions. From
 * bare samples they have only the first. */
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "export/sum.h"
#include "isa/classify.h"
#include "symbols/file_bytes.h"
#include "symbols/linked.h"
#include "trail/search.h"

struct binary {
	struct sum *sum;
	struct symbols *symbols;
	struct counted_module module;
	struct linked_function *functions;
	size_t function_count;
	bool *starts_block; /* by the instruction's place in the counts */
};

static const struct linked_function *function_of(const struct binary *binary,
						 const struct counted_instruction *instruction)
{
	size_t count = COUNT_LEADING(binary->function_count,
				     binary->functions[i].start <= instruction->offset);
	if (instruction->module != binary->module.file->id || !count ||
	    instruction->offset >= binary->functions[count - 1].end)
		return NULL;
	return &binary->functions[count - 1];
}

static void set_place(const struct binary *binary, const struct counted_instruction *instruction,
		      struct ledger_key *key, size_t part)
{
	const struct linked_function *function = function_of(binary, instruction);
	AUTO_FREE char *local = NULL;
	if (!function)
		return;
	if (function->local_number &&
	    asprintf(&local, "%s/%" PRIu32, function->name, function->local_number) < 0) {
		local = NULL;
		binary->sum->things.out_of_memory = true;
	}
	key->part[part].text =
		ledger_text(&binary->sum->things, local ? local : function->name, "");
	key->part[part].number = instruction->offset - function->start;
}

static void add_transfer(const struct binary *binary, const struct counted_instruction *from,
			 const struct counted_instruction *to, uint64_t count)
{
	struct ledger_key key = {0};
	set_place(binary, from, &key, 0);
	if (to)
		set_place(binary, to, &key, 1);
	if (count && (key.part[0].text || key.part[1].text))
		ledger_row(&binary->sum->counts, key)->count += count;
}

/* BOLT also starts a block where a jump that never ran would go, and needs the way into it. */
static bool mark_targets(struct binary *binary, const struct linked_function *function, uint8_t isa)
{
	const struct counted_module *module = &binary->module;
	AUTO_FREE uint8_t *bytes = malloc(function->end - function->start);
	if (!bytes)
		return false;
	size_t size = symbols_read_file(binary->symbols, module->file->id, function->start, bytes,
					function->end - function->start);
	struct isa_class class;
	for (size_t at = 0; at < size && isa_classify_quickly(isa, bytes + at, size - at,
							      function->start + at, &class);
	     at += class.length) {
		bool jumps =
			class.ending == TRAIL_ENDING_BRANCH || class.ending == TRAIL_ENDING_JUMP;
		const struct counted_instruction *target =
			jumps ? counted_module_at(module, class.target) : NULL;
		if (target)
			binary->starts_block[target - module->counts->instructions] = true;
	}
	return true;
}

static bool find_blocks(struct binary *binary)
{
	const struct code_counts *counts = binary->module.counts;
	const struct linked_function *last = NULL;
	for (size_t i = binary->module.first; i < binary->module.end; i++) {
		const struct linked_function *function =
			function_of(binary, &counts->instructions[i]);
		if (function && function != last &&
		    !mark_targets(binary, function, counts->instructions[i].isa))
			return false;
		last = function;
	}
	for (const struct counted_edge *edge = counts->edges;
	     edge < counts->edges + counts->edge_count; edge++)
		if (counted_ending(&counts->instructions[edge->from]) != TRAIL_ENDING_RETURN)
			binary->starts_block[edge->to] = true;
	return true;
}

static void add_transfers(const struct binary *binary)
{
	const struct code_counts *counts = binary->module.counts;
	const struct counted_instruction *all = counts->instructions;
	for (const struct counted_edge *edge = counts->edges;
	     edge < counts->edges + counts->edge_count; edge++) {
		const struct counted_instruction *to = &all[edge->to];
		if (counted_ending(&all[edge->from]) != TRAIL_ENDING_RETURN)
			add_transfer(binary, &all[edge->from], to, edge->count);
		/* To BOLT, a return is the call falling through. */
		else if (binary->starts_block[edge->to] && edge->to > binary->module.first &&
			 edge->to < binary->module.end && to[-1].offset + to[-1].size == to->offset)
			add_transfer(binary, to - 1, to, edge->count);
	}
	for (size_t i = binary->module.first; i + 1 < binary->module.end; i++)
		if (all[i].falls && all[i].offset + all[i].size == all[i + 1].offset &&
		    (binary->starts_block[i + 1] || counted_ending(&all[i]) == TRAIL_ENDING_BRANCH))
			add_transfer(binary, &all[i], &all[i + 1], all[i].falls);
}

/* The first trail settles it: the busiest of the wanted modules. */
static bool choose_module(struct sum *sum, const struct export_job *job, struct counted_module *out)
{
	uint64_t most = 0;
	size_t choices = 0;
	for (struct counted_module module = {.counts = out->counts};
	     counted_module_next(&module, job, false); choices++) {
		uint64_t total = 1;
		for (size_t i = module.first; i < module.end; i++)
			total += module.counts->instructions[i].count;
		if (sum->things.count ? sum->things.rows->key.part[0].number == module.identity
				      : total > most) {
			*out = module;
			most = total;
		}
	}
	if (!most && sum->things.count)
		job->warn("%s adds nothing, since it did not run that build of %s",
			  trail_info(job->trail)->path, sum->things.rows->key.part[0].text);
	if (!most || sum->things.count)
		return most;
	if (choices > 1)
		job->warn("the profile is of %s, which ran most; --module chooses another",
			  out->file->path);
	struct ledger_key key = {
		.part[0] = {ledger_text(&sum->things, out->file->path, ""), out->identity}};
	return ledger_number(&sum->things, key);
}

static struct trail_error *add_trail(struct sum *sum, const struct export_job *job)
{
	AUTO_CODE_COUNTS struct code_counts counts = {0};
	struct binary binary = {sum, job->symbols, .module.counts = &counts};
	struct trail_error *err = sum_count_code(sum, job, &counts);
	if (err || !choose_module(sum, job, &binary.module))
		return err;
	AUTO_FREE bool *starts_block = calloc(counts.instruction_count, sizeof(*starts_block));
	if (!starts_block)
		return error_no_memory();
	binary.starts_block = starts_block;
	err = linked_functions(job->symbols, binary.module.file->id, &binary.functions,
			       &binary.function_count);
	if (err)
		return err;
	if (sum->source == SUM_OF_SAMPLES)
		for (size_t i = binary.module.first; i < binary.module.end; i++)
			add_transfer(&binary, &counts.instructions[i], NULL,
				     counts.instructions[i].count);
	else if (find_blocks(&binary))
		add_transfers(&binary);
	else
		err = error_no_memory();
	free(binary.functions);
	return err;
}

static void print_place(const char *symbol, uint64_t offset, FILE *out)
{
	fputs(symbol ? "1 " : "0 [unknown]", out);
	for (; symbol && *symbol; symbol++) {
		if (*symbol == ' ' || *symbol == '\\')
			putc('\\', out);
		putc(*symbol, out);
	}
	fprintf(out, " %" PRIx64 " ", offset);
}

static struct trail_error *write_fdata(struct sum *sum, FILE *out)
{
	if (sum->source == SUM_OF_SAMPLES)
		fputs("no_lbr\n", out);
	for (size_t i = 0; i < sum->counts.count; i++) {
		const struct ledger_row *row = &sum->counts.rows[i];
		print_place(row->key.part[0].text, row->key.part[0].number, out);
		if (sum->source != SUM_OF_SAMPLES) {
			print_place(row->key.part[1].text, row->key.part[1].number, out);
			fputs("0 ", out); /* mispredictions */
		}
		fprintf(out, "%" PRIu64 "\n", row->count);
	}
	return NULL;
}

const struct sum_format sum_bolt = {
	add_trail, write_fdata,
	.lack = "BOLT needs a binary that is not stripped; one of the system's needs --module"};
