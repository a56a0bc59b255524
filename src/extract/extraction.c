#include "extract/extraction.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "extract/benchmark_output.h"
#include "extract/clusters.h"
#include "extract/stops.h"
#include "extract/store.h"

struct extractor {
	const struct extraction_request *request;
	struct extraction *result;
	struct capturer *capturer;
	struct block_vectors vectors;
	uint64_t stage_began;
	struct region_rule rule;
	struct database *store;
	uint64_t rule_id;
};

static uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void end_stage(struct extractor *extractor, enum extraction_stage stage)
{
	uint64_t began = extractor->stage_began;
	extractor->stage_began = now();
	extractor->result->nanoseconds[stage] += extractor->stage_began - began;
}

static struct trail_error *write_benchmark(struct extractor *extractor, struct benchmark *benchmark)
{
	const struct extraction_request *request = extractor->request;
	struct region_span *span = &benchmark->region.span;
	AUTO_CAPTURE struct capture capture = {0};
	AUTO_FREE char *path = NULL;
	struct trail_error *err =
		benchmark->region.snaps ? stops_snap_end(&extractor->vectors, span) : NULL;
	err = err ? err : stops_check_span(request->source.trail, *span);
	if (!err)
		err = extractor->capturer->capture(extractor->capturer, &extractor->vectors, *span,
						   &capture);
	end_stage(extractor, STAGE_CAPTURING);
	benchmark_name(request, benchmark);
	err = err ? err : benchmark_output(request, &capture, benchmark, &path);
	if (!err && extractor->store)
		err = store_add_capture(extractor->store, extractor->rule_id, benchmark, &capture);
	end_stage(extractor, STAGE_WRITING);
	if (!err && request->checks)
		err = benchmark_run(path, benchmark_emulator(capture.isa), region_length(*span),
				    &benchmark->timing);
	end_stage(extractor, STAGE_CHECKING);
	return err;
}

static struct trail_error *add_benchmark(struct extraction *result,
					 const struct benchmark *benchmark)
{
	if (!ARRAY_RESERVE(result->benchmarks, result->capacity, result->count + 1))
		return error_no_memory();
	result->benchmarks[result->count++] = *benchmark;
	return NULL;
}

static struct trail_error *keep_regions(struct extractor *extractor, const struct regions *regions,
					const struct clustering *clustering)
{
	return extractor->store ? store_add_regions(extractor->store, &extractor->rule, regions,
						    clustering, &extractor->rule_id)
				: NULL;
}

/* Sets `*is_taken` unless the region is refused. */
static struct trail_error *take_region(struct extractor *extractor, struct region region,
				       bool *is_taken)
{
	struct benchmark benchmark = {.region = region};
	struct trail_error *err =
		extractor->request->folder ? write_benchmark(extractor, &benchmark) : NULL;
	if (err && capture_is_refusal(err)) {
		extractor->request->refused(err);
		return NULL;
	}
	*is_taken = !err;
	return err ? err : add_benchmark(extractor->result, &benchmark);
}

static struct trail_error *take_all(struct extractor *extractor, const struct regions *regions)
{
	if (extractor->request->folder && regions->count > BENCHMARKS_MAX)
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"that would write %zu benchmarks, and the limit is %d; choose with "
			"--first, --random or --clusters",
			regions->count, BENCHMARKS_MAX);
	struct trail_error *err = keep_regions(extractor, regions, NULL);
	for (size_t i = 0; !err && i < regions->count; i++) {
		bool is_taken = false;
		err = take_region(extractor, regions->items[i], &is_taken);
		extractor->result->missing += !is_taken;
	}
	return err;
}

struct wanted {
	const struct cluster *cluster;
	size_t member;
};

static int compare_weights(const void *left, const void *right)
{
	return COMPARE(((const struct wanted *)right)->cluster->weight,
		       ((const struct wanted *)left)->cluster->weight);
}

