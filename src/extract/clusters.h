/* Grouping like regions, so that one of each group can stand for it. */
#ifndef EXTRACT_CLUSTERS_H
#define EXTRACT_CLUSTERS_H

#include "extract/block_vectors.h"
#include "extract/k_means.h"

#define CLUSTERED_REGIONS_MAX ((size_t)1 << 20)
#define CLUSTER_CANDIDATES 8
#define PHASES_BY_DEFAULT 30

struct cluster {
	double weight; /* its share of all the regions' instructions */
	size_t member_count;
	size_t candidates[CLUSTER_CANDIDATES]; /* places of the members nearest its centre */
};

struct clustering {
	struct cluster clusters[CLUSTERS_MAX];
	size_t count;
	struct point *points;
	double *executions; /* of each block, in all the regions */
	size_t block_count;
	size_t block_capacity;
	uint64_t instructions;
};

struct cluster_request {
	size_t most;
	bool is_exact;	/* as many as `most`, if there are so many kinds */
	bool is_phases; /* of windows, which only their blocks tell apart */
	uint64_t seed;
	/* Told of each region's vector, in order. */
	void (*see)(void *context, const struct block_vectors *vectors, uint64_t instructions);
	void *context;
};

/* The windows' length, if there may be so many phases. */
uint64_t phase_length(const struct selection *selection, size_t phases);

/* Sets each region's `cluster`. Release `out`, which starts zeroed, even after a failure. */
struct trail_error *clustering_make(struct block_vectors *vectors, struct regions *regions,
				    const struct cluster_request *request, struct clustering *out);

/* How much of the clustered regions' profile, instruction by instruction, the chosen ones' weighted
 * profile shares: from 0 to 1. The rest is the estimate of their error. */
struct trail_error *clustering_overlap(const struct clustering *clustering,
				       struct block_vectors *vectors, const struct regions *chosen,
				       double *out);

void clustering_release(struct clustering *clustering);

#define AUTO_CLUSTERING __attribute__((cleanup(clustering_release)))

#endif
