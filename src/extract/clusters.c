#include "extract/clusters.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "extract/random.h"

/* The last two dimensions are for length and pages. Twice either is this far away, where two
 * regions with no block in common are about 1.4 apart. */
#define BLOCK_DIMENSIONS (POINT_DIMENSIONS - 2)
#define DISTANCE_OF_DOUBLING 0.25
/* Phases that fall short of this overlap get as many clusters as they may. */
#define OVERLAP_WANTED 0.985
/* Phases together run at most one instruction in this many. */
#define REDUCTION 10
#define PHASE_INSTRUCTIONS_MIN 100
#define PHASE_INSTRUCTIONS_MAX 100000000

uint64_t phase_length(const struct selection *selection, size_t phases)
{
	uint64_t total = 0;
	for (size_t i = 0; i < selection->count; i++)
		total += selection->ranges[i].to - selection->ranges[i].from;
	uint64_t length = total / REDUCTION / phases;
	return length < PHASE_INSTRUCTIONS_MIN	 ? PHASE_INSTRUCTIONS_MIN
	       : length > PHASE_INSTRUCTIONS_MAX ? PHASE_INSTRUCTIONS_MAX
						 : length;
}

/* A random projection of the square roots of the blocks' shares. Distances between those follow
 * the overlap of profiles, where the shares themselves would hear only the hottest blocks. */
static void project(const struct block_vectors *vectors, uint64_t length, struct point *point)
{
	for (size_t i = 0; i < vectors->entry_count; i++) {
		struct vector_entry entry = vectors->entries[i];
		double share = (double)vector_entry_instructions(vectors, entry) / (double)length;
		float step = (float)sqrt(share / BLOCK_DIMENSIONS);
		uint64_t signs = entry.block;
		signs = random_next(&signs);
		/* A branch on a random bit would be mispredicted half the time. */
		const float steps[2] = {-step, step};
		for (size_t j = 0; j < BLOCK_DIMENSIONS; j++)
			point->at[j] += steps[signs >> j & 1];
	}
}

static struct trail_error *add_to_whole(struct clustering *clustering,
					const struct block_vectors *vectors)
{
	if (!ARRAY_RESERVE(clustering->executions, clustering->block_capacity,
			   vectors->block_count))
		return error_no_memory();
	while (clustering->block_count < vectors->block_count)
		clustering->executions[clustering->block_count++] = 0;
	for (size_t i = 0; i < vectors->entry_count; i++)
		clustering->executions[vectors->entries[i].block] +=
			(double)vectors->entries[i].executions;
	return NULL;
}

static struct trail_error *measure(struct block_vectors *vectors, const struct regions *regions,
				   const struct cluster_request *request, struct clustering *out)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < regions->count; i++) {
		const struct region *region = &regions->items[i];
		struct point *point = &out->points[i];
		uint64_t length = region_length(region->span);
		err = block_vectors_measure(vectors, region->span);
		err = err ? err : add_to_whole(out, vectors);
		project(vectors, length, point);
		point->weight = (double)length;
		out->instructions += length;
		if (!request->is_phases) {
			point->at[BLOCK_DIMENSIONS] =
				(float)(DISTANCE_OF_DOUBLING * log2(point->weight));
			point->at[BLOCK_DIMENSIONS + 1] =
				(float)(DISTANCE_OF_DOUBLING * log2(1.0 + region->pages));
		}
		request->see(request->context, vectors, length);
	}
	return err;
}

static void add_member(struct cluster *cluster, const struct point *points, size_t member)
{
	size_t at = cluster->member_count < CLUSTER_CANDIDATES ? cluster->member_count
							       : CLUSTER_CANDIDATES;
	for (; at > 0 && points[cluster->candidates[at - 1]].distance > points[member].distance;
	     at--) {
		if (at < CLUSTER_CANDIDATES)
			cluster->candidates[at] = cluster->candidates[at - 1];
	}
	if (at < CLUSTER_CANDIDATES)
		cluster->candidates[at] = member;
	cluster->member_count++;
}

static struct trail_error *divide(struct regions *regions, size_t k, uint64_t seed,
				  struct clustering *out)
{
	out->count = k ? k_means_cluster(out->points, regions->count, k, seed) : 0;
	if (!out->count)
		return error_no_memory();
	memset(out->clusters, 0, sizeof(out->clusters));
	for (size_t i = 0; i < regions->count; i++) {
		struct cluster *cluster = &out->clusters[out->points[i].cluster];
		regions->items[i].cluster = out->points[i].cluster + 1;
		cluster->weight += out->points[i].weight / (double)out->instructions;
		add_member(cluster, out->points, i);
	}
	return NULL;
}

static struct trail_error *overlap_of_centres(const struct clustering *clustering,
					      struct block_vectors *vectors,
					      const struct regions *regions, double *out)
{
	struct region items[CLUSTERS_MAX];
	for (size_t i = 0; i < clustering->count; i++) {
		items[i] = regions->items[clustering->clusters[i].candidates[0]];
		items[i].weight = clustering->clusters[i].weight;
	}
	return clustering_overlap(clustering, vectors,
				  &(struct regions){items, .count = clustering->count}, out);
}

struct trail_error *clustering_make(struct block_vectors *vectors, struct regions *regions,
				    const struct cluster_request *request, struct clustering *out)
{
	if (regions->count > CLUSTERED_REGIONS_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%zu regions are too many to cluster, and the limit is %zu; thin "
				 "them with --every, --random or --group",
				 regions->count, CLUSTERED_REGIONS_MAX);
	out->points = calloc(regions->count, sizeof(*out->points));
	if (!out->points)
		return error_no_memory();
	struct trail_error *err = measure(vectors, regions, request, out);
	if (err)
		return err;
	size_t k = request->is_exact ? request->most
				     : k_means_choose_k(out->points, regions->count, request->most,
							request->seed);
	double overlap = 1;
	err = divide(regions, k, request->seed, out);
	if (!err && request->is_phases && k < request->most)
		err = overlap_of_centres(out, vectors, regions, &overlap);
	return err || overlap >= OVERLAP_WANTED
		       ? err
		       : divide(regions, request->most, request->seed, out);
}

struct trail_error *clustering_overlap(const struct clustering *clustering,
				       struct block_vectors *vectors, const struct regions *chosen,
				       double *out)
{
	AUTO_ADDRESS_TOTALS struct address_totals differences = {0};
	struct trail_error *err = NULL;
	for (uint32_t i = 0; !err && i < clustering->block_count; i++)
		err = address_totals_add(&differences, vectors, i,
					 clustering->executions[i] /
						 (double)clustering->instructions);
	for (const struct region *region = chosen->items;
	     !err && region < chosen->items + chosen->count; region++) {
		double scale = region->weight / (double)region_length(region->span);
		err = block_vectors_measure(vectors, region->span);
		for (size_t i = 0; !err && i < vectors->entry_count; i++)
			err = address_totals_add(&differences, vectors, vectors->entries[i].block,
						 -scale * (double)vectors->entries[i].executions);
	}
	double missed = 0;
	for (size_t i = 0; i < differences.places.count; i++)
		missed += fmax(differences.totals[i], 0);
	if (!err)
		*out = fmax(1 - missed, 0);
	return err;
}

void clustering_release(struct clustering *clustering)
{
	free(clustering->points);
	free(clustering->executions);
}
