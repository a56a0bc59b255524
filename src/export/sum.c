#include "export/sum.h"

#include <fnmatch.h>
#include <string.h>

#include "analysis/branch_records.h"
#include "analysis/code_identity.h"
#include "analysis/sampled.h"
#include "analysis/sampled_counts.h"
#include "base/text.h"
#include "isa/classify.h"
#include "trail/search.h"

struct trail_error *sum_add(struct sum *sum, const struct sum_format *format,
			    struct export_job *job)
{
	struct trail_error *err = format->add(sum, job);
	if (!err &&
	    (sum->things.out_of_memory || sum->counts.out_of_memory || sum->stacks.out_of_memory))
		return error_no_memory();
	for (size_t i = 0; i < trail_module_count(job->trail); i++)
		sum->has_named_module |=
			export_wants_module(job, trail_module_at(job->trail, i), true);
	job->instructions += export_selected_length(job);
	return err;
}

struct trail_error *sum_close(struct sum *sum, const struct sum_format *format,
			      const struct export_job *job)
{
	ledger_sort(&sum->counts);
	if (!format->lack || sum->counts.count)
		return NULL;
	const char *lack = format->lack;
	if (sum->source == SUM_OF_FLOW && !job->instructions)
		lack = "no instructions were recorded, or none were selected";
	else if (!sum->has_named_module && job->modules && *job->modules)
		lack = "--module names no file that ran; `backtrail report --by module` lists them";
	return error_new(TRAIL_ERROR_RANGE, "there is nothing to export: %s", lack);
}

void sum_release(struct sum *sum)
{
	ledger_release(&sum->things);
	ledger_release(&sum->counts);
	stack_tree_release(&sum->stacks);
}

bool export_is_sampled(const struct export_job *job)
{
	const struct trail_info *info = trail_info(job->trail);
	return !info->instructions && (info->parts & TRAIL_PART_SAMPLES);
}

struct sample_relay {
	const struct export_job *job;
	bool (*visit)(void *context, const struct sample *sample);
	void *context;
};

static bool relay_sample(void *context, const struct sample *sample)
{
	const struct sample_relay *relay = context;
	return relay->visit(relay->context, sample);
}

static void relay_damage(void *context, struct trail_error *error)
{
	const struct sample_relay *relay = context;
	relay->job->damage(relay->job->context, error);
}

struct trail_error *export_visit_samples(const struct export_job *job,
					 bool (*visit)(void *context, const struct sample *sample),
					 void *context)
{
	struct sample_event event = {0};
	struct trail_error *err = trail_sample_event(job->trail, 0, &event);
	if (err || !event.id)
		return err;
	struct sample_relay relay = {job, visit, context};
	return sampled_visit(job->trail, job->narrowed ? job->threads : NULL, event.id, 0,
			     &(struct sample_visitor){&relay, relay_sample, relay_damage});
}

const struct symbol_function *export_sampled_frame(const struct export_job *job,
						   const struct sample *sample, size_t frame)
{
	if (frame == sample->caller_count)
		return symbols_function(job->symbols, sample->place.module, sample->place.offset,
					NULL);
	/* A return address may lie past the end of the function that made the call. */
	const struct sample_place *place = &sample->callers[sample->caller_count - 1 - frame];
	return symbols_function(job->symbols, place->module, place->offset - 1, NULL);
}

struct trail_error *sum_note_source(struct sum *sum, const struct export_job *job,
				    enum sum_source source)
{
	static const char *const names[] = {
		[SUM_OF_FLOW] = "every instruction",
		[SUM_OF_BRANCH_RECORDS] = "branch records",
		[SUM_OF_SAMPLES] = "samples",
	};
	if (sum->source && sum->source != source)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s has %s, and the trails before it have %s; their counts "
				 "don't add up, so export them apart",
				 trail_info(job->trail)->path, names[source], names[sum->source]);
	sum->source = source;
	return NULL;
}

static bool add_records(void *records, const struct sample *sample)
{
	return branch_records_add(records, sample);
}

static struct trail_error *count_samples(struct sum *sum, const struct export_job *job,
					 struct code_counts *out)
{
	struct branch_records records = {0};
	struct trail_error *err = export_visit_samples(job, add_records, &records);
	if (!err)
		err = sum_note_source(sum, job,
				      records.count ? SUM_OF_BRANCH_RECORDS : SUM_OF_SAMPLES);
	if (!err && (records.count || records.out_of_memory))
		err = branch_records_count(&records, job->symbols, trail_info(job->trail)->isa,
					   out);
	else if (!err)
		err = sampled_counts_make(job->trail, job->narrowed ? job->threads : NULL, out);
	branch_records_release(&records);
	return err;
}

