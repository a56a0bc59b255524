/* Weighted k-means, with the number of clusters chosen as SimPoint does (Sherwood et al., 2002). */
#ifndef EXTRACT_K_MEANS_H
#define EXTRACT_K_MEANS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define POINT_DIMENSIONS 64
#define CLUSTERS_MAX 256

struct point {
	float at[POINT_DIMENSIONS];
	double weight;
	/* Results. */
	uint32_t cluster; /* from 0 */
	float distance;	  /* from its centre, squared */
};

/* Makes at most `k` clusters, and returns how many; 0 if memory is short. None is empty. */
size_t k_means_cluster(struct point *points, size_t count, size_t k, uint64_t seed);

/* The fewest, up to `most`, whose Bayesian information criterion is nine tenths of the way to the
 * best. Leaves the points' results undefined. 0 if memory is short. */
size_t k_means_choose_k(struct point *points, size_t count, size_t most, uint64_t seed);

#endif
