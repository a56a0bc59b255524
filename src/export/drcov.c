/* DynamoRIO's drcov, version 2: a table of modules in text, then eight bytes for each block.
 *
 * Things are modules: (path, identity), with the base as `count` and the size as `extra`.
 * Counts are (module), (start), (size). */
#include <endian.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "export/sum.h"
#include "symbols/linked.h"

#define PAGE_MASK UINT64_C(0xfff)

static bool continues_block(const struct counted_instruction *next, uint64_t size)
{
	const struct counted_instruction *last = next - 1;
	return next->count && last->offset + last->size == next->offset &&
	       size + next->size <= UINT16_MAX && counted_ending(last) == TRAIL_ENDING_NONE;
}

static struct trail_error *add_module(struct sum *sum, const struct export_job *job,
				      const struct counted_module *module, const bool *is_target)
{
	const struct counted_instruction *all = module->counts->instructions;
	uint32_t id = module->file->id;
	struct ledger_key key = {
		.part[0] = {ledger_text(&sum->things, module->file->path, ""), module->identity}};
	uint32_t number = ledger_number(&sum->things, key);
	if (number > UINT16_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "drcov has room for 65535 modules; choose some with --module");
	struct ledger_row *entry = ledger_at(&sum->things, number);
	if (!entry->extra) {
		entry->count = all[module->first].address -
			       linked_distance(job->symbols, id, all[module->first].offset);
		entry->extra = linked_extent(job->symbols, id);
	}
	for (size_t i = module->first; i < module->end;) {
		const struct counted_instruction *first = &all[i++];
		uint64_t start = linked_distance(job->symbols, id, first->offset);
		uint64_t size = first->size ? first->size : 1;
		if ((!first->count && !is_target[first - all]) || start > UINT32_MAX)
			continue;
		while (i < module->end && !is_target[i] && continues_block(&all[i], size))
			size += all[i++].size;
		ledger_row(&sum->counts,
			   (struct ledger_key){{{NULL, number}, {NULL, start}, {NULL, size}}});
		entry->extra = start + size > entry->extra ? start + size : entry->extra;
	}
	return NULL;
}

static struct trail_error *add_trail(struct sum *sum, const struct export_job *job)
{
	AUTO_CODE_COUNTS struct code_counts counts = {0};
	sum_warn_of_sampled_coverage(sum, job);
	struct trail_error *err = sum_count_code(sum, job, &counts);
	if (err)
		return err;
	AUTO_FREE bool *is_target = calloc(counts.instruction_count + 1, sizeof(*is_target));
	if (!is_target)
		return error_no_memory();
	for (size_t i = 0; i < counts.edge_count; i++)
		is_target[counts.edges[i].to] = true;
	for (struct counted_module module = {.counts = &counts};
	     !err && counted_module_next(&module, job, true);)
		err = add_module(sum, job, &module, is_target);
	return err;
}

static struct trail_error *write_blocks(struct sum *sum, FILE *out)
{
	fprintf(out,
		"DRCOV VERSION: 2\nDRCOV FLAVOR: drcov\nModule Table: version 2, count %zu\n"
		"Columns: id, base, end, entry, checksum, timestamp, path\n",
		sum->things.count);
	for (size_t i = 0; i < sum->things.count; i++) {
		const struct ledger_row *module = &sum->things.rows[i];
		fprintf(out,
			"%3zu, 0x%016" PRIx64 ", 0x%016" PRIx64
			", 0x0000000000000000, 0x00000000, 0x00000000, %s\n",
			i, module->count,
			module->count + ((module->extra + PAGE_MASK) & ~PAGE_MASK),
			module->key.part[0].text);
	}
	fprintf(out, "BB Table: %zu bbs\n", sum->counts.count);
	for (size_t i = 0; i < sum->counts.count; i++) {
		const struct ledger_key *key = &sum->counts.rows[i].key;
		uint64_t block = htole64(key->part[1].number | key->part[2].number << 32 |
					 (key->part[0].number - 1) << 48);
		fwrite(&block, sizeof(block), 1, out);
	}
	return NULL;
}

const struct sum_format sum_drcov = {
	add_trail, write_blocks,
	.lack = "no code ran from a file, or from one that --module names"};