struct trail_error *sum_count_code(struct sum *sum, const struct export_job *job,
				   struct code_counts *out)
{
	if (export_is_sampled(job))
		return count_samples(sum, job, out);
	struct trail_error *err = sum_note_source(sum, job, SUM_OF_FLOW);
	struct code_counts_request request = {job->trail, job->threads, job->damage, job->context,
					      job->progress};
	return err ? err : code_counts_make(&request, out);
}

void sum_warn_of_sampled_coverage(const struct sum *sum, const struct export_job *job)
{
	if (!sum->source && export_is_sampled(job))
		job->warn("%s has only samples, so much that ran will seem not to have",
			  trail_info(job->trail)->path);
}

static bool is_named(char *const *names, const char *path)
{
	for (; *names; names++)
		if (fnmatch(*names, strchr(*names, '/') ? path : text_base_name(path), 0) == 0)
			return true;
	return false;
}

bool export_wants_module(const struct export_job *job, const struct trail_module *file,
			 bool with_system)
{
	if (symbols_module_is_anonymous(job->symbols, file->id))
		return false;
	if (job->modules && *job->modules)
		return is_named(job->modules, file->path);
	return with_system || !module_identify(job->trail, file->id).is_system;
}

bool counted_module_next(struct counted_module *module, const struct export_job *job,
			 bool with_system)
{
	const struct code_counts *counts = module->counts;
	while (module->end < counts->instruction_count) {
		module->first = module->end;
		uint32_t id = counts->instructions[module->first].module;
		while (module->end < counts->instruction_count &&
		       counts->instructions[module->end].module == id)
			module->end++;
		module->file = trail_module_find(job->trail, id);
		if (module->file && export_wants_module(job, module->file, with_system)) {
			module->identity = module_identify(job->trail, id).hash;
			return true;
		}
	}
	return false;
}

size_t counted_module_from(const struct counted_module *module, uint64_t offset)
{
	const struct counted_instruction *own = module->counts->instructions + module->first;
	return module->first + COUNT_LEADING(module->end - module->first, own[i].offset < offset);
}

const struct counted_instruction *counted_module_at(const struct counted_module *module,
						    uint64_t offset)
{
	const struct counted_instruction *all = module->counts->instructions;
	size_t place = counted_module_from(module, offset);
	return place < module->end && all[place].offset == offset ? &all[place] : NULL;
}

uint64_t counted_module_peak(const struct counted_module *module, uint64_t start, uint64_t end)
{
	const struct counted_instruction *all = module->counts->instructions;
	uint64_t peak = 0;
	for (size_t i = counted_module_from(module, start); i < module->end && all[i].offset < end;
	     i++)
		peak = all[i].count > peak ? all[i].count : peak;
	return peak;
}

uint64_t counted_module_entries(const struct counted_module *module, struct symbols *symbols,
				uint64_t start)
{
	const struct code_counts *counts = module->counts;
	const struct symbol_function *function =
		symbols_function(symbols, module->file->id, start, NULL);
	const struct counted_instruction *entry =
		counted_module_at(module, start + function->local_entry);
	if (!entry)
		return 0;
	size_t place = (size_t)(entry - counts->instructions);
	uint64_t loops = 0;
	for (size_t i = code_counts_edges_from(counts, place); i < counts->edge_count; i++) {
		const struct counted_edge *edge = &counts->edges[i];
		const struct counted_instruction *from = &counts->instructions[edge->from];
		if (edge->from >= module->end || from->offset >= function->end)
			break;
		if (edge->to == place && (counted_ending(from) == TRAIL_ENDING_BRANCH ||
					  counted_ending(from) == TRAIL_ENDING_JUMP))
			loops += edge->count;
	}
	return entry->count > loops ? entry->count - loops : 0;
}

enum trail_ending counted_ending(const struct counted_instruction *instruction)
{
	struct isa_class class = {0};
	isa_classify_quickly(instruction->isa, instruction->bytes, instruction->size,
			     instruction->offset, &class);
	return class.ending;
}
