/* Gathering a sample profile, and LLVM's text form of it. */
#include "export/autofdo.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "export/lined_code.h"

struct gatherer {
	struct sum *sum;
	struct symbols *symbols;
	bool is_for_gcc;
	struct counted_module module;
	const struct source_map *map;
	uint32_t *instances;	 /* by body; 0 in a function that never ran */
	struct pair_map entries; /* from an offset to the instance that starts there */
};

/* LLVM packs numbers into a discriminator: in one set bit for 0, or else in 7 or 14 bits. */
static uint32_t unpack(uint32_t *packed)
{
	uint32_t bits = *packed;
	bool is_long = bits & 0x40;
	*packed >>= bits & 1 ? 1 : is_long ? 14 : 7;
	return bits & 1 ? 0 : (bits >> 1 & 0x1f) | (is_long ? bits >> 2 & 0xfe0 : 0);
}

struct location {
	uint64_t key;
	uint64_t copies; /* of the line that one pass through unrolled or vector code stands for */
};

/* GCC 12 looks lines up with no discriminator, and GCC's mean nothing to LLVM. */
static struct location locate(const struct gatherer *gatherer, const struct source_body *body,
			      uint32_t line, uint32_t discriminator)
{
	uint32_t packed = body->is_from_llvm ? discriminator : 0;
	uint32_t base = unpack(&packed);
	uint32_t copies = unpack(&packed);
	uint64_t distance = (uint16_t)(line - body->line);
	return (struct location){distance << AUTOFDO_LINE_SHIFT | (gatherer->is_for_gcc ? 0 : base),
				 copies ? copies : 1};
}

static uint32_t add_instance(struct gatherer *gatherer, const struct source_body *body)
{
	struct sum *sum = gatherer->sum;
	uint32_t parent = 0;
	uint64_t location = AUTOFDO_INLINED;
	if (body->parent != SOURCE_MAP_NONE) {
		parent = gatherer->instances[body->parent];
		location |= locate(gatherer, &gatherer->map->bodies[body->parent], body->call_line,
				   body->call_discriminator)
				    .key;
	}
	const char *name = ledger_text(&sum->things, body->name, " :#![");
	struct ledger_key key = {{{NULL, parent}, {NULL, location}, {name, 0}}};
	uint32_t instance = ledger_number(&sum->things, key);
	key.part[2].number = instance;
	ledger_row(&sum->counts, key);
	return instance;
}

static bool add_instances(struct gatherer *gatherer)
{
	const struct source_map *map = gatherer->map;
	AUTO_FREE bool *ran = calloc(map->body_count, sizeof(*ran));
	if (!ran)
		return false;
	for (const struct source_row *row = map->rows; row < map->rows + map->row_count; row++)
		if (!ran[row->body] && counted_module_peak(&gatherer->module, row->start, row->end))
			for (uint32_t i = row->body; i != SOURCE_MAP_NONE;
			     i = map->bodies[i].parent)
				ran[i] = true;
	for (size_t i = 0; i < map->body_count; i++) {
		const struct source_body *body = &map->bodies[i];
		bool is_inlined = body->parent != SOURCE_MAP_NONE;
		if (is_inlined ? !gatherer->instances[body->parent] : !ran[i])
			continue;
		uint32_t instance = gatherer->instances[i] = add_instance(gatherer, body);
		if (is_inlined)
			continue;
		ledger_at(&gatherer->sum->things, instance)->count +=
			counted_module_entries(&gatherer->module, gatherer->symbols, body->entry);
		if (!instance ||
		    !pair_map_add(&gatherer->entries, (struct pair){body->entry, 0}, instance))
			return false;
	}
	return true;
}

static void add_calls(struct gatherer *gatherer, const struct source_row *row,
		      struct ledger_key line)
{
	const struct code_counts *counts = gatherer->module.counts;
	uint32_t module = gatherer->module.file->id;
	size_t end = code_counts_from(counts, module, row->end);
	for (size_t i =
		     code_counts_edges_from(counts, code_counts_from(counts, module, row->start));
	     i < counts->edge_count && counts->edges[i].from < end; i++) {
		const struct counted_edge *edge = &counts->edges[i];
		const struct counted_instruction *to = &counts->instructions[edge->to];
		uint32_t callee = pair_map_get(&gatherer->entries, (struct pair){to->offset, 0});
		if (!callee || to->module != module)
			continue;
		/* GCC would take any target for that of an indirect call. */
		enum trail_ending ending = counted_ending(&counts->instructions[edge->from]);
		bool is_direct = ending == TRAIL_ENDING_CALL ||
				 (ending == TRAIL_ENDING_JUMP && callee != line.part[0].number);
		if (ending != TRAIL_ENDING_INDIRECT_CALL && ending != TRAIL_ENDING_INDIRECT_JUMP &&
		    (gatherer->is_for_gcc || !is_direct))
			continue;
		line.part[2].text = ledger_at(&gatherer->sum->things, callee)->key.part[2].text;
		ledger_row(&gatherer->sum->counts, line)->count += edge->count;
	}
}

