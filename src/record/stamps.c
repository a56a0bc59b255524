#include "record/stamps.h"

#include <pthread.h>

struct split {
	struct stamp_batch *batch;
	uint32_t instructions;
	bool has_half; /* the batch's next first word is there already */
};

static size_t split_singly(struct split *split, const uint32_t *words, size_t count)
{
	struct stamp_batch *batch = split->batch;
	for (size_t i = 0; i < count; i++) {
		uint32_t word = __atomic_load_n(&words[i], __ATOMIC_RELAXED);
		uint8_t kind = (uint8_t)word;
		if (kind == 0)
			return i;
		if (kind == STAMP_FIRST) {
			batch->firsts[batch->stamp_count] = word;
		} else if (kind != STAMP_SECOND) {
			batch->runs[batch->run_count++] = word;
			split->instructions += kind;
		} else if (split->has_half) {
			batch->offsets[batch->stamp_count] = split->instructions;
			batch->seconds[batch->stamp_count++] = word;
		}
		split->has_half = kind == STAMP_FIRST;
	}
	return count;
}

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8u
#define WORDS_AHEAD 512u /* the log is in another core's cache */
#define AVX2 __attribute__((target("avx2,popcnt")))

/* For each set of lanes, their numbers, packed. */
static uint64_t packings[1u << LANES];
static bool has_avx2;

static void prepare(void)
{
	has_avx2 = __builtin_cpu_supports("avx2");
	for (unsigned lanes = 0; lanes < 1u << LANES; lanes++)
		for (unsigned lane = LANES; lane-- > 0;)
			if (lanes >> lane & 1)
				packings[lanes] = packings[lanes] << 8 | lane;
}

AVX2 static inline unsigned lanes_of(__m256i matches)
{
	return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(matches));
}

/* Writes all eight lanes, the chosen ones first. */
AVX2 static inline void pack(uint32_t *to, __m256i values, unsigned lanes)
{
	__m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)&packings[lanes]));
	_mm256_storeu_si256((__m256i *)to, _mm256_permutevar8x32_epi32(values, order));
}

AVX2 static inline __m256i running_sums(__m256i values)
{
	values = _mm256_add_epi32(values, _mm256_slli_si256(values, 4));
	values = _mm256_add_epi32(values, _mm256_slli_si256(values, 8));
	__m256i ends = _mm256_shuffle_epi32(values, 0xff);
	return _mm256_add_epi32(values, _mm256_permute2x128_si256(ends, ends, 0x08));
}

/* Stops before a group that holds anything but runs and whole stamps. */
AVX2 static size_t split_groups(struct split *split, const uint32_t *words, size_t count)
{
	struct stamp_batch *batch = split->batch;
	size_t runs = batch->run_count;
	size_t stamps = batch->stamp_count;
	unsigned half = split->has_half;
	__m256i before = _mm256_set1_epi32((int)split->instructions);
	size_t taken = 0;
	for (; taken + LANES <= count; taken += LANES) {
		__builtin_prefetch(words + taken + WORDS_AHEAD);
		__m256i group = *(const volatile __m256i_u *)(words + taken);
		__m256i kinds = _mm256_and_si256(group, _mm256_set1_epi32(0xff));
		__m256i is_first = _mm256_cmpeq_epi32(kinds, _mm256_set1_epi32(STAMP_FIRST));
		__m256i is_second = _mm256_cmpeq_epi32(kinds, _mm256_set1_epi32(STAMP_SECOND));
		unsigned firsts = lanes_of(is_first);
		unsigned seconds = lanes_of(is_second);
		if (lanes_of(_mm256_cmpeq_epi32(kinds, _mm256_setzero_si256())) ||
		    seconds != (uint8_t)(firsts << 1 | half))
			break;

		__m256i sums = running_sums(
			_mm256_andnot_si256(_mm256_or_si256(is_first, is_second), kinds));
		unsigned others = (uint8_t) ~(firsts | seconds);
		pack(batch->runs + runs, group, others);
		pack(batch->firsts + stamps + half, group, firsts);
		pack(batch->seconds + stamps, group, seconds);
		pack(batch->offsets + stamps, _mm256_add_epi32(before, sums), seconds);
		before = _mm256_add_epi32(
			before, _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(LANES - 1)));
		runs += (size_t)__builtin_popcount(others);
		stamps += (size_t)__builtin_popcount(seconds);
		half = firsts >> (LANES - 1);
	}
	batch->run_count = (uint32_t)runs;
	batch->stamp_count = (uint32_t)stamps;
	split->has_half = half;
	split->instructions = (uint32_t)_mm256_cvtsi256_si32(before);
	return taken;
}

static size_t split_quickly(struct split *split, const uint32_t *words, size_t count)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, prepare);
	return has_avx2 ? split_groups(split, words, count) : 0;
}
#else
#define split_quickly split_singly
#endif

size_t stamps_split(const uint32_t *words, size_t count, uint32_t *half, struct stamp_batch *out)
{
	struct split split = {.batch = out, .has_half = *half != 0};
	out->run_count = out->stamp_count = 0;
	out->firsts[0] = *half;
	if (count > STAMP_BATCH_WORDS)
		count = STAMP_BATCH_WORDS;
	size_t taken = split_quickly(&split, words, count);
	taken += split_singly(&split, words + taken, count - taken);
	*half = split.has_half ? out->firsts[out->stamp_count] : 0;
	return taken;
}