static int compare_members(const void *left, const void *right)
{
	return COMPARE(((const struct wanted *)left)->member,
		       ((const struct wanted *)right)->member);
}

static size_t choose_clusters(const struct clustering *clustering, double coverage,
			      struct wanted *out)
{
	for (size_t i = 0; i < clustering->count; i++)
		out[i].cluster = &clustering->clusters[i];
	qsort(out, clustering->count, sizeof(*out), compare_weights);
	size_t count = 0;
	for (double covered = 0;
	     count < clustering->count && (covered < coverage || coverage >= 1);)
		covered += out[count++].cluster->weight;
	return count;
}

/* Each round goes through the run once, and tries the next nearest member of each cluster whose
 * last was refused. */
static struct trail_error *take_representatives(struct extractor *extractor,
						const struct regions *regions,
						const struct clustering *clustering)
{
	struct wanted wanted[CLUSTERS_MAX];
	size_t count = choose_clusters(clustering, extractor->request->coverage, wanted);
	struct trail_error *err = NULL;
	for (size_t round = 0; !err && count > 0; round++) {
		for (size_t i = 0; i < count; i++)
			wanted[i].member = wanted[i].cluster->candidates[round];
		qsort(wanted, count, sizeof(*wanted), compare_members);
		size_t left = 0;
		for (size_t i = 0; !err && i < count; i++) {
			struct region region = regions->items[wanted[i].member];
			bool is_taken = false;
			region.weight = wanted[i].cluster->weight;
			err = take_region(extractor, region, &is_taken);
			bool has_more = round + 1 < CLUSTER_CANDIDATES &&
					round + 1 < wanted[i].cluster->member_count;
			if (!is_taken && has_more)
				wanted[left++] = wanted[i];
			extractor->result->missing += !is_taken && !has_more;
		}
		count = left;
	}
	return err;
}

static int compare_benchmarks(const void *left, const void *right)
{
	struct region_span a = ((const struct benchmark *)left)->region.span;
	struct region_span b = ((const struct benchmark *)right)->region.span;
	return a.stream != b.stream ? COMPARE(a.stream, b.stream) : COMPARE(a.first, b.first);
}

static struct trail_error *judge(struct extractor *extractor, const struct clustering *clustering)
{
	struct extraction *result = extractor->result;
	struct region chosen[CLUSTERS_MAX];
	if (result->count)
		qsort(result->benchmarks, result->count, sizeof(*result->benchmarks),
		      compare_benchmarks);
	for (size_t i = 0; i < result->count; i++)
		chosen[i] = result->benchmarks[i].region;
	result->cluster_count = clustering->count;
	result->instructions = clustering->instructions;
	struct trail_error *err = clustering_overlap(
		clustering, &extractor->vectors, &(struct regions){chosen, .count = result->count},
		&result->overlap);
	end_stage(extractor, STAGE_CLUSTERING);
	return err;
}

static void note_vector(void *context, const struct block_vectors *vectors, uint64_t instructions)
{
	const struct extractor *extractor = context;
	(void)vectors;
	if (extractor->request->progress)
		extractor->request->progress(instructions);
}

static struct trail_error *take_clusters(struct extractor *extractor, struct regions *regions)
{
	const struct extraction_request *request = extractor->request;
	struct capturer *capturer = extractor->capturer;
	struct cluster_request how = {request->clusters,     request->clusters_exactly,
				      request->finds_phases, request->picking.seed,
				      note_vector,	     extractor};
	struct trail_error *err = NULL;
	if (capturer && capturer->count_pages && !request->finds_phases &&
	    regions->count <= CLUSTERED_REGIONS_MAX)
		err = capturer->count_pages(capturer, regions->items, regions->count);
	end_stage(extractor, STAGE_COUNTING_PAGES);
	AUTO_CLUSTERING struct clustering clustering = {0};
	err = err ? err : clustering_make(&extractor->vectors, regions, &how, &clustering);
	end_stage(extractor, STAGE_CLUSTERING);
	err = err ? err : keep_regions(extractor, regions, &clustering);
	err = err ? err : take_representatives(extractor, regions, &clustering);
	return err ? err : judge(extractor, &clustering);
}