/* In one body, a line ran as often as its busiest instruction. Its `extra` has that peak so far. */
static void add_row(struct gatherer *gatherer, const struct source_row *row, bool settles)
{
	struct sum *sum = gatherer->sum;
	uint64_t instance = gatherer->instances[row->body];
	if (!instance || row->start == row->end)
		return;
	struct location location =
		locate(gatherer, &gatherer->map->bodies[row->body], row->line, row->discriminator);
	struct ledger_key key = {{{NULL, instance}, {NULL, location.key}}};
	struct ledger_row *line = ledger_row(&sum->counts, key);
	if (!settles) {
		uint64_t peak = location.copies *
				counted_module_peak(&gatherer->module, row->start, row->end);
		line->extra = peak > line->extra ? peak : line->extra;
		add_calls(gatherer, row, key);
		return;
	}
	line->count += line->extra;
	while (instance) {
		struct ledger_row *owner = ledger_at(&sum->things, instance);
		owner->extra += line->extra;
		instance = owner->key.part[0].number;
	}
	line->extra = 0;
}

static struct trail_error *add_module(struct gatherer gatherer)
{
	const struct source_map *map = gatherer.map;
	AUTO_FREE uint32_t *instances = calloc(map->body_count, sizeof(*instances));
	gatherer.instances = instances;
	bool is_whole = instances && add_instances(&gatherer);
	for (size_t first = 0, end = 0; is_whole && first < map->row_count;) {
		while (end < map->row_count && map->rows[end].body == map->rows[first].body)
			add_row(&gatherer, &map->rows[end++], false);
		while (first < end)
			add_row(&gatherer, &map->rows[first++], true);
	}
	pair_map_release(&gatherer.entries);
	return is_whole ? NULL : error_no_memory();
}

static struct trail_error *add_for_llvm(struct sum *sum, const struct export_job *job,
					const struct counted_module *module,
					const struct source_map *map)
{
	return add_module((struct gatherer){sum, job->symbols, false, *module, .map = map});
}

static struct trail_error *add_for_gcc(struct sum *sum, const struct export_job *job,
				       const struct counted_module *module,
				       const struct source_map *map)
{
	return add_module((struct gatherer){sum, job->symbols, true, *module, .map = map});
}

struct trail_error *autofdo_add(struct sum *sum, const struct export_job *job, bool is_for_gcc)
{
	return lined_code_visit(sum, job, is_for_gcc ? add_for_gcc : add_for_llvm);
}

static void print_name(const char *name, FILE *out)
{
	/* A digit would start a count. */
	if (isdigit((unsigned char)*name))
		fprintf(out, "\\x%02x", *name++);
	fputs(name, out);
}

/* Every item starts by ending the line before it, since a call's targets go on their line. */
static void print_instance(struct sum *sum, uint64_t number, int depth, FILE *out)
{
	const struct ledger_row *instance = ledger_at(&sum->things, number);
	print_name(instance->key.part[2].text, out);
	fprintf(out, ":%" PRIu64, instance->extra);
	if (depth == 1)
		fprintf(out, ":%" PRIu64, instance->count);
	struct ledger_span rows = ledger_find(&sum->counts, NULL, number);
	for (const struct ledger_row *row = rows.first; row < rows.end; row++) {
		uint32_t location = (uint32_t)row->key.part[1].number;
		uint64_t inlined = row->key.part[2].number;
		if (row->key.part[2].text && !inlined) {
			putc(' ', out);
			print_name(row->key.part[2].text, out);
			fprintf(out, ":%" PRIu64, row->count);
			continue;
		}
		fprintf(out, "\n%*s%" PRIu32, depth, "", location >> AUTOFDO_LINE_SHIFT);
		if ((uint16_t)location)
			fprintf(out, ".%u", (uint16_t)location);
		fputs(": ", out);
		if (inlined)
			print_instance(sum, inlined, depth + 1, out);
		else
			fprintf(out, "%" PRIu64, row->count);
	}
}

static struct trail_error *write_text(struct sum *sum, FILE *out)
{
	struct ledger_span functions = ledger_find(&sum->counts, NULL, 0);
	for (const struct ledger_row *row = functions.first; row < functions.end; row++) {
		print_instance(sum, row->key.part[2].number, 1, out);
		putc('\n', out);
	}
	return NULL;
}

static struct trail_error *add_trail(struct sum *sum, const struct export_job *job)
{
	return autofdo_add(sum, job, false);
}

const struct sum_format sum_autofdo = {add_trail, write_text, .lack = SUM_LACKS_LINES};
