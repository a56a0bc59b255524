#include "extract/k_means.h"

#include <math.h>
#include <string.h>

#include "base/cleanup.h"
#include "extract/random.h"

#define ROUNDS_MAX 30
#define TRIES 5
/* Centres are found from a sample of at most this many. */
#define SAMPLE_MAX 1000

struct centres {
	size_t count;
	float at[CLUSTERS_MAX][POINT_DIMENSIONS];
};

struct work {
	struct point *sample;
	size_t count;
	uint64_t random;
	struct centres centres;
	struct centres best;
	double sums[CLUSTERS_MAX][POINT_DIMENSIONS];
	double weights[CLUSTERS_MAX];
};

static float distance_between(const float *a, const float *b)
{
	/* Separate sums, since a compiler may not reorder one. */
	float sums[8] = {0};
	for (size_t i = 0; i < POINT_DIMENSIONS; i += 8) {
		for (size_t j = 0; j < 8; j++)
			sums[j] += (a[i + j] - b[i + j]) * (a[i + j] - b[i + j]);
	}
	return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

/* Considers the centres from `first` on, and returns the weighted sum of squared distances. */
static double assign(struct point *points, size_t count, const struct centres *centres,
		     size_t first)
{
	double cost = 0;
	for (struct point *point = points; point < points + count; point++) {
		for (size_t i = first; i < centres->count; i++) {
			float distance = distance_between(point->at, centres->at[i]);
			if (i == 0 || distance < point->distance) {
				point->distance = distance;
				point->cluster = (uint32_t)i;
			}
		}
		cost += point->weight * point->distance;
	}
	return cost;
}

/* k-means++: each centre is a point, the likelier the further it is from those before. */
static void seed_centres(struct work *work, size_t k)
{
	struct centres *centres = &work->centres;
	const struct point *chosen = &work->sample[random_next(&work->random) % work->count];
	for (centres->count = 0; centres->count < k;) {
		memcpy(centres->at[centres->count++], chosen->at, sizeof(chosen->at));
		double cost = assign(work->sample, work->count, centres, centres->count - 1);
		if (cost <= 0)
			return;
		double left = cost * random_fraction(&work->random);
		for (chosen = work->sample; chosen < work->sample + work->count - 1; chosen++) {
			left -= chosen->weight * chosen->distance;
			if (left < 0)
				break;
		}
	}
}

static void move_centres(struct work *work)
{
	memset(work->sums, 0, work->centres.count * sizeof(*work->sums));
	memset(work->weights, 0, sizeof(work->weights));
	for (const struct point *point = work->sample; point < work->sample + work->count;
	     point++) {
		work->weights[point->cluster] += point->weight;
		for (size_t j = 0; j < POINT_DIMENSIONS; j++)
			work->sums[point->cluster][j] += point->weight * point->at[j];
	}
	for (size_t i = 0; i < work->centres.count; i++) {
		for (size_t j = 0; work->weights[i] > 0 && j < POINT_DIMENSIONS; j++)
			work->centres.at[i][j] = (float)(work->sums[i][j] / work->weights[i]);
	}
}

static void find_best_centres(struct work *work, size_t k, unsigned tries)
{
	double least = INFINITY;
	while (tries--) {
		double cost = INFINITY;
		seed_centres(work, k);
		for (unsigned round = 0; round < ROUNDS_MAX; round++) {
			double before = cost;
			move_centres(work);
			cost = assign(work->sample, work->count, &work->centres, 0);
			if (cost >= before)
				break;
		}
		if (cost < least) {
			least = cost;
			work->best = work->centres;
		}
	}
}

/* A point is sampled as often as its weight asks, so a few heavy ones are never missed. */
static struct work *start_work(const struct point *points, size_t count, uint64_t seed)
{
	struct work *work = calloc(1, sizeof(*work) + SAMPLE_MAX * sizeof(*points));
	if (!work)
		return NULL;
	work->sample = (struct point *)(work + 1);
	work->random = seed;
	double total = 0, passed = 0;
	for (size_t i = 0; i < count; i++)
		total += points[i].weight;
	for (size_t i = 0, marks = 0; i < count && work->count < SAMPLE_MAX; i++) {
		size_t before = marks;
		for (passed += points[i].weight;
		     ((double)marks + 0.5) * total / SAMPLE_MAX < passed;)
			marks++;
		if (count > SAMPLE_MAX && marks == before)
			continue;
		work->sample[work->count] = points[i];
		if (count > SAMPLE_MAX)
			work->sample[work->count].weight = (double)(marks - before);
		work->count++;
	}
	return work;
}

size_t k_means_cluster(struct point *points, size_t count, size_t k, uint64_t seed)
{
	AUTO_FREE struct work *work = start_work(points, count, seed);
	if (!work || !work->count)
		return 0;
	find_best_centres(work, k, 4 * TRIES);
	assign(points, count, &work->best, 0);
	uint32_t numbers[CLUSTERS_MAX] = {0};
	uint32_t used = 0;
	for (struct point *point = points; point < points + count; point++) {
		if (!numbers[point->cluster])
			numbers[point->cluster] = ++used;
		point->cluster = numbers[point->cluster] - 1;
	}
	return used;
}

/* For spherical clusters of one variance (Pelleg and Moore, 2000). */
static double criterion(struct work *work)
{
	const double points = (double)work->count;
	const double clusters = (double)work->best.count;
	double cost = assign(work->sample, work->count, &work->best, 0);
	double total = 0;
	work->centres = work->best;
	move_centres(work);
	for (size_t i = 0; i < work->best.count; i++)
		total += work->weights[i];
	double variance = fmax(cost / total / POINT_DIMENSIONS, 1e-9);
	double likelihood = -points * POINT_DIMENSIONS / 2 * log(variance);
	for (size_t i = 0; i < work->best.count; i++) {
		double share = work->weights[i] / total;
		likelihood += share > 0 ? points * share * log(share) : 0;
	}
	return likelihood - clusters * (POINT_DIMENSIONS + 1) / 2 * log(points);
}

size_t k_means_choose_k(struct point *points, size_t count, size_t most, uint64_t seed)
{
	AUTO_FREE struct work *work = start_work(points, count, seed);
	double scores[CLUSTERS_MAX + 1] = {0};
	double lowest = INFINITY, highest = -INFINITY;
	if (!work || !work->count)
		return 0;
	most = most < work->count ? most : work->count;
	for (size_t k = 1; k <= most; k++) {
		find_best_centres(work, k, TRIES);
		scores[k] = criterion(work);
		lowest = fmin(lowest, scores[k]);
		highest = fmax(highest, scores[k]);
	}
	size_t k = 1;
	while (k < most && scores[k] < lowest + 0.9 * (highest - lowest))
		k++;
	return k;
}