/* Listing needs only the flow, but counts pages if it can. */
static struct trail_error *make_capturer(struct extractor *extractor)
{
	const struct extraction_request *request = extractor->request;
	const struct trail *trail = request->source.trail;
	if (!request->folder && !(request->clusters && trail_info(trail)->parts & TRAIL_PART_STATE))
		return NULL;
	if (trail_info(trail)->isa != TRAIL_ISA_X86_64)
		return capturer_create_rerunning(trail,
						 (struct rerun_settings){request->sysroot,
									 request->progress,
									 request->refused},
						 &extractor->capturer);
	return capturer_create_replaying(trail, request->progress, &extractor->capturer);
}

struct trail_error *extraction_run(const struct extraction_request *request, struct extraction *out)
{
	struct extractor extractor = {request, out, .vectors.scan.trail = request->source.trail,
				      .stage_began = now()};
	struct region_rule rule = request->rule;
	AUTO_REGIONS struct regions regions = {0};
	if (request->finds_phases && !rule.instructions && !rule.nanoseconds)
		rule.instructions = phase_length(request->source.selection, request->clusters);
	rule.enough = request->picking.kind == PICK_FIRST ? request->picking.number : 0;
	extractor.rule = rule;
	struct trail_error *err = make_capturer(&extractor);
	if (!err && request->store)
		err = store_open(request->store, &request->source, &extractor.store);
	err = err ? err : regions_list(&request->source, &rule, &regions);
	out->is_emulated = benchmark_emulator(trail_info(request->source.trail)->isa);
	out->found = regions.count;
	out->found_all = !regions.is_partial;
	regions_pick(&regions, request->picking);
	end_stage(&extractor, STAGE_FINDING);
	if (!err)
		err = request->clusters ? take_clusters(&extractor, &regions)
					: take_all(&extractor, &regions);
	block_vectors_release(&extractor.vectors);
	if (extractor.capturer)
		extractor.capturer->destroy(extractor.capturer);
	return database_close(extractor.store, err);
}

static struct trail_error *restore(struct database *store, uint64_t id,
				   const struct extraction_request *request, struct extraction *out)
{
	AUTO_CAPTURE struct capture capture = {0};
	AUTO_FREE char *path = NULL;
	struct benchmark benchmark = {0};
	struct trail_error *err = store_load_capture(store, id, &benchmark, &capture);
	size_t length = strlen(benchmark.name);
	for (size_t i = 0; i < out->count; i++) {
		if (strcmp(out->benchmarks[i].name, benchmark.name) == 0)
			snprintf(benchmark.name + length, sizeof(benchmark.name) - length,
				 "@%" PRIu64, id);
	}
	err = err ? err : benchmark_output(request, &capture, &benchmark, &path);
	return err ? err : add_benchmark(out, &benchmark);
}

struct trail_error *extraction_restore(struct database *store, uint64_t rule_id,
				       uint64_t invocation_id,
				       const struct extraction_request *request,
				       struct extraction *out)
{
	struct trail_error *err =
		invocation_id ? restore(store, invocation_id, request, out) : NULL;
	for (uint64_t id = 0;
	     !err && !invocation_id && (id = store_next_capture(store, rule_id, id));)
		err = restore(store, id, request, out);
	out->found = out->count;
	out->found_all = true;
	err = err ? err : database_take_failure(store);
	return err || out->count
		       ? err
		       : error_new(TRAIL_ERROR_RANGE,
				   "the store has no such captures; `extract --store` adds them, "
				   "unless given --list");
}

void extraction_release(struct extraction *extraction)
{
	free(extraction->benchmarks);
}
