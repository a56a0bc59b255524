#include "analysis/distribution.h"

#include "base/array.h"

/* Values of the same width in bits share an octave, and their next bits choose a bucket in it. */
#define BUCKET_BITS 8u
#define BUCKETS (1u << BUCKET_BITS)

struct bucket {
	uint64_t count;
	uint64_t minimum;
	uint64_t maximum;
};

struct octave {
	uint64_t count;
	struct bucket buckets[BUCKETS];
};

struct distribution {
	struct distribution_summary summary;
	unsigned __int128 sum;
	struct octave *octaves[HISTOGRAM_BARS_MAX];
	uint64_t *values; /* all of them, while there are few */
	size_t capacity;
	bool sorted;
};

struct distribution *distribution_create(void)
{
	return calloc(1, sizeof(struct distribution));
}

void distribution_destroy(struct distribution *distribution)
{
	if (!distribution)
		return;
	for (size_t i = 0; i < HISTOGRAM_BARS_MAX; i++)
		free(distribution->octaves[i]);
	free(distribution->values);
	free(distribution);
}

static unsigned width_of(uint64_t value)
{
	return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

bool distribution_add(struct distribution *distribution, uint64_t value)
{
	struct distribution_summary *summary = &distribution->summary;
	unsigned width = width_of(value);
	struct octave **octave = &distribution->octaves[width];
	if (!*octave && !(*octave = calloc(1, sizeof(**octave))))
		return false;
	if (summary->count < DISTRIBUTION_EXACT_MAX) {
		if (!ARRAY_RESERVE(distribution->values, distribution->capacity,
				   summary->count + 1))
			return false;
		distribution->values[summary->count] = value;
		distribution->sorted = false;
	}

	unsigned dropped_bits = width > BUCKET_BITS + 1 ? width - BUCKET_BITS - 1 : 0;
	struct bucket *bucket = &(*octave)->buckets[(value >> dropped_bits) % BUCKETS];
	(*octave)->count++;
	if (bucket->count++ == 0 || value < bucket->minimum)
		bucket->minimum = value;
	if (value > bucket->maximum)
		bucket->maximum = value;

	if (summary->count++ == 0 || value < summary->minimum)
		summary->minimum = value;
	if (value > summary->maximum)
		summary->maximum = value;
	distribution->sum += value;
	return true;
}

struct distribution_summary distribution_summary(const struct distribution *distribution)
{
	struct distribution_summary summary = distribution->summary;
	if (summary.count)
		summary.mean = (double)distribution->sum / (double)summary.count;
	return summary;
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

struct percentile distribution_percentile(struct distribution *distribution, unsigned thousandths)
{
	uint64_t count = distribution->summary.count;
	uint64_t rank = count / 1000 * thousandths + (count % 1000 * thousandths + 999) / 1000;
	if (rank == 0)
		rank = 1;
	if (count <= DISTRIBUTION_EXACT_MAX) {
		if (!distribution->sorted)
			qsort(distribution->values, count, sizeof(uint64_t), compare_values);
		distribution->sorted = true;
		return (struct percentile){distribution->values[rank - 1], true};
	}

	struct octave *const *octave = distribution->octaves;
	for (; !*octave || rank > (*octave)->count; octave++)
		rank -= *octave ? (*octave)->count : 0;
	const struct bucket *bucket = (*octave)->buckets;
	for (; rank > bucket->count; bucket++)
		rank -= bucket->count;
	return (struct percentile){bucket->maximum,
				   bucket->minimum == bucket->maximum || rank == bucket->count};
}

size_t distribution_histogram(const struct distribution *distribution,
			      struct histogram_bar bars[HISTOGRAM_BARS_MAX])
{
	const struct distribution_summary *summary = &distribution->summary;
	size_t count = 0;
	for (unsigned width = width_of(summary->minimum);
	     summary->count && width <= width_of(summary->maximum); width++) {
		const struct octave *octave = distribution->octaves[width];
		uint64_t low = width ? 1ULL << (width - 1) : 0;
		bars[count++] = (struct histogram_bar){low, width ? low + (low - 1) : 0,
						       octave ? octave->count : 0};
	}
	return count;
}
